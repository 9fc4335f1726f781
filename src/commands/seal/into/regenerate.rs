//! Which generators an edit runs. A value that exists stays, unless `--regenerate` names it.

use std::collections::BTreeSet;

use crate::commands::seal::generate::{Kind, Recipe};
use crate::util::command::{CommandError, Console};

/// The recipes whose keys are not among the file's `keys`, or are in `regenerate`.
pub fn due_recipes<'a>(
    all: &'a [Recipe],
    regenerate: &[String],
    keys: &BTreeSet<&str>,
    console: &dyn Console,
) -> Result<Vec<&'a Recipe>, CommandError> {
    if !regenerate.iter().all(|key| all.iter().any(|recipe| recipe.key == *key)) {
        return Err(CommandError::usage(
            "--regenerate KEY needs --generate KEY=KIND, which says how",
        ));
    }
    let mut due = Vec::new();
    for recipe in all {
        let key = &recipe.key;
        let parts = recipe.keys();
        match parts.iter().filter(|part| keys.contains(part.as_str())).count() {
            present if present == 0 || regenerate.contains(key) => due.push(recipe),
            present if present == parts.len() => {
                console.note(&format!("kept {key}. To replace it, pass --regenerate {key}"))
            }
            _ => {
                let parts = parts.join(" and ");
                return Err(CommandError::failed(format!(
                    "only one of {parts} exists. To replace it, pass --regenerate {key}"
                )));
            }
        }
    }

    let is_in_chain = |recipe: &&Recipe| matches!(recipe.kind, Kind::Ca { .. } | Kind::Tls { .. });
    let renewed = due.iter().copied().filter(is_in_chain).count();
    let has_authority = all.iter().any(|recipe| matches!(recipe.kind, Kind::Ca { .. }));
    if has_authority && renewed != 0 && renewed != all.iter().filter(is_in_chain).count() {
        return Err(CommandError::failed(
            "a sealed ca cannot sign, so it and its tls certificates are made together: pass \
                 --regenerate for each that exists",
        ));
    }
    let remade: Vec<_> = due.iter().flat_map(|recipe| recipe.keys()).collect();
    let other =
        keys.iter().find(|key| key.ends_with(".crt") && !remade.iter().any(|made| made == *key));
    if renewed > 0
        && let Some(other) = other
    {
        console.warn(&format!("{other} stays, and is in no chain with what is generated now"));
    }
    Ok(due)
}
