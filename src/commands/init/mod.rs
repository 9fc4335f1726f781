//! The init container: decrypts the values in mounted folders through the decryptor, and writes them
//! in one of Kamus's formats.

mod decrypt;
mod ejs;
mod folders;
mod formats;
mod script;
mod typed;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use formats::{Format, Syntax};

use self::folders::{Mounted, TEMPLATE};
use self::formats::FormatError;
use crate::api::client::Client;
use crate::files::atomic;
use crate::util::command::{CommandError, Console};

pub struct Options<'a> {
    pub folders: Vec<PathBuf>,
    pub output_folder: &'a Path,
    /// For every format but [`Format::Files`].
    pub file_name: &'a str,
    pub format: Format,
    /// How long to retry while the decryptor is down.
    pub retry_for: Duration,
}

/// Writes all of its files or none, and returns the keys.
pub async fn run(
    options: &Options<'_>,
    client: &Client,
    console: &dyn Console,
) -> Result<Vec<String>, CommandError> {
    let mounted = folders::read(&options.folders)?;
    for key in &mounted.skipped {
        console.note(&format!("skipped {key:?}, a hidden file that holds no ciphertext"));
    }
    check_template(options.format, &mounted)?;
    let values = decrypt::all(client, &mounted, options.retry_for, console).await?;

    // As in Kamus, a name that starts with a slash stays inside the folder.
    let path = |name: &str| options.output_folder.join(name.trim_start_matches('/'));
    if let Format::OneFile(syntax) = options.format {
        let template = mounted.template.as_deref().map(String::as_str);
        let rendered = formats::render(syntax, &values, template)?;
        rendered.warnings.iter().for_each(|warning| console.warn(warning));
        atomic::write_all([(path(options.file_name), rendered.text.as_bytes())].into_iter())?;
    } else {
        atomic::write_all(values.iter().map(|(key, value)| (path(key), value.expose())))?;
    }
    Ok(values.iter().map(|(key, _)| key.to_string()).collect())
}

fn check_template(format: Format, mounted: &Mounted) -> Result<(), CommandError> {
    match (format == Format::OneFile(Syntax::Custom), &mounted.template) {
        (true, None) => Err(FormatError::NoTemplate.into()),
        (false, Some(_)) => {
            Err(CommandError::failed(format!("{TEMPLATE} is used only with -f custom")))
        }
        _ => Ok(()),
    }
}
