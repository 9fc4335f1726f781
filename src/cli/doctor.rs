use super::args::cluster::ClusterArgs;
use super::args::keys::KeyArgs;
use super::args::legacy::LegacyArgs;
use super::args::{ReportFormat, parse};
use super::terminal::{print, tell};
use crate::commands::doctor::{self, Severity};
use crate::repo::rules::Rules;
use crate::util::command::CommandError;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kamus doctor\n  kamus doctor -n shop\n  kamus doctor --decrypt --key file:backup.key"
)]
pub struct Args {
    /// Where the chart is installed
    #[arg(long, value_name = "NAMESPACE", default_value = "kamus", value_parser = parse::namespace)]
    controller_namespace: String,

    /// Check only this namespace, which takes no more than the role `edit` there
    #[arg(short, long, value_name = "NAMESPACE", value_parser = parse::namespace)]
    namespace: Option<String>,

    /// Prove that --key opens every value in KamusSecrets and ConfigMaps
    #[arg(long)]
    decrypt: bool,

    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: ReportFormat,

    #[command(flatten)]
    keys: KeyArgs,

    #[command(flatten)]
    legacy: LegacyArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub async fn run(self) -> Result<(), CommandError> {
        let cipher = match (self.decrypt, self.keys.is_chosen()) {
            (true, _) => Some(self.keys.decrypting_cipher(&self.legacy).await?),
            (false, true) => return Err(CommandError::usage("--key is used only with --decrypt")),
            (false, false) => None,
        };
        let cluster = self.cluster.connect()?;
        tell(format_args!(
            "Checking namespace {} in {}",
            self.namespace.as_ref().unwrap_or(&self.controller_namespace),
            cluster.description()
        ));
        let report = doctor::examine(
            &cluster,
            &self.controller_namespace,
            self.namespace.as_deref(),
            cipher.as_ref(),
        )
        .await?;
        print(&match self.output {
            ReportFormat::Text => report.to_text(&Rules::default().key_names(None)),
            ReportFormat::Json => format!("{:#}\n", serde_json::json!(report)),
        })?;

        if self.decrypt {
            tell(format_args!("Opened {} value(s)", report.opened));
        }
        let [faults, unchecked] =
            [Severity::Fault, Severity::Unchecked].map(|severity| report.count(severity));
        let summary = format!("{faults} fault(s); {unchecked} thing(s) could not be checked");
        if faults > 0 {
            return Err(CommandError::failed(summary));
        }
        if self.decrypt && !report.saw_all_values {
            return Err(CommandError::failed(
                "not every value could be read, so nothing is proven",
            ));
        }
        if !report.saw_enough {
            return Err(CommandError::failed(match self.namespace {
                None => {
                    "the servers could not be read, so little was checked. For one namespace, pass -n"
                }
                Some(_) => "its KamusSecrets could not be listed, so little was checked",
            }));
        }
        tell(summary);
        Ok(())
    }
}
