#![no_main]

use kamus::commands::import::go_template::translate;

libfuzzer_sys::fuzz_target!(|source: &str| {
    let translated = |source: &str| translate("made", source, |key| key == "a").map(|it| it.text);
    if let Ok(text) = translated(source) {
        let longer = translated(&format!("x{source}x"));
        assert_eq!(longer, Ok(format!("x{text}x")), "text around a template stays text");
    }
});
