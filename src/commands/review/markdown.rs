//! A review as a comment on a pull request: the verdict, what needs a look, and then the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::change::{Change, Note, Review, Weight};
use crate::util::text::{code_span, truncate};

/// Six lists of this size fit the 65,536 characters of a comment on GitHub.
const LIST_BYTES: usize = 9_000;
const LIST_ITEMS: usize = 25;
const MAX_NAMES: usize = 5;
const NAME_BYTES: usize = 200;

/// One line of a list, with the lines below it.
struct Item<'a> {
    file: &'a str,
    text: String,
}

pub fn render(review: &Review) -> String {
    let (kept, changed): (Vec<_>, Vec<_>) =
        review.changes.iter().partition(|it| it.keeps_the_secret());
    let gaps = review.gaps.iter().map(|it| Item { file: &it.file, text: name(&it.file) });
    let recipients = match review.is_proved {
        Some(true) => "**Recipients change, as expected**",
        _ => "**Recipients change**",
    };
    // Each weight has its own list, so that many notes of one weight hide no others.
    let marks = [
        ("**Workloads would break**", Weight::Outage),
        ("**Needs a look**", Weight::Alarm),
        (recipients, Weight::Recipient),
    ];
    [
        format!("### Secrets\n\n{}\n", verdict(review)),
        marks
            .map(|(heading, weight)| section(heading, marked(&review.changes, weight), ""))
            .concat(),
        section("**Changes**", by_object(&changed), ""),
        section("**These don't build, so their workloads are not listed**", gaps.collect(), ""),
        section("<details><summary>The same secrets</summary>", by_object(&kept), "\n</details>\n"),
    ]
    .concat()
}

fn verdict(review: &Review) -> String {
    let reach = match (review.readers, review.restarts) {
        (0, _) => String::new(),
        (readers, 0) => format!(" It reaches {readers} workload(s), and restarts none."),
        (readers, restarts) => {
            format!(" It reaches {readers} workload(s), and restarts {restarts}.")
        }
    };
    let proof = match review.is_proved {
        Some(true) => " Every secret is provably the same.",
        Some(false) => " **This is not proved to be a rotation.**",
        None => "",
    };
    format!("{}.{reach}{proof}", review.summary())
}

/// Each note once, the rarest first.
fn marked(changes: &[Change], weight: Weight) -> Vec<Item<'_>> {
    let mut notes = BTreeMap::<&Note, Vec<&Change>>::new();
    for change in changes {
        let own = change.notes.iter().filter(|note| note.weight == weight);
        own.for_each(|note| notes.entry(note).or_default().push(change));
    }
    let mut notes = Vec::from_iter(notes);
    notes.sort_by_key(|(_, changes)| changes.len());
    let item = |(note, changes): (_, Vec<_>)| {
        let first: &Change = changes[0];
        let more = changes.len() - 1;
        let more = if more > 0 { format!(", and {more} more") } else { String::new() };
        Item {
            file: &first.file,
            text: format!("**!** {}\n  - {}{more}", text_of(note), headline(&[first])),
        }
    };
    notes.into_iter().map(item).collect()
}

/// One item for all keys of an object that changed in one way. What restarts the most comes first.
fn by_object<'a>(changes: &[&'a Change]) -> Vec<Item<'a>> {
    let mut groups = BTreeMap::<_, Vec<&Change>>::new();
    changes
        .iter()
        .for_each(|it| groups.entry((&it.file, &it.holder, it.change)).or_default().push(it));
    // A row about a whole file appears only in the lists of marked notes.
    groups.retain(|(_, holder, _), all| {
        holder.name.is_some() || all.iter().any(|it| it.key.is_some() || it.notes.is_empty())
    });
    let mut items = Vec::from_iter(groups.into_values().map(|all| {
        let mut whole = Change::new("".as_ref(), &all[0].holder, all[0].change, Vec::new());
        whole.read_by.extend(all.iter().flat_map(|it| it.read_by.clone()));
        whole.restarts.extend(all.iter().flat_map(|it| it.restarts.clone()));
        let remarks =
            BTreeSet::from_iter(all.iter().flat_map(|it| &it.notes).filter(|it| !it.is_marked()));
        let notes = whole.reach().chain(remarks.into_iter().take(MAX_NAMES).cloned());
        let below = String::from_iter(notes.map(|note| format!("\n  - {}", text_of(&note))));
        (whole.restarts.len(), Item { file: &all[0].file, text: headline(&all) + &below })
    }));
    items.sort_by_key(|(restarts, _)| std::cmp::Reverse(*restarts));
    items.into_iter().map(|(_, item)| item).collect()
}

