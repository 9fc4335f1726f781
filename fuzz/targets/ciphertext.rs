#![no_main]

use kamus::envelope::Envelope;
use kamus::envelope::scan::{refold, scan};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(value) = text.parse::<Envelope>() {
        let compact: String = text.split_ascii_whitespace().collect();
        assert_eq!(value.to_string(), compact, "a value has one spelling");
    }
    for found in scan(text) {
        let old = &text[found.span];
        if let Ok(value) = found.value {
            let refolded = refold(old, &value);
            assert_eq!(refolded, old);
            assert_eq!(scan(&refolded).remove(0).value, Ok(value));
        }
    }
});
