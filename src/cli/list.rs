use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use super::args::cluster::ClusterArgs;
use super::args::{ReportFormat, parse};
use super::terminal::{Terminal, print_json, print_table, tell};
use crate::commands::list::{self, Listing, Row, Spread};
use crate::util::command::{CommandError, Console};
use crate::util::text::{abbreviate, printable};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kamus list deploy/\n  kamus list -n shop -o json\n  kamus list -n shop --stale --wait 15m"
)]
pub struct Args {
    /// Files and folders, or - for standard input. With none, the cluster is listed
    #[arg(value_name = "PATH", conflicts_with_all = ["kubeconfig", "context"])]
    paths: Vec<PathBuf>,
    /// Only this namespace of the cluster. With paths: the namespace of manifests that name none
    #[arg(short, long, value_parser = parse::namespace)]
    namespace: Option<String>,
    /// With paths: read each file alone, without running kustomize
    #[arg(long)]
    no_render: bool,
    /// List the containers that started before a key that they read last changed. Exits with 1 if
    /// there are any
    #[arg(long, conflicts_with_all = ["paths", "no_render"])]
    stale: bool,
    /// With --stale: wait up to this long for there to be none
    #[arg(long, value_name = "DURATION", requires = "stale", value_parser = parse::duration)]
    wait: Option<Duration>,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: ReportFormat,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub async fn run(self) -> Result<(), CommandError> {
        let namespace = self.namespace.as_deref();
        if self.stale {
            let (cluster, patience) = (self.cluster.connect()?, self.wait.unwrap_or_default());
            return super::stale::run(&cluster, namespace, patience, self.output).await;
        }
        let mut headings = vec!["NAME", "KEY", "SCOPE", "KEYS", "SEALED", "EXPIRES"];
        let Listing { rows, gaps } = if self.paths.is_empty() {
            let cluster = self.cluster.connect()?;
            tell(format_args!("Listing {}", cluster.description()));
            headings.extend(["COPIES", "USED BY"]);
            list::in_cluster(&cluster, namespace.unwrap_or_default()).await?
        } else {
            headings.insert(0, "FILE");
            list::in_files(&self.paths, namespace, !self.no_render)?
        };
        match self.output {
            ReportFormat::Text => print_table(&headings, rows.iter().map(cells))?,
            ReportFormat::Json => print_json(&rows)?,
        }
        gaps.iter().for_each(|gap| Terminal.warn(&printable(gap)));
        let caveat = if gaps.is_empty() { "" } else { "; the list is not complete" };
        tell(format_args!("{} value(s){caveat}", rows.len()));
        if self.no_render {
            Terminal
                .note("nothing was rendered, so names and namespaces are as the files have them");
        }
        Ok(())
    }
}

fn cells(row: &Row) -> Vec<String> {
    let place = row.file.iter().zip(row.line).map(|(file, line)| format!("{file}:{line}"));
    let scope = row.scope.iter().map(|scope| scope.namespaces.join(","));
    let account = row.scope.iter().flat_map(|scope| &scope.service_account);
    let scope = scope
        .chain(account.map(|name| format!("account={name}")))
        .chain(row.bound_to.iter().map(|name| format!("secret={name}")));
    let [sealed, expires] =
        [row.sealed_at, row.expires_at].map(|day| day.map(|it| it.to_string()).unwrap_or_default());
    let own = [
        match Vec::from_iter(row.deployed_as.iter().cloned()) {
            names if names.is_empty() => row.holder.label(),
            names => abbreviate(&names),
        },
        row.key.clone().unwrap_or_default(),
        Vec::from_iter(scope).join(" "),
        Vec::from_iter(row.keys.iter().cloned()).join(","),
        sealed,
        expires,
    ];
    place.chain(own).chain(row.spread.iter().flat_map(spread_cells)).collect()
}

/// `?` stands for what could not be read.
fn spread_cells(Spread { copies, used_by, unread }: &Spread) -> [String; 2] {
    let cell = |names: &Option<BTreeSet<String>>, is_partial: bool| match names {
        None => "?".into(),
        Some(names) => {
            abbreviate(&Vec::from_iter(names.iter().cloned())) + if is_partial { ", ?" } else { "" }
        }
    };
    [cell(copies, false), cell(used_by, !unread.is_empty())]
}
