//! Who may read a value.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::types::names::{is_dns_label, is_dns_subdomain, is_prefix, matches_namespace};

/// A namespace and, optionally, one service account in it. In a value's scope the namespace may be
/// a prefix, as in `preview-*`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Scope {
    namespace: String,
    account: Option<String>,
}

/// Who asks to decrypt, and what for.
#[derive(Debug, Clone, Copy)]
pub struct Reader<'a> {
    pub scope: &'a Scope,
    /// The name of the Secret that the plaintext goes into. The decryptor's callers have none.
    pub secret: Option<&'a str>,
}

/// The names or prefixes that one value is for: 1 to [`Self::MAX`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Namespaces(BTreeSet<String>);

/// These errors don't quote the name: a secret typed into the wrong field would end up in a log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ScopeError {
    #[error(
        "the namespace is not a valid name: use 1 to 63 lower-case letters, digits and '-', \
         with a letter or digit at each end"
    )]
    Namespace,
    #[error(
        "the service account is not a valid name: use up to 253 lower-case letters, digits, \
         '-' and '.', with a letter or digit at each end"
    )]
    Account,
    #[error(
        "cannot encrypt for the service account `default`, which every pod gets unless told \
         otherwise: name another account, or none"
    )]
    DefaultAccount,
    #[error("a value can be for at most {} namespaces: use a prefix, or copyTo", Namespaces::MAX)]
    TooManyNamespaces,
}

impl Scope {
    /// A scope to encrypt for. An empty account means none.
    pub fn new(namespace: &str, account: &str) -> Result<Self, ScopeError> {
        let example = namespace.strip_suffix('*').filter(|start| !start.is_empty());
        let example = example.map(|start| format!("{start}x"));
        if !is_dns_label(example.as_deref().unwrap_or(namespace)) {
            return Err(ScopeError::Namespace);
        }
        Ok(Self { namespace: namespace.into(), account: Self::account_to_encrypt_for(account)? })
    }

    /// An empty name means none.
    pub fn account_to_encrypt_for(name: &str) -> Result<Option<String>, ScopeError> {
        if name == "default" { Err(ScopeError::DefaultAccount) } else { account_named(name) }
    }

    /// The identity of something that asks to decrypt, which may be the account `default`.
    pub fn of_reader(namespace: &str, account: &str) -> Result<Self, ScopeError> {
        if !is_dns_label(namespace) {
            return Err(ScopeError::Namespace);
        }
        Ok(Self { namespace: namespace.to_owned(), account: account_named(account)? })
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn account(&self) -> Option<&str> {
        self.account.as_deref()
    }
}

fn account_named(name: &str) -> Result<Option<String>, ScopeError> {
    match name {
        "" => Ok(None),
        _ if is_dns_subdomain(name) => Ok(Some(name.into())),
        _ => Err(ScopeError::Account),
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.account {
            Some(account) => write!(f, "namespace {}, service account {account}", self.namespace),
            None => write!(f, "namespace {}, no service account", self.namespace),
        }
    }
}

impl<'a> From<&'a Scope> for Reader<'a> {
    fn from(scope: &'a Scope) -> Self {
        Self { scope, secret: None }
    }
}

impl Namespaces {
    pub const MAX: usize = 16;

    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<Self, ScopeError> {
        let checked = patterns.into_iter().map(|pattern| Ok(Scope::new(pattern, "")?.namespace));
        let patterns: BTreeSet<_> = checked.collect::<Result<_, _>>()?;
        match patterns.len() {
            0 => Err(ScopeError::Namespace),
            1..=Self::MAX => Ok(Self(patterns)),
            _ => Err(ScopeError::TooManyNamespaces),
        }
    }

    /// In sorted order.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// The only name or prefix. `None` if there are several.
    pub fn only(&self) -> Option<&str> {
        if self.0.len() == 1 { self.iter().next() } else { None }
    }

    /// The only namespace. `None` for several, or a prefix.
    pub fn name(&self) -> Option<&str> {
        self.only().filter(|only| !is_prefix(only))
    }

    /// `namespace` may be a prefix too.
    pub fn covers(&self, namespace: &str) -> bool {
        self.iter().any(|pattern| matches_namespace(pattern, namespace))
    }

    pub fn covers_all(&self, others: &Self) -> bool {
        others.iter().all(|other| self.covers(other))
    }
}

impl From<&Scope> for Namespaces {
    fn from(scope: &Scope) -> Self {
        Self([scope.namespace.clone()].into())
    }
}

/// Parses names and prefixes with commas between them.
impl FromStr for Namespaces {
    type Err = ScopeError;

    fn from_str(list: &str) -> Result<Self, ScopeError> {
        Self::new(list.split(','))
    }
}

impl fmt::Display for Namespaces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.iter()).join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_a_scope_for_values_and_never_for_readers() {
        assert!(Scope::new("preview-*", "api").is_ok());
        assert_eq!(Scope::of_reader("preview-*", ""), Err(ScopeError::Namespace));
        for pattern in ["*", "-*", "a**", "a*b", "*a"] {
            assert_eq!(Scope::new(pattern, ""), Err(ScopeError::Namespace), "{pattern}");
        }
    }

    #[test]
    fn default_may_read_but_is_never_encrypted_for() {
        assert_eq!(Scope::new("shop", "default"), Err(ScopeError::DefaultAccount));
        assert!(Scope::of_reader("shop", "default").is_ok());
    }

    #[test]
    fn a_list_of_namespaces_is_sorted_and_bounded() {
        let parse = |list: &str| list.parse::<Namespaces>().map(|parsed| parsed.to_string());
        assert_eq!(parse("shop,pr-*,pay,shop").unwrap(), "pay,pr-*,shop");
        for list in ["", "shop,", "shop, pay", "Shop"] {
            assert_eq!(parse(list), Err(ScopeError::Namespace), "{list}");
        }
        let many = |count| Vec::from_iter((0..count).map(|n| format!("n{n}"))).join(",");
        assert!(parse(&many(16)).is_ok());
        assert_eq!(parse(&many(17)), Err(ScopeError::TooManyNamespaces));
    }
}
