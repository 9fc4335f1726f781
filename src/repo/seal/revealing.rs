//! Labels and annotations that would put a Secret's values into Git unencrypted.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use zeroize::Zeroizing;

use crate::resource::Strings;
use crate::secret::Plaintext;

/// Shorter values, such as `true`, turn up by chance.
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
    let is_revealing = |name: &String, text: &mut String| {
        let namesake = name.rsplit('/').next().and_then(|key| values.get(key));
        TELLING_WORDS.iter().any(|word| name.to_lowercase().contains(word))
            || traces.iter().any(|trace| text.contains(trace.as_str()))
            || namesake.is_some_and(|value| value.expose().trim_ascii() == text.as_bytes())
    };
    let mut notes = Vec::new();
    for (kind, strings) in [("label", labels), ("annotation", annotations)] {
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
