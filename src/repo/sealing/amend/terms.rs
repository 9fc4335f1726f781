//! The claims of the values that an edit adds to a KamusSecret.

use std::path::Path;

use super::error::EditError;
use super::{Request, scope};
use crate::document::node::Node;
use crate::document::objects::target_name;
use crate::document::template::is_variable;
use crate::envelope::Claims;
use crate::repo::deployments::Destinations;
use crate::repo::rules::Policy;
use crate::repo::sealing::terms::Terms;
use crate::types::names::is_dns_label;

/// New values follow the `old` ones in their scope, and in being bound to a name. Those also stand
/// in for what a template leaves open.
pub fn terms<'a>(
    object: &'a Node,
    old: &'a [Claims],
    request: &Request<'a>,
    policy: Option<&Policy>,
) -> Result<Terms<'a>, EditError> {
    let given = request.service_account;
    let account = match object.text_at(&["serviceAccount"]).unwrap_or_default() {
        own if is_variable(own) => {
            let of_values = old.first().map(|claims| claims.account().unwrap_or_default());
            of_values.or(given).ok_or(EditError::VariableAccount)?
        }
        own => own,
    };
    let account = scope::account_of_kamus_secret(account, given)?;

    let own = object.text_at(&["metadata", "namespace"]).filter(|name| is_dns_label(name));
    let of_values = old.iter().map(|claims| claims.namespaces.clone()).collect();
    let namespaces = match scope::namespaces_of_kamus_secret(own, &of_values, request.namespaces)? {
        Some(namespaces) => namespaces,
        None => request.rules.namespaces(Some(request.file))?.ok_or(EditError::NoNamespace)?,
    };

    let bound_to = old.iter().find_map(Claims::secret);
    let stays_bound =
        bound_to.is_some() && policy.is_none_or(|policy| policy.bind_name != Some(false));
    let must_bind = policy.is_some_and(|policy| policy.bind_name == Some(true));
    let secret = (stays_bound || must_bind || request.binds_name)
        .then(|| secret_name(request.file, object, bound_to));
    Ok(Terms { namespaces, account, secret: secret.transpose()?, expires_on: request.expires_on })
}

/// The Secret's name as it is deployed. Where that is unknown, new values follow the old ones.
fn secret_name(file: &Path, object: &Node, bound_to: Option<&str>) -> Result<String, EditError> {
    let Some(written) = target_name(object).filter(|name| !is_variable(name)) else {
        return bound_to.map(String::from).ok_or(EditError::VariableName);
    };
    // No root changes `target.name`. And rendering is too slow to repeat for every edit of a file
    // that was bound to the written name.
    if object.text_at(&["target", "name"]).is_some() || bound_to == Some(written) {
        return Ok(written.into());
    }
    let deployed = Destinations::of_file(file)
        .and_then(|all| all.secret_name(file, object, written).map(String::from));
    Ok(deployed.or_else(|unknown| bound_to.map(String::from).ok_or(unknown))?)
}
