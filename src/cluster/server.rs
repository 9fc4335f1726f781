//! One of our servers, as its Deployment describes it.

use serde_json::Value;

use super::resources::DEFAULT_LEASE;
use crate::util::json::{items, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Component {
    Controller,
    Encryptor,
    Decryptor,
}

pub struct Server {
    pub name: String,
    pub component: Component,
    pub account: String,
    args: Vec<String>,
    pub deployment: Value,
}

impl Server {
    /// `None` for any other workload.
    pub fn of(deployment: &Value) -> Option<Self> {
        let pod = &deployment["spec"]["template"]["spec"];
        let args = items(&pod["containers"][0]["args"]);
        let label = &deployment["spec"]["selector"]["matchLabels"]["component"];
        let component = match text(args.first().filter(|command| *command == label)?) {
            "controller" => Component::Controller,
            "encryptor" => Component::Encryptor,
            "decryptor" => Component::Decryptor,
            _ => return None,
        };
        Some(Self {
            name: text(&deployment["metadata"]["name"]).into(),
            component,
            account: pod["serviceAccountName"].as_str().unwrap_or("default").into(),
            args: args.iter().map(|arg| text(arg).to_owned()).collect(),
            deployment: deployment.clone(),
        })
    }

    pub fn is_controller(&self) -> bool {
        self.component == Component::Controller
    }

    pub fn has(&self, flag: &str) -> bool {
        self.args.iter().any(|arg| arg == flag)
    }

    pub fn values_of(&self, flag: &str) -> Vec<String> {
        let joined = self.args.iter().filter_map(|arg| arg.strip_prefix(flag)?.strip_prefix('='));
        let apart =
            self.args.windows(2).filter(|pair| pair[0] == flag).map(|pair| pair[1].as_str());
        joined.chain(apart).map(String::from).collect()
    }

    pub fn runs(&self, pod: &Value) -> bool {
        let selector = self.deployment["spec"]["selector"]["matchLabels"].as_object();
        pod["metadata"]["deletionTimestamp"].is_null()
            && selector
                .into_iter()
                .flatten()
                .all(|(label, value)| pod["metadata"]["labels"][label] == *value)
    }

    pub fn lease(&self) -> String {
        self.values_of("--lease-name").pop().unwrap_or(DEFAULT_LEASE.into())
    }
}
