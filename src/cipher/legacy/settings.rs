//! Kamus's own settings, named as in its environment: `KeyManagement__Provider` and so on.

use std::collections::BTreeMap;

use zeroize::Zeroizing;

use super::aes::MasterKey;
use crate::kms::file::is_published;
use crate::kms::reference::is_word;
use crate::types::names::showable_key;
use crate::util::text::decode_base64;

/// The prefixes of the settings that Kamus reads. Other variables are ignored.
const SECTIONS: [&str; 6] = [
    "keymanagement__",
    "activedirectory__",
    "controller__",
    "kubernetes__",
    "aspnetcore_",
    "serilog__",
];

#[derive(Default)]
pub struct Settings {
    pub(super) provider_settings: Option<ProviderSettings>,
    /// `Serilog__MinimumLevel`, as a level of `RUST_LOG`.
    pub log_level: Option<&'static str>,
    /// To be shown to the operator at startup.
    pub warnings: Vec<String>,
}

#[allow(dead_code, reason = "a build without a provider doesn't read its settings")]
pub(super) enum ProviderSettings {
    Aes(MasterKey),
    Aws(AwsSettings),
    Gcp { key_ring: String },
    Azure { host: String, login: Option<(String, Zeroizing<String>)> },
}

#[allow(dead_code, reason = "a build without AWS doesn't read them")]
pub struct AwsSettings {
    pub region: Option<String>,
    pub credentials: Option<(Zeroizing<String>, Zeroizing<String>)>,
    pub prefix: Option<String>,
}

/// None of these quotes a setting's value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingsError {
    #[error("KeyManagement__Provider must be AESKey, AwsKms, GoogleKms or AzureKeyVault")]
    Provider,
    #[error("{0} is missing, or not a valid name: copy it from Kamus's settings")]
    Name(&'static str),
    #[error(
        "KeyManagement__AES__Key is not set: set it, or pass Kamus's appsettings.secrets.json with \
         --legacy-settings"
    )]
    NoKey,
    #[error("KeyManagement__AES__Key is not base64: copy it from Kamus's settings again")]
    KeyEncoding,
    #[error(
        "KeyManagement__AES__Key has {0} bytes, and needs 16, 24 or 32 unless \
         KeyManagement__AES__UseKeyDeriviation is true"
    )]
    KeyLength(usize),
    #[error("KeyManagement__AES__UseKeyDeriviation must be true or false")]
    Derivation,
    #[error("Serilog__MinimumLevel must be Verbose, Debug, Information, Warning, Error or Fatal")]
    LogLevel,
}

/// The settings that nothing has used yet, by their names in lower case.
struct Unread(BTreeMap<String, (String, Zeroizing<String>)>);

impl Unread {
    /// As in .NET, case doesn't matter in a name, and `:` may stand for `__`.
    fn new(given: impl Iterator<Item = (String, Zeroizing<String>)>) -> Self {
        let named = given.map(|(name, value)| {
            let name = name.replace(':', "__");
            (name.to_lowercase(), (name, value))
        });
        Self(
            named
                .filter(|(name, _)| SECTIONS.iter().any(|start| name.starts_with(start)))
                .collect(),
        )
    }

    /// An empty value counts as none.
    fn take(&mut self, name: &str) -> Option<Zeroizing<String>> {
        let (_, value) = self.0.remove(&name.to_lowercase())?;
        (!value.trim().is_empty()).then(|| value.trim().to_owned().into())
    }

    /// Takes a setting that becomes part of a URL, and checks its characters.
    fn name(&mut self, setting: &'static str) -> Result<String, SettingsError> {
        let name = self.take(setting).filter(|name| is_word(name, "-_.:"));
        name.map(|name| name.to_string()).ok_or(SettingsError::Name(setting))
    }

    fn has(&self, name: &str) -> bool {
        self.0.get(&name.to_lowercase()).is_some_and(|(_, value)| !value.trim().is_empty())
    }
}

impl Settings {
    /// A later value wins.
    pub fn new(
        given: impl Iterator<Item = (String, Zeroizing<String>)>,
    ) -> Result<Self, SettingsError> {
        let mut unread = Unread::new(given);
        let provider_settings =
            match unread.take("KeyManagement__Provider").as_deref().map(String::as_str) {
                None => None,
                Some("AESKey") => Some(ProviderSettings::Aes(aes(&mut unread)?)),
                Some("AwsKms") => Some(ProviderSettings::Aws(aws(&mut unread))),
                Some("GoogleKms") => Some(gcp(&mut unread)?),
                Some("AzureKeyVault") => Some(azure(&mut unread)?),
                Some(_) => return Err(SettingsError::Provider),
            };
        let why = if provider_settings.is_none() {
            ", because KeyManagement__Provider is not set"
        } else {
            ""
        };
        Self::finish(provider_settings, unread, why)
    }

