#![no_main]

use kamus::commands::edit::buffer::{Field, parse, render};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let fields = [
        Field { key: "a".into(), shown: Ok(text.to_owned().into()) },
        Field { key: "b".into(), shown: Err("") },
    ];
    parse(text, &fields).ok();
    let edits = parse(&render(&fields), &fields).unwrap();
    assert!(edits.set.is_empty() && edits.removed.is_empty(), "an untouched value never changes");
});
