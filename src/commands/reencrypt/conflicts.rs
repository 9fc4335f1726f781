//! A rotation changes every line, so it conflicts with any other change. Spelled alike on all sides, the
//! values that hold one secret leave Git only the real changes to merge.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::envelope::scan::{refold, scan};
use crate::envelope::{Envelope, PREFIX};
use crate::files::git;
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::source::SourceFile;
use crate::util::text::decode;

const MARKERS: [&str; 4] = ["<<<<<<< ", "||||||| ", "=======", ">>>>>>> "];
/// A line that no manifest has.
const SPACER: &str = "\u{1f}\n";

/// The file as it is once merged. `None` if it has no conflict, or no value.
pub fn settle(source: &SourceFile, resolves: bool) -> Result<Option<SourceFile>, Finding> {
    let SourceFile { input, text, encoding, .. } = source;
    let has_conflict =
        text.contains(PREFIX) && text.lines().any(|line| line.starts_with(MARKERS[0]));
    let Some(file) = input.path().filter(|_| resolves && has_conflict) else { return Ok(None) };
    let by_hand = |problem: &str| {
        Rule::Conflict.finding(problem).help("Settle it by hand, and run this again")
    };
    let sides =
        sides(file).ok_or_else(|| by_hand("Git doesn't have three sides of its conflict"))?;
    let known = HashSet::<_>::from_iter(sides.iter().flat_map(|side| side.lines()));
    if !text
        .lines()
        .all(|line| known.contains(line) || MARKERS.iter().any(|it| line.starts_with(it)))
    {
        return Err(by_hand("it was edited after the conflict, and that edit would be lost"));
    }
    let sides = spelled_alike(&sides).map(|side| spaced(&side));
    let merged = git::merge(&sides).map_err(|error| Rule::Conflict.finding(error))?;
    let merged = merged.ok_or_else(|| by_hand("both sides change the same value or line"))?;
    let mut merged = merged.replace(SPACER, "");
    // Git keeps the sides without the line endings that it checks out.
    if text.contains("\r\n") && !merged.contains('\r') {
        merged = merged.replace('\n', "\r\n");
    }
    Ok(Some(SourceFile::new(input.clone(), (merged.into(), *encoding), true)))
}

/// Git refuses to merge changes to neighbouring lines, so the lines of each value are set apart.
fn spaced(side: &str) -> String {
    let spans = Vec::from_iter(scan(side).into_iter().map(|found| found.span));
    let (mut text, mut start) = (String::new(), 0);
    for line in side.split_inclusive('\n') {
        let range = start..start + line.len();
        if spans.iter().any(|span| range.contains(&span.start)) {
            text.push_str(SPACER);
        }
        text.push_str(line);
        if spans.iter().any(|span| range.contains(&span.end)) {
            text.push_str(SPACER);
        }
        start = range.end;
    }
    text
}

/// The base, ours and theirs.
fn sides(file: &Path) -> Option<[String; 3]> {
    let side = |stage| Some(decode(&git::stored(file, stage)?).ok()?.to_string());
    Some([side(":1")?, side(":2")?, side(":3")?])
}

/// Each secret gets the spelling of the side that has rewrapped it.
fn spelled_alike(sides: &[String; 3]) -> [String; 3] {
    let values =
        |text| scan(text).into_iter().filter_map(|found| Some((found.span, found.value.ok()?)));
    let mut newest = HashMap::<_, Envelope>::new();
    let in_base = Vec::from_iter(values(&sides[0]).map(|(_, value)| value));
    for (_, value) in sides.iter().flat_map(|side| values(side)) {
        let Some(fingerprint) = value.fingerprint() else { continue };
        let known = newest.entry(fingerprint).or_insert_with(|| value.clone());
        if in_base.contains(known) && known.has_secret_of(&value) {
            *known = value;
        }
    }
    sides.each_ref().map(|side| {
        let mut text = side.clone();
        for (span, value) in Vec::from_iter(values(side)).into_iter().rev() {
            let same = value
                .fingerprint()
                .and_then(|it| newest.get(&it))
                .filter(|it| it.has_secret_of(&value));
            same.into_iter().for_each(|same| {
                text.replace_range(span.clone(), &refold(&side[span.clone()], same))
            });
        }
        text
    })
}