/// As "changed `a`, `b` of `shop/db` in `db.yaml`". All of `changes` are of one object and kind.
fn headline(changes: &[&Change]) -> String {
    let Change { file, holder, change, .. } = changes[0];
    let keys = names(&Vec::from_iter(changes.iter().flat_map(|it| it.key.clone())));
    let object = Some(holder.label()).filter(|it| !it.is_empty()).map(|it| name(&it));
    let what = Vec::from_iter(Some(keys).filter(|it| !it.is_empty()).into_iter().chain(object))
        .join(" of ");
    let within = if what.is_empty() { "" } else { " in " };
    format!("{} {what}{within}{}", change.name(), name(file))
}

fn section(start: &str, items: Vec<Item<'_>>, end: &str) -> String {
    let (mut list, mut listed) = (String::new(), 0);
    for Item { text, .. } in items.iter().take(LIST_ITEMS) {
        if list.len() + text.len() > LIST_BYTES {
            break;
        }
        list += &format!("- {text}\n");
        listed += 1;
    }
    if let rest @ [_, ..] = &items[listed..] {
        list +=
            &format!("- and {} more, which `kamus review` lists{}\n", rest.len(), by_folder(rest));
    }
    if list.is_empty() { list } else { format!("\n{start}\n\n{list}{end}") }
}

/// As ": 3 in `a/`, 1 in `b/`", at the greatest depth that gives only a few.
fn by_folder(items: &[Item<'_>]) -> String {
    let counts = |depth| {
        let mut counts = BTreeMap::<String, usize>::new();
        for item in items {
            let folders = Path::new(item.file).parent().into_iter().flatten().take(depth);
            let path = String::from_iter(folders.map(|it| format!("{}/", it.display())));
            *counts.entry(if path.is_empty() { "./".into() } else { path }).or_default() += 1;
        }
        counts
    };
    let few = [2, 1].into_iter().map(counts).find(|it| it.len() <= MAX_NAMES);
    let parts = few.map(|few| {
        Vec::from_iter(few.iter().map(|(it, count)| format!("{count} in {}", name(it))))
    });
    parts.map(|parts| format!(": {}", parts.join(", "))).unwrap_or_default()
}

fn text_of(note: &Note) -> String {
    if note.names.is_empty() {
        note.words.clone()
    } else {
        format!("{}: {}", note.words, names(&note.names))
    }
}

fn names(all: &[String]) -> String {
    let first = Vec::from_iter(all.iter().take(MAX_NAMES).map(|it| name(it))).join(", ");
    match all.len().saturating_sub(MAX_NAMES) {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

fn name(text: &str) -> String {
    code_span(&truncate(text, NAME_BYTES))
}

#[cfg(test)]
mod tests {
    use super::super::change::Kind;
    use super::*;
    use crate::repo::source::values::Holder;

    fn comment(changes: impl IntoIterator<Item = Change>) -> String {
        render(&Review {
            changes: changes.into_iter().collect(),
            readers: 2,
            restarts: 1,
            ..Review::default()
        })
    }

    fn change(file: &str, key: &str, kind: Kind, reader: &str) -> Change {
        let holder = Holder { kind: None, namespace: Some("shop".into()), name: Some("db".into()) };
        let change = Change::new(file.as_ref(), &holder, kind, Vec::new());
        Change { key: Some(key.into()), read_by: [reader.into()].into(), ..change }
    }

    #[test]
    fn two_changes_read_as_a_short_list() {
        let mut changed = change("db.yaml", "password", Kind::Changed, "Deployment shop/web");
        changed.restarts = changed.read_by.clone();
        let mut removed = change("db.yaml", "user", Kind::Removed, "Job shop/backup");
        removed.notes.extend(Note::new(Weight::Outage, "in use by").of(&removed.read_by));
        let expected = "### Secrets

1 removed, 1 changed. It reaches 2 workload(s), and restarts 1.

**Workloads would break**

- **!** in use by: `Job shop/backup`
  - removed `user` of `shop/db` in `db.yaml`

**Changes**

- changed `password` of `shop/db` in `db.yaml`
  - restarts: `Deployment shop/web`
- removed `user` of `shop/db` in `db.yaml`
  - read by: `Job shop/backup`
";
        assert_eq!(comment([changed, removed]), expected);
    }

    #[test]
    fn thousands_fit_a_comment_and_hide_no_mark_of_another_kind() {
        for length in [1, 5000] {
            let name = |number| format!("{number}{}", "`".repeat(length));
            let changes = (0..2000).map(|number| {
                let kind = [Kind::Changed, Kind::Rewrapped][number % 2];
                let mut change = change(
                    &format!("apps/{}/{}", number % 4, name(number)),
                    &name(number),
                    kind,
                    "a",
                );
                let weight = if number == 1999 { Weight::Recipient } else { Weight::Outage };
                change
                    .notes
                    .extend(Note::new(weight, format!("note {number}")).of((0..9).map(name)));
                change
            });
            let comment = comment(changes);
            assert!(
                comment.len() < 65_536 && comment.contains("change**\n\n- **!** note 1999"),
                "{comment}"
            );
            assert!(length > 1 || comment.contains("and 975 more, which `kamus review` lists: 475 in `apps/0/`, 500 in `apps/2/`"));
        }
    }
}
