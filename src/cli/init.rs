use std::path::PathBuf;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep_until};

use super::error::CliError;
use super::tell;
use crate::api::client::{Client, ClientError, Connection, Endpoint, Service, Token};
use crate::backoff::Backoff;
use crate::files::atomic;
use crate::files::input::Input;
use crate::init::folders::{self, TEMPLATE};
use crate::init::formats::{self, Format, FormatError, Syntax};
use crate::secret::Plaintext;

const PARALLEL_REQUESTS: usize = 8;
const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(5));

/// Decrypt mounted files through the decryptor, as an init container
///
/// It takes the flags and variables of Kamus's init container, and writes all of its files or none.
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
    pub async fn run(self) -> Result<(), CliError> {
        let format = Format::from_name(&self.output_format).unwrap_or_else(|| {
            tell("warning: the format is not json, cfg, cfg-strict, files or custom, so json is written");
            Format::OneFile(Syntax::Json)
        });
        let file_name = self.decrypted_file_name.as_deref().unwrap_or_default();
        if format != Format::Files && file_name.is_empty() {
            return Err(CliError::misuse("name the file to write with -n, or use -f files"));
        }
        let client = self.client()?;
        let mounted = self.mounted(format)?;
        let values = self.decrypt_all(&client, &mounted).await?;

        // As in Kamus, a name that starts with a slash stays inside the folder.
        let path = |name: &str| self.decrypted_path.join(name.trim_start_matches('/'));
        if let Format::OneFile(syntax) = format {
            let rendered =
                formats::render(syntax, &values, mounted.template.as_deref().map(String::as_str))?;
            rendered.warnings.iter().for_each(|warning| tell(format_args!("warning: {warning}")));
            atomic::write_all([(path(file_name), rendered.text.as_bytes())].into_iter())?;
        } else {
            atomic::write_all(values.iter().map(|(key, value)| (path(key), value.expose())))?;
        }
        match &values.iter().map(|(key, _)| *key).collect::<Vec<_>>()[..] {
            [] => tell("warning: the encrypted folders hold no value"),
            keys => tell(format_args!("Decrypted: {}", keys.join(","))),
        }
        Ok(())
    }

    fn client(&self) -> Result<Client, CliError> {
        let url = self.kamus_url.as_deref();
        let url = url.ok_or_else(|| CliError::misuse("set KAMUS_URL to the decryptor's URL"))?;
        Ok(Client::new(Connection {
            endpoint: Endpoint::new(Service::Decryptor, url).map_err(CliError::misuse)?,
            token: Some(Token::new(&Input::File(self.token_file.clone()).text()?)?),
            authorities: super::args::encrypter::authorities(self.ca_file.as_deref())?,
        })?)
    }

    fn mounted(&self, format: Format) -> Result<folders::Mounted, CliError> {
        let paths: Vec<_> = self.encrypted_folders.split(',').map(PathBuf::from).collect();
        let mounted = folders::read(&paths)?;
        for key in &mounted.skipped {
            tell(format_args!("note: skipped {key:?}, a hidden file that holds no ciphertext"));
        }
        match (format == Format::OneFile(Syntax::Custom), &mounted.template) {
            (true, None) => Err(FormatError::NoTemplate.into()),
            (false, Some(_)) => {
                Err(CliError::failed(format!("{TEMPLATE} is used only with -f custom")))
            }
            _ => Ok(mounted),
        }
    }

    /// Fails with every key that didn't open.
    async fn decrypt_all<'a>(
        &self,
        client: &Client,
        mounted: &'a folders::Mounted,
    ) -> Result<Vec<(&'a str, Plaintext)>, CliError> {
        let deadline = Instant::now() + Duration::from_secs(self.retry_seconds.into());
        let attempts = mounted.values.iter().map(async |(key, ciphertext)| {
            (key.as_str(), decrypt(client, key, ciphertext, deadline).await)
        });
        let mut results = stream::iter(attempts).buffered(PARALLEL_REQUESTS);
        let (mut values, mut failures) = (Vec::new(), Vec::new());
        while let Some((key, result)) = results.next().await {
            match result {
                Ok(value) => values.push((key, value)),
                Err(error) => {
                    failures.push(format!("cannot decrypt {key:?}: {error}"));
                    if error.is_outage() {
                        break;
                    }
                }
            }
        }
        CliError::unless_empty(failures).map(|()| values)
    }
}

async fn decrypt(
    client: &Client,
    key: &str,
    ciphertext: &str,
    deadline: Instant,
) -> Result<Plaintext, ClientError> {
    let mut failures = 0;
    loop {
        match client.decrypt(ciphertext).await {
            Err(error) if error.is_outage() && Instant::now() < deadline => {
                if failures == 0 {
                    tell(format_args!("warning: retrying {key:?}: {error}"));
                }
                sleep_until(deadline.min(Instant::now() + RETRY.delay(failures))).await;
                failures += 1;
            }
            result => return result,
        }
    }
}