    /// For a server that decrypts nothing.
    pub fn for_logging(
        given: impl Iterator<Item = (String, Zeroizing<String>)>,
    ) -> Result<Self, SettingsError> {
        Self::finish(None, Unread::new(given), ": no value is encrypted in Kamus's formats")
    }

    fn finish(
        provider_settings: Option<ProviderSettings>,
        mut unread: Unread,
        why_no_keys: &str,
    ) -> Result<Self, SettingsError> {
        let log_level = log_level(&mut unread)?;
        let mut warnings = provider_settings.as_ref().map(security_warnings).unwrap_or_default();
        warnings.extend(unread.0.iter().map(|(lower, (name, _))| {
            let why = match lower.as_str() {
                "controller__setownerreference" => ": every Secret gets an owner",
                "keymanagement__aes__usekeyderivation" => ": Kamus spells it UseKeyDeriviation",
                _ if lower.starts_with("keymanagement") => why_no_keys,
                _ => "",
            };
            format!("Kamus's setting {} is ignored{why}", showable_key(name))
        }));
        Ok(Self { provider_settings, log_level, warnings })
    }

    pub fn has_provider(&self) -> bool {
        self.provider_settings.is_some()
    }
}

fn aes(unread: &mut Unread) -> Result<MasterKey, SettingsError> {
    let encoded = unread.take("KeyManagement__AES__Key").ok_or(SettingsError::NoKey)?;
    let bytes = decode_base64(encoded.as_bytes()).ok_or(SettingsError::KeyEncoding)?;
    let derives = unread.take("KeyManagement__AES__UseKeyDeriviation");
    let derives = derives.map_or(Ok(false), |flag| flag.to_lowercase().parse());
    let derives = derives.map_err(|_| SettingsError::Derivation)?;
    if !derives && ![16, 24, 32].contains(&bytes.len()) {
        return Err(SettingsError::KeyLength(bytes.len()));
    }
    Ok(MasterKey { bytes, derives })
}

fn aws(unread: &mut Unread) -> AwsSettings {
    let name = |field| format!("KeyManagement__AwsKms__{field}");
    // If any of these three was missing, Kamus used the SDK's credential chain.
    let has_credentials = ["Region", "Key", "Secret"].iter().all(|field| unread.has(&name(field)));
    let mut take = |field| unread.take(&name(field));
    AwsSettings {
        credentials: has_credentials.then(|| take(&"Key").zip(take(&"Secret"))).flatten(),
        region: take(&"Region").map(|region| region.to_string()),
        prefix: take(&"CmkPrefix").map(|prefix| prefix.to_string()),
    }
}

fn gcp(unread: &mut Unread) -> Result<ProviderSettings, SettingsError> {
    let project = unread.name("KeyManagement__GoogleKms__ProjectId")?;
    let location = unread.name("KeyManagement__GoogleKms__Location")?;
    let ring = unread.name("KeyManagement__GoogleKms__KeyRingName")?;
    Ok(ProviderSettings::Gcp {
        key_ring: format!("projects/{project}/locations/{location}/keyRings/{ring}"),
    })
}

fn azure(unread: &mut Unread) -> Result<ProviderSettings, SettingsError> {
    // A vault's name has no dot, so a name with a dot is a full host name.
    let name = unread.name("KeyManagement__KeyVault__Name")?;
    let host = if name.contains('.') { name } else { format!("{name}.vault.azure.net") };
    let id = unread.take("ActiveDirectory__ClientId").map(|id| id.to_string());
    Ok(ProviderSettings::Azure {
        host,
        login: id.zip(unread.take("ActiveDirectory__ClientSecret")),
    })
}

fn log_level(unread: &mut Unread) -> Result<Option<&'static str>, SettingsError> {
    let nested = unread.take("Serilog__MinimumLevel__Default");
    let Some(level) = unread.take("Serilog__MinimumLevel").or(nested) else { return Ok(None) };
    Ok(Some(match level.to_lowercase().as_str() {
        "verbose" => "trace",
        "debug" => "debug",
        "information" => "info",
        "warning" => "warn",
        "error" | "fatal" => "error",
        _ => return Err(SettingsError::LogLevel),
    }))
}

fn security_warnings(provider_settings: &ProviderSettings) -> Vec<String> {
    let ProviderSettings::Aes(key) = provider_settings else { return Vec::new() };
    let published = is_published(&key.bytes).then_some(
        "KeyManagement__AES__Key is Kamus's published default key, so anyone can read its old \
         values. Change those secrets, and encrypt the new ones with a key of your own",
    );
    let unscoped = (!key.derives).then_some(
        "Kamus's old values have no scope without key derivation, so any namespace can open any \
         of them. Encrypt them again, and then remove the old key",
    );
    published.into_iter().chain(unscoped).map(String::from).collect()
}
