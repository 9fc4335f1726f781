//! Which scope new values are sealed for. `own` is what a manifest says, and `given` is the flag.
//! Where a function returns no namespace, `.kamus.yaml` decides.

use std::collections::BTreeSet;

use super::error::EditError;
use crate::types::scope::Namespaces;

/// What is `given` widens the scope, if it covers the Secret's namespace. Otherwise `own` wins.
pub fn namespaces_of_secret(own: Option<&str>, given: Option<&Namespaces>) -> Option<Namespaces> {
    match own {
        Some(own) if given.is_none_or(|given| !given.covers(own)) => Namespaces::new([own]).ok(),
        _ => given.cloned(),
    }
}

/// For a KamusSecret that exists. New values follow the old ones, if those all have one scope.
pub fn namespaces_of_kamus_secret(
    own: Option<&str>,
    of_values: &BTreeSet<Namespaces>,
    given: Option<&Namespaces>,
) -> Result<Option<Namespaces>, EditError> {
    let covers_own = |namespaces: &Namespaces| own.is_none_or(|own| namespaces.covers(own));
    let shared = of_values.first().filter(|only| of_values.len() == 1 && covers_own(only));
    let current = shared.cloned().or_else(|| Namespaces::new(own).ok());
    let Some(given) = given else { return Ok(current) };
    match current {
        Some(current) if !current.covers_all(given) && !given.covers_all(&current) => {
            Err(EditError::OtherScope { current, given: given.clone() })
        }
        _ if !covers_own(given) => Err(EditError::OtherNamespace(given.clone())),
        Some(current) if current.covers_all(given) => Ok(Some(current)),
        _ => Ok(Some(given.clone())),
    }
}

/// Returns the account to seal for, or "" for none.
pub fn account_of_kamus_secret<'a>(
    own: &'a str,
    given: Option<&str>,
) -> Result<&'a str, EditError> {
    if given.is_some_and(|given| given != own) {
        return Err(EditError::OtherAccount);
    }
    // A KamusSecret for `default` opens values that name no account.
    Ok(if own == "default" { "" } else { own })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An empty name is none.
    fn some(name: &str) -> Option<&str> {
        (!name.is_empty()).then_some(name)
    }

    fn list(names: &str) -> Option<Namespaces> {
        names.parse().ok()
    }

    #[test]
    fn which_namespace_a_secret_is_sealed_for() {
        for (own, given, expected) in [
            ("", "", ""),
            ("shop", "", "shop"),
            ("", "jobs", "jobs"),
            ("shop", "jobs", "shop"),
            ("pr-1", "pr-*", "pr-*"),
            ("shop", "pay,shop", "pay,shop"),
            ("jobs", "pay,shop", "jobs"),
        ] {
            assert_eq!(
                namespaces_of_secret(some(own), list(given).as_ref()),
                list(expected),
                "{own} {given}"
            );
        }
    }

    #[test]
    fn which_namespace_an_edit_seals_for() {
        #[rustfmt::skip]
        let rules = [
            // The manifest's namespace, its values' namespaces, -n, and the result.
            ("",     "",          "",     Ok("")),
            ("shop", "",          "",     Ok("shop")),
            ("",     "shop",      "",     Ok("shop")),
            ("",     "shop jobs", "",     Ok("")),
            ("shop", "jobs",      "",     Ok("shop")),
            ("pr-1", "pr-*",      "",     Ok("pr-*")),
            ("",     "pr-*",      "pr-1", Ok("pr-*")),
            ("pr-1", "pr-1",      "pr-*", Ok("pr-*")),
            ("",     "pay,shop",  "",     Ok("pay,shop")),
            ("",     "pay,shop",  "pay",  Ok("pay,shop")),
            ("",     "shop",      "jobs", Err("it is for the namespace shop, not for jobs. Leave -n out")),
            ("pr-1", "pr-*",      "pr-2", Err("it is not in the namespace pr-2. Leave -n out")),
        ];
        for (own, of_values, given, expected) in rules {
            let found = namespaces_of_kamus_secret(
                some(own),
                &of_values.split_whitespace().filter_map(list).collect(),
                list(given).as_ref(),
            );
            assert_eq!(
                found.map_err(|error| error.to_string()),
                expected.map(list).map_err(String::from),
                "{own} {of_values} {given}"
            );
        }
    }

    #[test]
    fn an_edit_keeps_the_account() {
        assert_eq!(account_of_kamus_secret("api", None).ok(), Some("api"));
        assert_eq!(account_of_kamus_secret("default", Some("default")).ok(), Some(""));
        assert!(account_of_kamus_secret("", Some("api")).is_err());
    }
}
