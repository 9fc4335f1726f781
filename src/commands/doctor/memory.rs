//! Whether the servers have enough memory.

use serde_json::Value;

use super::{Doctor, Severity, items, text};
use crate::cluster::Server;
use crate::util::memory::MemoryLimit;

impl Doctor<'_> {
    /// `objects` counts KamusSecrets and their copies.
    pub(super) fn check_memory_limit(&mut self, controller: &Server, objects: usize) {
        let container = &controller.deployment["spec"]["template"]["spec"]["containers"][0];
        let needed = MemoryLimit::for_objects(objects);
        let limit = MemoryLimit::parse(text(&container["resources"]["limits"]["memory"]));
        if let Some(limit) = limit.filter(|limit| *limit < needed) {
            self.report.add(
                Severity::Warning,
                "memory",
                format!("The controller's memory limit of {limit} is too small for {objects} KamusSecret(s) and copies, so a burst of work could get it killed."),
                format!("Set the chart's resources.requests.memory, and any limit, to {needed} or more."),
            );
        }
    }

    pub(super) fn check_memory_kills(&mut self, pod: &Value) {
        let was_killed =
            |container: &Value| container["lastState"]["terminated"]["reason"] == "OOMKilled";
        if items(&pod["status"]["containerStatuses"]).iter().any(was_killed) {
            self.report.add(
                Severity::Warning,
                "memory",
                format!("Pod {} was killed at its memory limit.", text(&pod["metadata"]["name"])),
                "Raise the chart's resources.requests.memory, and any limit.",
            );
        }
    }
}
