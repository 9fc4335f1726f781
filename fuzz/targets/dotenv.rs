#![no_main]

use kamus::document::dotenv::parse;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = kamus::util::text::decode(bytes) else { return };
    let values = |text: &str| {
        let parsed =
            parse(text, None).map_err(|problems| problems.errors[0].line)?.variables.into_iter();
        Ok::<Vec<_>, usize>(parsed.map(|one| (one.key, one.line, one.value)).collect())
    };
    let read = values(&text);
    if !text.contains('\r') {
        assert_eq!(read, values(&text.replace('\n', "\r\n")), "line ends don't matter");
    }
    if !text.contains(['\r', '\0', '\'']) {
        let quoted = values(&format!("K='{}'", *text)).unwrap();
        assert_eq!(quoted[0].2.expose(), text.as_bytes(), "single quotes keep any text");
    }
});
