//! Values that nobody has to see: `--generate KEY=KIND`.

mod keys;
mod tls;

use std::ops::RangeInclusive;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use zeroize::Zeroizing;

use self::tls::Authority;
use crate::types::names::is_data_key;
use crate::types::secret::{NoRandomness, Plaintext, random, random_bytes};

const PASSWORD_LENGTH: usize = 32;
const BCRYPT_COST: u32 = 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Recipe {
    pub key: String,
    pub kind: Kind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    Password { length: usize },
    Hex { bytes: usize },
    Base64 { bytes: usize },
    Rsa { bits: usize },
    Ed25519,
    Ssh,
    Ca { name: String },
    Tls { hosts: Vec<String> },
    Htpasswd { user: String },
}

#[derive(Debug, thiserror::Error)]
pub enum GenerateError {
    #[error(transparent)]
    Random(#[from] NoRandomness),
    #[error("cannot generate a key or certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot generate an SSH key: {0}")]
    Ssh(#[from] ssh_key::Error),
    #[error("cannot hash the password: {0}")]
    Hash(#[from] bcrypt::BcryptError),
    #[error("one command can generate only one ca, because it signs every tls certificate")]
    TwoAuthorities,
}

#[derive(Default)]
pub struct Generated {
    pub values: Vec<(String, Plaintext)>,
    /// The public halves, which the user needs and could not read back.
    pub public: Vec<(String, String)>,
}

impl Recipe {
    /// The keys that it fills.
    pub fn keys(&self) -> Vec<String> {
        let endings: &[&str] = match self.kind {
            Kind::Password { .. } | Kind::Hex { .. } | Kind::Base64 { .. } => &[""],
            Kind::Rsa { .. } | Kind::Ed25519 | Kind::Ssh => &["", ".pub"],
            Kind::Ca { .. } | Kind::Tls { .. } => &[".key", ".crt"],
            Kind::Htpasswd { .. } => &["", ".password"],
        };
        endings.iter().map(|ending| format!("{}{ending}", self.key)).collect()
    }
}

/// A `ca` among the recipes signs each `tls`, which is otherwise self-signed and valid for `days`.
pub fn generate(recipes: &[&Recipe], days: u16) -> Result<Generated, GenerateError> {
    let mut authorities = recipes.iter().filter_map(|recipe| match &recipe.kind {
        Kind::Ca { name } => Some(Authority::new(name, days)),
        _ => None,
    });
    let authority = authorities.next().transpose()?;
    if authorities.next().is_some() {
        return Err(GenerateError::TwoAuthorities);
    }

    let mut generated = Generated::default();
    for recipe in recipes {
        let parts: Vec<Zeroizing<String>> = match &recipe.kind {
            Kind::Password { length } => vec![password(*length)?],
            Kind::Hex { bytes } => vec![hex::encode(&random_bytes(*bytes)?).into()],
            Kind::Base64 { bytes } => vec![STANDARD.encode(random_bytes(*bytes)?).into()],
            Kind::Rsa { bits } => keys::rsa(*bits)?.into(),
            Kind::Ed25519 => keys::ed25519()?.into(),
            Kind::Ssh => keys::ssh()?.into(),
            Kind::Ca { .. } => authority.iter().flat_map(Authority::pair).collect(),
            Kind::Tls { hosts } => tls::certificate(hosts, days, authority.as_ref())?.into(),
            Kind::Htpasswd { user } => htpasswd(user)?.into(),
        };
        for (key, part) in recipe.keys().into_iter().zip(parts) {
            if key != recipe.key && key.ends_with(".pub") {
                generated.public.push((key.clone(), part.to_string()));
            }
            generated.values.push((key, Plaintext::new(part.as_bytes())));
        }
    }
    Ok(generated)
}

/// Letters and digits, which need no escape in a URL, a shell or a config file.
fn password(length: usize) -> Result<Zeroizing<String>, NoRandomness> {
    let mut password = Zeroizing::new(String::with_capacity(length));
    while password.len() < length {
        // Rejection sampling, unlike a remainder, keeps each character equally likely.
        let drawn = Zeroizing::new(random::<256>()?);
        let usable =
            drawn.iter().filter(|byte| byte.is_ascii_alphanumeric()).take(length - password.len());
        password.extend(usable.copied().map(char::from));
    }
    Ok(password)
}

fn htpasswd(user: &str) -> Result<[Zeroizing<String>; 2], GenerateError> {
    let password = password(PASSWORD_LENGTH)?;
    let hash = bcrypt::hash_with_salt(password.as_bytes(), BCRYPT_COST, random()?)?;
    Ok([format!("{user}:{}\n", hash.format_for_version(bcrypt::Version::TwoY)).into(), password])
}

/// The errors quote nothing: the usual mistake is to pass a value here.
impl FromStr for Recipe {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const KINDS: &str = "use KEY=KIND, where KIND is password[:LENGTH], hex[:BYTES], base64[:BYTES], \
                             rsa[:BITS], ed25519, ssh, ca[:NAME], tls:HOST[,HOST…] or htpasswd:USER";
        let (key, kind) = text.split_once('=').ok_or(KINDS)?;
        let (kind, detail) =
            kind.split_once(':').map_or((kind, None), |(kind, detail)| (kind, Some(detail)));
        let size = |usual: usize, range: RangeInclusive<usize>| {
            let size = detail.map_or(Some(usual), |detail| detail.parse().ok());
            let advice =
                || format!("the size of {kind} must be from {} to {}", range.start(), range.end());
            size.filter(|size| range.contains(size)).ok_or_else(advice)
        };
        let is_name =
            |name: &str| (1..=64).contains(&name.len()) && !name.contains(char::is_control);
        let kind = match (kind, detail) {
            ("password", _) => Kind::Password { length: size(PASSWORD_LENGTH, 8..=4096)? },
            ("hex", _) => Kind::Hex { bytes: size(32, 4..=4096)? },
            ("base64", _) => Kind::Base64 { bytes: size(32, 4..=4096)? },
            ("rsa", None | Some("2048" | "3072" | "4096")) => {
                Kind::Rsa { bits: size(3072, 2048..=4096)? }
            }
            ("rsa", _) => return Err("an RSA key has 2048, 3072 or 4096 bits".into()),
            ("ed25519", None) => Kind::Ed25519,
            ("ssh", None) => Kind::Ssh,
            ("ca", name) if name.is_none_or(is_name) => {
                Kind::Ca { name: name.unwrap_or("kamus-rs CA").into() }
            }
            ("tls", Some(hosts)) if hosts.split(',').all(tls::is_host) => {
                Kind::Tls { hosts: hosts.split(',').map(String::from).collect() }
            }
            ("tls", _) => return Err(
                "tls takes DNS names in lower case, or IP addresses, as in tls:a.example,10.0.0.1"
                    .into(),
            ),
            ("htpasswd", Some(user)) if is_name(user) && !user.contains(':') => {
                Kind::Htpasswd { user: user.into() }
            }
            _ => return Err(KINDS.into()),
        };
        let recipe = Self { key: key.into(), kind };
        if !is_data_key(key) || !recipe.keys().iter().all(|key| is_data_key(key)) {
            return Err("the key is not valid. Use letters, digits, '-', '_' and '.'".into());
        }
        Ok(recipe)
    }
}
