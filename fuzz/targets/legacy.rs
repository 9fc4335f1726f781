#![no_main]

use kamus::cipher::legacy::Value;

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert_eq!(Value::parse(text), Value::parse(&format!(" {text}\n")), "outer space is ignored");
    assert!(Value::scan(text).into_iter().all(|(span, _)| text.get(span).is_some()));
});
