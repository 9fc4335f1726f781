use std::collections::BTreeSet;
use std::time::Duration;

use super::args::cluster::ClusterArgs;
use super::args::paths::PathArgs;
use super::args::{ReportFormat, parse};
use super::terminal::{Terminal, print_json, print_table, tell};
use crate::commands::list::{self, Commit, Listing, Row, Spread};
use crate::types::within::Within;
use crate::util::command::{CommandError, Console};
use crate::util::text::{abbreviate, printable};

#[derive(clap::Args)]
#[command(mut_arg("path", |path| path.help("Files and folders, or - for standard input. With none, the cluster is listed")))]
#[command(mut_group("paths", |paths| paths.conflicts_with_all(["kubeconfig", "context"])))]
#[command(
    after_help = "Examples:\n  kamus list deploy/\n  kamus list -n shop -o json\n  kamus list -n shop --stale --wait 15m"
)]
pub struct Args {
    #[command(flatten)]
    paths: PathArgs,
    /// Only this namespace of the cluster. With paths: the namespace of manifests that name none
    #[arg(short, long, value_parser = parse::namespace)]
    namespace: Option<String>,
    /// With paths: read each file alone, without running kustomize
    #[arg(long)]
    no_render: bool,
    /// With paths: add the commit that last changed each secret, and its author. A rotation is no change
    #[arg(long, requires = "paths")]
    blame: bool,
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
        let paths = self.paths.all();
        let Listing { mut rows, gaps } = if paths.is_empty() {
            let cluster = self.cluster.connect()?;
            tell(format_args!("Listing {}", cluster.description()));
            headings.extend(["COPIES", "USED BY"]);
            list::in_cluster(&cluster, &Within::of_flag(namespace)).await?
        } else {
            headings.insert(0, "FILE");
            list::in_files(&paths, namespace, !self.no_render)?
        };
        list::name_keys(&mut rows);
        if self.blame {
            headings.extend(["COMMIT", "DATE", "AUTHOR"]);
            list::blame(&mut rows)?;
            if let count @ 1.. = rows.iter().filter(|row| row.fingerprint.is_none()).count() {
                Terminal.note(&format!(
                    "{count} value(s) have no fingerprint, so a rotation counts as a change of them"
                ));
            }
        }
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
        row.key_names.join(", "),
        sealed,
        expires,
    ];
    let commit = row.last_change.iter().flat_map(|change| match change {
        Some(Commit { commit, date, author }) => {
            [format!("{commit:.12}"), format!("{date:.10}"), author.clone()]
        }
        None => ["uncommitted", "", ""].map(String::from),
    });
    place.chain(own).chain(row.spread.iter().flat_map(spread_cells)).chain(commit).collect()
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
