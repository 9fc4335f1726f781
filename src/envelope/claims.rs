//! What a value says of who may read it, and of its age.

use std::fmt;

use super::{FormatError, wire};
use crate::types::day::Day;
use crate::types::names::is_dns_subdomain;
use crate::types::scope::{Namespaces, Scope, ScopeError};

const NAMESPACE: u8 = 1;
const ACCOUNT: u8 = 2;
const SECRET: u8 = 3;
const SEALED_ON: u8 = 4;
const EXPIRES_ON: u8 = 5;

/// Suites 1 and 2 can state only one namespace and an account.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claims {
    pub namespaces: Namespaces,
    account: Option<String>,
    secret: Option<String>,
    pub sealed_on: Option<Day>,
    pub expires_on: Option<Day>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the Secret's name is not valid: use lower-case letters, digits, '-' and '.'")]
pub struct InvalidSecretName;

impl Claims {
    /// An empty account means none.
    pub fn new(namespaces: Namespaces, account: &str) -> Result<Self, ScopeError> {
        let account = Scope::account_to_encrypt_for(account)?;
        Ok(Self { namespaces, account, secret: None, sealed_on: None, expires_on: None })
    }

    /// With `None`, the binding stays as it is.
    pub fn bound_to(self, secret: Option<&str>) -> Result<Self, InvalidSecretName> {
        match secret {
            None => Ok(self),
            Some(name) if is_dns_subdomain(name) => Ok(Self { secret: Some(name.into()), ..self }),
            Some(_) => Err(InvalidSecretName),
        }
    }

    /// Only suite 3 holds a date, so this also asks for that suite.
    pub fn dated(self) -> Self {
        Self { sealed_on: Some(Day::today()), ..self }
    }

    pub fn undated(self) -> Self {
        Self { sealed_on: None, ..self }
    }

    pub fn account(&self) -> Option<&str> {
        self.account.as_deref()
    }

    /// The name of the only Secret that the value opens into.
    pub fn secret(&self) -> Option<&str> {
        self.secret.as_deref()
    }

    /// `None` if the claims say more than suites 1 and 2 can state.
    pub fn as_scope(&self) -> Option<Scope> {
        if self.secret.is_some() || self.sealed_on.is_some() || self.expires_on.is_some() {
            return None;
        }
        Scope::new(self.namespaces.only()?, self.account().unwrap_or_default()).ok()
    }

    pub fn admits(&self, namespace: &str, account: Option<&str>) -> bool {
        self.namespaces.covers(namespace) && self.account().is_none_or(|only| Some(only) == account)
    }

    /// `secret` is `None` where the plaintext goes into no Secret.
    pub fn opens_into(&self, secret: Option<&str>) -> bool {
        self.secret().is_none_or(|only| Some(only) == secret)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let mut put = |tag, content: &[u8]| {
            out.push(tag);
            wire::put(&mut out, content);
        };
        self.namespaces.iter().for_each(|pattern| put(NAMESPACE, pattern.as_bytes()));
        self.account.iter().for_each(|account| put(ACCOUNT, account.as_bytes()));
        self.secret.iter().for_each(|name| put(SECRET, name.as_bytes()));
        self.sealed_on.iter().for_each(|day| put(SEALED_ON, &day.number().to_be_bytes()));
        self.expires_on.iter().for_each(|day| put(EXPIRES_ON, &day.number().to_be_bytes()));
        out
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        let mut reader = wire::Reader(bytes);
        let mut tagged = Vec::new();
        while let Some([tag]) = reader.array() {
            if !(NAMESPACE..=EXPIRES_ON).contains(&tag) {
                return Err(FormatError::UnsupportedClaim);
            }
            tagged.push((tag, reader.field().ok_or(FormatError::Header)?));
        }
        // Comparing with a fresh encoding refuses claims that are out of order, repeated, empty or
        // invalid.
        Self::from_tagged(&tagged)
            .filter(|claims| claims.encode() == bytes)
            .ok_or(FormatError::Header)
    }

