use std::collections::BTreeMap;

use super::args::cluster::ClusterArgs;
use super::args::keys::OpeningArgs;
use super::args::paths::PathArgs;
use super::args::{ReportFormat, parse};
use super::terminal::{Terminal, print, tell};
use crate::commands::diff;
use crate::controller::Preview;
use crate::rollout::{Forecast, Lack};
use crate::util::command::{CommandError, Console};
use crate::util::text::printable;

#[derive(clap::Args)]
#[command(mut_arg("path", |path| path.help("Files and folders, or - for standard input. With none, the cluster's KamusSecrets")))]
#[command(
    after_help = "Example:\n  KeyManagement__Provider=AESKey kamus diff --legacy-settings appsettings.secrets.json"
)]
pub struct Args {
    #[command(flatten)]
    paths: PathArgs,
    /// Only this namespace of the cluster. With paths: the namespace of manifests that name none
    #[arg(short, long, value_parser = parse::namespace)]
    namespace: Option<String>,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: ReportFormat,
    #[command(flatten)]
    opening: OpeningArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub async fn run(self) -> Result<(), CommandError> {
        let cipher = self.opening.cipher().await?;
        let cluster = self.cluster.connect()?;
        let kamus_secrets =
            diff::kamus_secrets(&self.paths.all(), self.namespace.as_deref(), &cluster).await?;
        tell(format_args!(
            "Comparing {} KamusSecret(s) with {}",
            kamus_secrets.len(),
            cluster.description()
        ));
        let mut previews = diff::compare(&kamus_secrets, &cluster, &cipher).await?;
        for warning in diff::forecast_restarts(&kamus_secrets, &mut previews, &cluster).await {
            Terminal.warn(&warning);
        }
        print(&match self.output {
            ReportFormat::Text => text(&previews),
            ReportFormat::Json => format!("{:#}\n", serde_json::json!(previews)),
        })?;

        let mut counts = BTreeMap::new();
        previews.iter().for_each(|preview| *counts.entry(preview.action).or_insert(0) += 1);
        let summary: Vec<_> =
            counts.iter().map(|(action, n)| format!("{n} {}", action.name())).collect();
        tell(summary.join(", "));
        match previews.iter().filter(|preview| preview.action.is_failure()).count() {
            0 => Ok(()),
            count => Err(CommandError::failed(format!("{count} Secret(s) would not sync"))),
        }
    }
}

fn text(previews: &[Preview]) -> String {
    let mut lines = Vec::new();
    for Preview { secret, action, keys, problem, adopt, workloads } in previews {
        let Forecast { restarts, not_restarted, breaks } = workloads;
        lines.push(format!("{secret}: {}", action.name()));
        match (adopt, problem) {
            (Some(_), _) => {
                lines.push("  The Secret has no owner. Adopting it would replace its data.".into())
            }
            (None, problem) => lines.extend(problem.iter().map(|problem| format!("  {problem}"))),
        }
        lines.extend(keys.lists().map(|(verb, keys)| format!("  {verb}: {}", keys.join(", "))));
        match restarts {
            Some(all) => lines.extend(all.iter().map(|workload| format!("  restarts: {workload}"))),
            None => lines.push("  restarts: unknown".into()),
        }
        lines.extend(not_restarted.iter().map(|workload| {
            format!("  won't restart: {workload} asks to, but restarts are off for it")
        }));
        lines.extend(breaks.iter().map(|Lack { workload, keys }| {
            format!(
                "  breaks: {workload} needs {}, so no new pod of it could start",
                keys.join(", ")
            )
        }));
    }
    let commands: Vec<_> = previews.iter().filter_map(|preview| preview.adopt.clone()).collect();
    if !commands.is_empty() {
        lines.extend(
            ["", "To let the controller adopt the Secrets that have no owner:"].map(String::from),
        );
    }
    lines.iter().chain(&commands).map(|line| printable(line) + "\n").collect()
}
