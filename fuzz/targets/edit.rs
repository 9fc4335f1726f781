#![no_main]

use kamus::commands::check::{Options, check_source};
use kamus::document::{edit, objects};
use kamus::repo::source::SourceFile;

libfuzzer_sys::fuzz_target!(|text: &str| {
    check_source(&SourceFile::of_text(text), &Options::default(), || false).ok();
    let objects = objects::parse(text).unwrap_or_default();
    if let Some(position) =
        objects.iter().position(|object| objects::is_kind(object, "KamusSecret"))
    {
        let set = [("a".to_owned(), "new".to_owned())].into();
        if let Ok(edited) = edit::edit(text, position, &set, &["b".to_owned()]) {
            let again = edit::edit(&edited.text, position, &set, &[]);
            assert_eq!(again.map(|again| again.text), Ok(edited.text));
        }
    }
});