    fn from_tagged(tagged: &[(u8, &[u8])]) -> Option<Self> {
        let all =
            |wanted| tagged.iter().filter(move |(tag, _)| *tag == wanted).map(|claim| claim.1);
        let texts = |tag| all(tag).filter_map(|content| std::str::from_utf8(content).ok());
        let day = |tag| Day::from_number(u32::from_be_bytes(all(tag).next()?.try_into().ok()?));
        let namespaces = Namespaces::new(texts(NAMESPACE)).ok()?;
        let claims = Self::new(namespaces, texts(ACCOUNT).next().unwrap_or_default()).ok()?;
        let claims = claims.bound_to(texts(SECRET).next()).ok()?;
        Some(Self { sealed_on: day(SEALED_ON), expires_on: day(EXPIRES_ON), ..claims })
    }
}

impl From<&Scope> for Claims {
    fn from(scope: &Scope) -> Self {
        Self {
            namespaces: scope.into(),
            account: scope.account().map(String::from),
            secret: None,
            sealed_on: None,
            expires_on: None,
        }
    }
}

/// The namespaces and the account, as a [`Scope`] shows them.
impl fmt::Display for Claims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.namespaces.only().is_some() { "" } else { "s" };
        write!(f, "namespace{plural} {}, ", self.namespaces)?;
        match &self.account {
            Some(account) => write!(f, "service account {account}"),
            None => f.write_str("no service account"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claims(namespaces: &str, account: &str) -> Claims {
        Claims::new(namespaces.parse().unwrap(), account).unwrap()
    }

    #[test]
    fn who_is_admitted() {
        #[rustfmt::skip]
        let rules = [
            // The value's namespaces and account, the reader's, and whether it opens.
            ("shop",      "",    "shop",      "",        true),
            ("shop",      "",    "shop",      "api",     true),
            ("shop",      "",    "shop",      "default", true),
            ("shop",      "",    "shop2",     "",        false),
            ("shop",      "api", "shop",      "api",     true),
            ("shop",      "api", "shop",      "",        false),
            ("shop",      "api", "shop",      "web",     false),
            ("shop",      "api", "jobs",      "api",     false),
            ("pay,shop",  "api", "shop",      "api",     true),
            ("pay,shop",  "",    "jobs",      "",        false),
            ("preview-*", "api", "preview-7", "api",     true),
            ("preview-*", "api", "preview",   "api",     false),
            ("preview-*", "api", "preview-7", "",        false),
        ];
        for rule @ (namespaces, account, namespace, reader, opens) in rules {
            let reader = Some(reader).filter(|reader| !reader.is_empty());
            assert_eq!(claims(namespaces, account).admits(namespace, reader), opens, "{rule:?}");
        }
    }

    #[test]
    fn a_bound_value_opens_only_into_its_secret() {
        let free = claims("shop", "");
        let bound = free.clone().bound_to(Some("db")).unwrap();
        let secrets = [Some("db"), Some("other"), None];
        assert_eq!(secrets.map(|secret| free.opens_into(secret)), [true; 3]);
        assert_eq!(secrets.map(|secret| bound.opens_into(secret)), [true, false, false]);
    }

    #[test]
    fn claims_have_one_encoding() {
        let decode = |tagged: &[(u8, &[u8])]| {
            let mut bytes = Vec::new();
            for (tag, content) in tagged {
                bytes.push(*tag);
                wire::put(&mut bytes, content);
            }
            Claims::decode(&bytes)
        };
        let (a, day): ((_, &[u8]), &[u8]) = ((NAMESPACE, b"a"), &[0, 0, 0, 1]);
        assert!(
            decode(&[a, (1, b"aa"), (1, b"b"), (2, b"x"), (3, b"y"), (4, day), (5, day)]).is_ok()
        );
        assert_eq!(decode(&[a, (6, b"x")]), Err(FormatError::UnsupportedClaim));
        let refused: [&[(u8, &[u8])]; 11] = [
            &[],
            &[a, a],
            &[(1, b"b"), a],
            &[(2, b"x"), a],
            &[a, (1, b"\xff")],
            &[a, (2, b"")],
            &[a, (2, b"default")],
            &[a, (3, b"x"), (3, b"y")],
            &[a, (3, b"X")],
            &[a, (4, &day[1..])],
            &[a, (5, &[0xff; 4])],
        ];
        for tagged in refused {
            assert_eq!(decode(tagged), Err(FormatError::Header), "{tagged:?}");
        }
    }
}
