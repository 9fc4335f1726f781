use std::path::PathBuf;
use std::time::Duration;

use super::terminal::{Terminal, tell};
use crate::api::client::{Client, Connection, Endpoint, Service, Token, read_authorities};
use crate::commands::init::{self, Format, Syntax};
use crate::files::input::Input;
use crate::util::command::{CommandError, Console};

#[derive(clap::Args)]
#[command(
    args_override_self = true,
    after_help = "Example:\n  KAMUS_URL=http://kamus-decryptor.kamus kamus init -e /encrypted -d /secrets -f files"
)]
pub struct Args {
    /// The folders that hold one ciphertext a file, separated by commas
    #[arg(short, long, value_name = "FOLDERS")]
    encrypted_folders: String,
    /// The folder to write to
    #[arg(short, long, value_name = "FOLDER")]
    decrypted_path: PathBuf,
    /// The file to write there, for every format but `files`
    #[arg(short = 'n', long, value_name = "NAME")]
    decrypted_file_name: Option<String>,
    /// json, cfg, cfg-strict, files, or custom for the folders' template.ejs
    #[arg(short = 'f', long, value_name = "FORMAT", default_value = "json")]
    output_format: String,
    /// The decryptor
    #[arg(long, value_name = "URL", env = "KAMUS_URL", hide_env_values = true)]
    kamus_url: Option<String>,
    /// The service account's token
    #[arg(
        long,
        value_name = "FILE",
        env = "TOKEN_FILE_PATH",
        default_value = "/var/run/secrets/kubernetes.io/serviceaccount/token"
    )]
    token_file: PathBuf,
    /// Trust only the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE", env = "KAMUS_CA_FILE")]
    ca_file: Option<PathBuf>,
    /// For how long to retry while the decryptor is down
    #[arg(long, value_name = "SECONDS", env = "KAMUS_RETRY_SECONDS", default_value_t = 60)]
    retry_seconds: u16,
    /// Kamus ignored these, and pods pass `node index.js`.
    #[arg(hide = true)]
    _ignored: Vec<String>,
}

impl Args {
    pub async fn run(self) -> Result<(), CommandError> {
        let format = Format::from_name(&self.output_format).unwrap_or_else(|| {
            Terminal.warn(
                "the format is not json, cfg, cfg-strict, files or custom, so json is written",
            );
            Format::OneFile(Syntax::Json)
        });
        let file_name = self.decrypted_file_name.as_deref().unwrap_or_default();
        if format != Format::Files && file_name.is_empty() {
            return Err(CommandError::usage("name the file to write with -n, or use -f files"));
        }
        let client = self.client()?;
        let options = init::Options {
            folders: self.encrypted_folders.split(',').map(PathBuf::from).collect(),
            output_folder: &self.decrypted_path,
            file_name,
            format,
            retry_for: Duration::from_secs(self.retry_seconds.into()),
        };
        match &init::run(&options, &client, &Terminal).await?[..] {
            [] => Terminal.warn("the encrypted folders hold no value"),
            keys => tell(format_args!("Decrypted: {}", keys.join(","))),
        }
        Ok(())
    }

    fn client(&self) -> Result<Client, CommandError> {
        let url = self.kamus_url.as_deref();
        let url = url.ok_or_else(|| CommandError::usage("set KAMUS_URL to the decryptor's URL"))?;
        Ok(Client::new(Connection {
            endpoint: Endpoint::new(Service::Decryptor, url).map_err(CommandError::usage)?,
            token: Some(Token::new(&Input::File(self.token_file.clone()).text()?)?),
            authorities: read_authorities(self.ca_file.as_deref())?,
        })?)
    }
}
