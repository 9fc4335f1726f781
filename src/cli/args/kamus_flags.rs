//! The flags of Kamus's CLI that mean nothing here. Those whose loss would matter are refused.

use crate::util::command::CommandError;

// Taken with or without a value, so that the refusal is ours and says what to use.
#[derive(clap::Args)]
pub struct KamusFlags {
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "")]
    auth_tenant: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "")]
    auth_application: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "")]
    auth_resource: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "")]
    cert_fingerprint: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "")]
    log_level: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "")]
    log_output: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "")]
    log_flag: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "")]
    log_encoding: Option<String>,
    #[arg(long, hide = true)]
    secret_file_encoding: Option<String>,
    /// There is no colour, and nothing more or less to say.
    #[arg(long = "no-color", hide = true)]
    _no_color: bool,
    #[arg(short = 'v', long = "verbose", hide = true)]
    _verbose: bool,
    #[arg(long = "quiet", hide = true)]
    _quiet: bool,
}

impl KamusFlags {
    pub fn check(&self) -> Result<(), CommandError> {
        let login = "get a token with your provider's tool, such as `az account get-access-token`, \
                     and pass it with --token-file or KAMUS_TOKEN";
        let logs =
            "messages go to stderr, which you can redirect, and -o FILE takes the ciphertext";
        let encoding = self.secret_file_encoding.as_ref().map(|name| name.to_lowercase());
        let recodes =
            encoding.is_some_and(|name| !["utf8", "utf-8", "ascii", "binary"].contains(&&*name));
        let flags = [
            ("--auth-tenant", self.auth_tenant.is_some(), login),
            ("--auth-application", self.auth_application.is_some(), login),
            ("--auth-resource", self.auth_resource.is_some(), login),
            (
                "--cert-fingerprint",
                self.cert_fingerprint.is_some(),
                "pass the authority to trust with --ca-file",
            ),
            ("--log-level", self.log_level.is_some(), logs),
            ("--log-output", self.log_output.is_some(), logs),
            ("--log-flag", self.log_flag.is_some(), logs),
            ("--log-encoding", self.log_encoding.is_some(), logs),
            (
                "--secret-file-encoding",
                recodes,
                "a file is taken byte for byte, so convert it with iconv first",
            ),
        ];
        match flags.into_iter().find(|(_, given, _)| *given) {
            Some((flag, _, advice)) => {
                Err(CommandError::usage(format!("{flag} is not supported: {advice}")))
            }
            None => Ok(()),
        }
    }
}
