//! Whether one text is another with only the recipients of its values changed.

use crate::envelope::scan::{ScannedValue, refold, scan};

/// The values of `old`, if `new` only rewraps them. `after` has the values of `new`, in order. Line
/// endings don't count, since Git converts them.
pub fn values_before(old: &str, new: &str, after: &[ScannedValue]) -> Option<Vec<ScannedValue>> {
    let is_same = |a: &str, b: &str| a == b || a.replace("\r\n", "\n") == b.replace("\r\n", "\n");
    let before = scan(old);
    if before.len() != after.len() || after.is_empty() {
        return None;
    }
    let (mut old_end, mut new_end) = (0, 0);
    for (was, is) in before.iter().zip(after) {
        let (old_value, new_value) = (was.value.as_ref().ok()?, is.value.as_ref().ok()?);
        let (old_text, new_text) = (&old[was.span.clone()], &new[is.span.clone()]);
        // A fold in a new place could change what the file means.
        let has_folds =
            [old_text, new_text].iter().any(|it| it.bytes().any(|b| b <= b' ' || b == b'\\'));
        let is_rewrapped = old_value.has_secret_of(new_value)
            && (!has_folds || is_same(&refold(old_text, new_value), new_text))
            && is_same(old.get(old_end..was.span.start)?, new.get(new_end..is.span.start)?);
        if !is_rewrapped {
            return None;
        }
        (old_end, new_end) = (was.span.end, is.span.end);
    }
    is_same(&old[old_end..], &new[new_end..]).then_some(before)
}

pub fn is_rewrap(old: &str, new: &str) -> bool {
    values_before(old, new, &scan(new)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::repo::fixtures::sealed;

    #[test]
    fn only_line_endings_may_differ_around_the_same_secrets() {
        let [a, b] = [(); 2].map(|()| sealed("shop", None));
        let folded = |at| format!("{}\n  {}", &a[..at], &a[at..]);
        let old = format!("a: {}\nb: {b}\n", folded(50));
        assert!(is_rewrap(&old, &old.replace('\n', "\r\n")));
        for new in [
            old.replace(&b, &a),
            old.replace(&folded(50), &folded(60)),
            old.replace("\n  ", "\n"),
            old.replace("b: ", "c: "),
            old.trim_end().into(),
        ] {
            assert!(!is_rewrap(&old, &new), "{new}");
        }
        assert!(!is_rewrap("no value\n", "no value\r\n"));
    }
}
