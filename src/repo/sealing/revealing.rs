//! Labels and annotations that would put a Secret's values into Git unencrypted.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use zeroize::Zeroizing;

use crate::resource::Strings;
use crate::types::secret::Plaintext;

/// Shorter values turn up inside other text by chance.
const MIN_TRACEABLE_BYTES: usize = 6;
/// In the names under which tools keep a copy or a hash of the data.
const TELLING_WORDS: [&str; 4] = ["applied", "original", "hash", "checksum"];

/// Returns a note for each that it drops.
pub fn drop_revealing(
    values: &BTreeMap<String, Plaintext>,
    labels: &mut Strings,
    annotations: &mut Strings,
) -> Vec<String> {
    let traces: Vec<Zeroizing<String>> = values
        .values()
        .map(Plaintext::expose)
        .filter(|value| value.trim_ascii().len() >= MIN_TRACEABLE_BYTES)
        .flat_map(|value| {
            [String::from_utf8_lossy(value.trim_ascii()).into(), STANDARD_NO_PAD.encode(value)]
        })
        .map(Zeroizing::new)
        .collect();
    let has_trace = |text: &str| {
        // These equal a value by chance too.
        let is_common = text.len() < 3 || ["true", "false"].contains(&text);
        let is_it = |value: &Plaintext| value.expose().trim_ascii() == text.as_bytes();
        traces.iter().any(|trace| text.contains(trace.as_str()))
            || (!is_common && values.values().any(is_it))
    };
    let is_revealing = |name: &String, text: &mut String| {
        let namesake = name.rsplit('/').next().and_then(|key| values.get(key));
        TELLING_WORDS.iter().any(|word| name.to_lowercase().contains(word))
            || has_trace(text)
            || namesake.is_some_and(|value| value.expose().trim_ascii() == text.as_bytes())
    };
    let mut notes = Vec::new();
    for (kind, strings) in [("label", labels), ("annotation", annotations)] {
        let named = strings.extract_if(.., |name, _| name.split('/').any(has_trace));
        notes.extend(named.map(|_| format!("left out one {kind} whose name holds its data")));
        notes.extend(
            strings
                .extract_if(.., is_revealing)
                .map(|(name, _)| format!("left out the {kind} {name:?}, which may hold its data")),
        );
    }
    notes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_reveals_a_value() {
        let values = [("password", "hunter2\n"), ("pin", "1234"), ("insecure", "true")];
        let values = values.map(|(key, value)| (key.into(), Plaintext::new(value))).into();
        for (name, text, is_dropped) in [
            ("a", "x-hunter2", true),
            ("a", "aHVudGVyMgo=", true),
            ("example.com/pin", "1234", true),
            ("code", "1234", true),
            ("example.com/hunter2", "a", true),
            ("data-hash", "0", true),
            ("enabled", "true", false),
            ("password", "rotated", false),
        ] {
            let [mut labels, mut annotations] =
                [(); 2].map(|()| [(name.into(), text.into())].into());
            drop_revealing(&values, &mut labels, &mut annotations);
            assert_eq!(
                [labels.is_empty(), annotations.is_empty()],
                [is_dropped; 2],
                "{name}: {text}"
            );
        }
    }
}
