//! A review as a comment on a pull request.

use std::collections::BTreeMap;

use super::change::{Change, Note, summary};
use crate::util::text::code_span;

/// For each list. Hosts limit the length of a comment.
const MAX_ITEMS: usize = 100;

pub fn render(changes: &[Change]) -> String {
    let mut alarms = BTreeMap::<&Note, Vec<&Change>>::new();
    for change in changes {
        let alarming = change.notes.iter().filter(|note| note.is_alarming);
        alarming.for_each(|note| alarms.entry(note).or_default().push(change));
    }
    let alarms = alarms.iter().map(|(note, changes)| {
        let others = changes.len() - 1;
        let others = if others > 0 { format!(" and {others} more") } else { String::new() };
        format!("{}; in {}{others}", note.render(code_span), place(changes[0]))
    });
    let (kept, changed): (Vec<_>, Vec<_>) = changes.iter().partition(|it| it.keeps_the_secret());
    let verdict = if changed.is_empty() { " Every secret is provably the same." } else { "" };

    let mut text = format!("### Secrets\n\n{}.{verdict}\n", summary(changes));
    text += &section("**Where plaintext may go**", alarms, "");
    text += &section("**Changes**", changed.into_iter().map(item), "");
    text += &section(
        "<details><summary>The same secrets</summary>",
        kept.into_iter().map(item),
        "\n</details>\n",
    );
    text
}

fn section(start: &str, items: impl ExactSizeIterator<Item = String>, end: &str) -> String {
    let count = items.len();
    let rest =
        (count > MAX_ITEMS).then(|| format!("and {} more; run `kamus review`", count - MAX_ITEMS));
    let list: String =
        items.take(MAX_ITEMS).chain(rest).map(|item| format!("- {item}\n")).collect();
    if count == 0 { String::new() } else { format!("\n{start}\n\n{list}{end}") }
}

fn item(change: &Change) -> String {
    let notes = change.notes.iter().map(|note| format!("; {}", note.render(code_span)));
    format!("{} {}{}", change.change.name(), place(change), String::from_iter(notes))
}

fn place(change: &Change) -> String {
    let parts = [&change.file, &change.holder.label(), change.key.as_deref().unwrap_or_default()];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty()).map(code_span)).join(" ")
}
