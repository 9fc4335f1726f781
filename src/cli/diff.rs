use std::collections::BTreeMap;
use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt, stream};

use super::args::cluster::ClusterArgs;
use super::args::keys::OpeningArgs;
use super::error::CliError;
use super::{Report, tell};
use crate::cluster::Cluster;
use crate::cluster::resources::{KAMUS_SECRETS, SECRETS};
use crate::controller::Preview;
use crate::document::objects;
use crate::files::input::Input;
use crate::names::is_dns_subdomain;
use crate::resource::{Failure, KamusSecret};

const PARALLEL_READS: usize = 16;

/// Show what the controller would do to each Secret, by key name
///
/// It changes nothing. It exits with 1 if a KamusSecret would not sync.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  KeyManagement__Provider=AESKey kamus diff --legacy-settings appsettings.secrets.json"
)]
pub struct Args {
    /// Take the KamusSecrets from this file, or - for standard input, and not from the cluster. It
    /// may repeat
    #[arg(short, long)]
    file: Vec<PathBuf>,
    /// Only this namespace of the cluster. With -f: the namespace of manifests that name none
    #[arg(short, long, value_parser = super::namespace)]
    namespace: Option<String>,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Report,
    #[command(flatten)]
    opening: OpeningArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub async fn run(self) -> Result<(), CliError> {
        let cipher = self.opening.cipher().await?;
        let cluster = self.cluster.connect().await?;
        let kamus_secrets = self.kamus_secrets(&cluster).await?;
        tell(format_args!(
            "Comparing {} KamusSecret(s) with {}",
            kamus_secrets.len(),
            cluster.description()
        ));
        let previews = stream::iter(&kamus_secrets).map(async |kamus_secret| {
            // A name that is not valid must not become part of a URL.
            let (id, mut live) = (kamus_secret.target_id(), None);
            if is_dns_subdomain(&id.name) {
                let needed = [SECRETS.permission("get", &id.namespace)];
                live = cluster
                    .explained(
                        cluster.get_secret(&id).await,
                        || format!("read Secret {id}"),
                        &needed,
                    )
                    .await?;
            }
            Ok::<_, Failure>(Preview::of(
                kamus_secret,
                crate::resource::Sealed::unseal(kamus_secret, &cipher).await,
                live.as_ref(),
            ))
        });
        let previews: Vec<_> = previews.buffered(PARALLEL_READS).try_collect().await?;
        super::print(&match self.output {
            Report::Text => text(&previews),
            Report::Json => format!("{:#}\n", serde_json::json!(previews)),
        })?;

        let mut counts = BTreeMap::new();
        previews.iter().for_each(|preview| *counts.entry(preview.action).or_insert(0) += 1);
        let summary: Vec<_> =
            counts.iter().map(|(action, n)| format!("{n} {}", action.name())).collect();
        tell(summary.join(", "));
        match previews.iter().filter(|preview| preview.action.is_failure()).count() {
            0 => Ok(()),
            count => Err(CliError::failed(format!("{count} Secret(s) would not sync"))),
        }
    }

    async fn kamus_secrets(&self, cluster: &Cluster) -> Result<Vec<KamusSecret>, CliError> {
        let mut kamus_secrets = Vec::new();
        for path in &self.file {
            let input = Input::new(Some(path));
            let namespace =
                super::defaults::namespace_of_manifests(self.namespace.as_deref(), &input)?;
            kamus_secrets.extend(objects::read(&input, namespace.as_deref())?.kamus_secrets);
        }
        if self.file.is_empty() {
            let namespace = self.namespace.as_deref().unwrap_or_default();
            if let Err(error) =
                cluster.list(namespace, |kamus_secret| kamus_secrets.push(kamus_secret)).await
            {
                let needed = [KAMUS_SECRETS.permission("list", namespace)];
                return Err(cluster.diagnose("list kamussecrets", &error, &needed).await.into());
            }
            kamus_secrets.retain(|kamus_secret| kamus_secret.metadata.deletion_timestamp.is_none());
        }
        if kamus_secrets.is_empty() {
            return Err(CliError::failed("found no KamusSecret, so nothing was compared"));
        }
        Ok(kamus_secrets)
    }
}

fn text(previews: &[Preview]) -> String {
    let mut lines = Vec::new();
    for Preview { secret, action, added, changed, removed, problem, adopt } in previews {
        lines.push(format!("{secret}: {}", action.name()));
        match (adopt, problem) {
            (Some(_), _) => {
                lines.push("  The Secret has no owner. Adopting it would replace its data.".into())
            }
            (None, problem) => lines.extend(problem.iter().map(|problem| format!("  {problem}"))),
        }
        for (word, keys) in [("added", added), ("changed", changed), ("removed", removed)] {
            lines.extend((!keys.is_empty()).then(|| format!("  {word}: {}", keys.join(", "))));
        }
    }
    let commands: Vec<_> = previews.iter().filter_map(|preview| preview.adopt.clone()).collect();
    if !commands.is_empty() {
        lines.push("\nTo let the controller adopt the Secrets that have no owner:".into());
    }
    [lines, commands].concat().join("\n") + "\n"
}
