//! Whether a value's claims let a reader open it.

use super::DecryptError;
use crate::envelope::Claims;
use crate::types::names::{is_prefix, matches_namespace};
use crate::types::scope::Reader;

/// Returns the name or prefix that admits the reader. The operator allows only `prefixes`.
pub fn admit<'a>(
    claims: &'a Claims,
    reader: Reader<'_>,
    prefixes: &[String],
) -> Result<&'a str, DecryptError> {
    let namespace = reader.scope.namespace();
    if !claims.admits(namespace, reader.scope.account()) {
        return Err(DecryptError::WrongScope {
            value: claims.clone().into(),
            reader: reader.scope.clone(),
        });
    }
    if !claims.opens_into(reader.secret) {
        let bound_to = claims.secret().unwrap_or_default().into();
        return Err(match reader.secret {
            Some(target) => DecryptError::WrongName { bound_to, target: target.into() },
            None => DecryptError::OnlyIntoSecret(bound_to),
        });
    }
    let matching =
        || claims.namespaces.iter().filter(|pattern| matches_namespace(pattern, namespace));
    // Whoever can create a namespace with such a name could read the value.
    let is_allowed =
        |pattern: &&str| !is_prefix(pattern) || prefixes.iter().any(|allowed| allowed == pattern);
    matching()
        .find(is_allowed)
        .ok_or_else(|| DecryptError::PrefixNotAllowed(matching().next().unwrap_or_default().into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::scope::Scope;

    #[test]
    fn a_prefix_that_is_not_allowed_admits_nobody_and_stops_nobody_else() {
        let claims = Claims::new("pay,pr-*,pr-1,qa-*".parse().unwrap(), "").unwrap();
        let admitted = |namespace| {
            admit(&claims, (&Scope::of_reader(namespace, "").unwrap()).into(), &["qa-*".into()])
        };
        assert_eq!(["pay", "pr-1", "qa-1"].map(admitted), [Ok("pay"), Ok("pr-1"), Ok("qa-*")]);
        assert_eq!(admitted("pr-2"), Err(DecryptError::PrefixNotAllowed("pr-*".into())));
        assert!(matches!(admitted("shop"), Err(DecryptError::WrongScope { .. })));
    }
}
