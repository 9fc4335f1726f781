#![no_main]

use kamus::envelope::PublicKeys;
use kamus::envelope::public_key::scan;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let found = scan(text).into_iter().map(|(_, key)| key);
    for key in found.chain(text.parse::<PublicKeys>().into_iter().flatten()) {
        assert_eq!(key.to_string().parse(), Ok(key));
    }
});
