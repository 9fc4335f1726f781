//! The output of `kamus list --stale`.

use std::time::Duration;

use super::args::ReportFormat;
use super::terminal::{Terminal, print, print_json, print_table, tell};
use crate::cluster::Cluster;
use crate::commands::list::{StaleContainer, Staleness, stale};
use crate::types::within::Within;
use crate::util::command::{CommandError, Console};
use crate::util::text::{abbreviate, printable};

const HEADINGS: [&str; 6] = ["POD", "CONTAINER", "SECRET", "KEYS", "STARTED", "CHANGED"];

pub async fn run(
    cluster: &Cluster,
    namespace: Option<&str>,
    patience: Duration,
    output: ReportFormat,
) -> Result<(), CommandError> {
    tell(format_args!("Listing {}", cluster.description()));
    let mut told = None;
    let on_wait = |found: &Staleness| {
        let counts = (found.remaining(), found.behind.len());
        if told.replace(counts) != Some(counts) {
            tell(format_args!("Waiting for {} container(s) and {} Secret(s)", counts.0, counts.1));
        }
    };
    let found = stale(cluster, &Within::of_flag(namespace), patience, on_wait).await?;
    if !found.has_subject && found.containers.is_empty() {
        return Err(CommandError::failed(
            "found no KamusSecret and no copy, so nothing was checked",
        ));
    }
    let (refreshed, fixed): (Vec<_>, Vec<_>) =
        found.containers.iter().partition(|it| it.is_refreshed);
    match output {
        ReportFormat::Json => print_json(&found.containers)?,
        ReportFormat::Text => {
            if !fixed.is_empty() {
                print_table(&HEADINGS, fixed.iter().copied().map(cells))?;
            }
            if !refreshed.is_empty() {
                print(if fixed.is_empty() { "" } else { "\n" })?;
                print("Mounted files, which the kubelet refreshes:\n")?;
                print_table(&HEADINGS, refreshed.iter().copied().map(cells))?;
            }
        }
    }
    if !refreshed.is_empty() {
        Terminal.warn("a mounted file gets its new value within about two minutes. Restart any program that reads it only once");
    }
    let behind = found.behind.iter().map(printable);
    let remaining = found.remaining();
    let stale = (remaining > 0).then(|| {
        format!("{remaining} container(s) started before a key that they read last changed. Restart their pods")
    });
    CommandError::unless_empty(behind.chain(stale).collect())?;
    let apart = if refreshed.is_empty() { "" } else { ", apart from mounted files" };
    tell(format_args!("No container has an earlier value of a KamusSecret{apart}"));
    Ok(())
}

fn cells(it: &StaleContainer) -> Vec<String> {
    let perhaps = if it.is_certain { "" } else { "perhaps " };
    let keys = if it.keys.is_empty() { "any".into() } else { abbreviate(&it.keys) };
    vec![
        format!("{}/{}", it.namespace, it.pod),
        it.container.clone(),
        it.secret.clone(),
        format!("{perhaps}{keys}"),
        it.started_at.clone(),
        it.changed_at.clone().unwrap_or("deleted".into()),
    ]
}
