use super::args::cluster::ClusterArgs;
use super::args::keys::KeyArgs;
use super::args::legacy::LegacyArgs;
use super::error::CliError;
use super::{Report, tell};
use crate::doctor::{self, Severity};

/// Check an installation, and print each fault with its fix
///
/// It changes nothing. It exits with 1 on a fault, and says what it could not check.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kamus doctor\n  kamus doctor --decrypt --key file:backup.key")]
pub struct Args {
    /// Where the chart is installed
    #[arg(long, value_name = "NAMESPACE", default_value = "kamus", value_parser = super::namespace)]
    controller_namespace: String,

    /// Prove that --key opens every value in KamusSecrets and ConfigMaps
    #[arg(long)]
    decrypt: bool,

    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Report,

    #[command(flatten)]
    keys: KeyArgs,

    #[command(flatten)]
    legacy: LegacyArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub async fn run(self) -> Result<(), CliError> {
        let cipher = match (self.decrypt, self.keys.is_chosen()) {
            (true, _) => Some(self.keys.decrypting_cipher(&self.legacy).await?),
            (false, true) => return Err(CliError::misuse("--key is used only with --decrypt")),
            (false, false) => None,
        };
        let cluster = self.cluster.connect().await?;
        tell(format_args!(
            "Checking namespace {} in {}",
            self.controller_namespace,
            cluster.description()
        ));
        let report = doctor::examine(&cluster, &self.controller_namespace, cipher.as_ref()).await?;
        super::print(&match self.output {
            Report::Text => report.to_string(),
            Report::Json => format!("{:#}\n", serde_json::json!(report)),
        })?;

        if self.decrypt {
            tell(format_args!("Opened {} value(s)", report.opened));
        }
        let [faults, unchecked] =
            [Severity::Fault, Severity::Unchecked].map(|severity| report.count(severity));
        let summary = format!("{faults} fault(s); {unchecked} thing(s) could not be checked");
        if faults > 0 {
            return Err(CliError::failed(summary));
        }
        if self.decrypt && !report.values_are_complete {
            return Err(CliError::failed("not every value could be read, so nothing is proven"));
        }
        if !report.saw_servers {
            return Err(CliError::failed("the servers could not be read, so little was checked"));
        }
        tell(summary);
        Ok(())
    }
}
