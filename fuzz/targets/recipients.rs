#![no_main]

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kamus::envelope::{Envelope, PREFIX};
use kamus::types::secret::SecretKey;

// The input is what follows the preamble of suite 3, so that no run is spent on base64 or the length.
libfuzzer_sys::fuzz_target!(|rest: &[u8]| {
    let bytes = [&[3, 0][..], &(6 + rest.len() as u32).to_be_bytes(), rest].concat();
    let text = format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes));
    let Ok(Envelope::Multi(value)) = text.parse() else { return };
    assert_eq!(Envelope::Multi(value.clone()).to_string(), text, "a value has one spelling");
    assert!((1..=16).contains(&value.recipients().len()));
    let stranger = SecretKey::from_slice(&[7; 32]).unwrap();
    for recipient in value.recipients() {
        assert!(value.content_key(recipient, &stranger).is_err());
    }
});
