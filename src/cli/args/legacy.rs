//! Kamus's own settings, for the commands that decrypt.

use std::path::PathBuf;

use crate::cipher::legacy::Settings;
use crate::document::appsettings;
use crate::files::input::Input;
use crate::util::command::CommandError;

#[derive(clap::Args)]
pub struct LegacyArgs {
    /// Kamus's appsettings.secrets.json. Its old values open when KeyManagement__Provider is set,
    /// there or in the environment, which wins
    #[arg(long, value_name = "FILE")]
    legacy_settings: Option<PathBuf>,
}

impl LegacyArgs {
    pub fn settings(&self) -> Result<Settings, CommandError> {
        let file =
            self.legacy_settings.clone().map(|path| Input::File(path).parse(appsettings::parse));
        let from_file = file.transpose()?.unwrap_or_default();
        let settings = Settings::new(from_file.into_iter().chain(environment()))?;
        if self.legacy_settings.is_some() && !settings.has_provider() {
            return Err(CommandError::usage(
                "--legacy-settings needs Kamus's provider too: set KeyManagement__Provider",
            ));
        }
        Ok(settings)
    }
}

pub fn environment() -> impl Iterator<Item = (String, zeroize::Zeroizing<String>)> {
    let variables = std::env::vars_os();
    variables.map(|(name, value)| {
        (name.to_string_lossy().into(), value.to_string_lossy().into_owned().into())
    })
}
