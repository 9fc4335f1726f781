#![no_main]

use kamus::commands::check::{Options, check_source};
use kamus::document::{edit, lists, objects};
use kamus::repo::source::SourceFile;

libfuzzer_sys::fuzz_target!(|text: &str| {
    check_source(&SourceFile::of_text(text), &Options::default(), || false).ok();
    lists::append(text, "resources", &"a.yaml".into());
    lists::remove_item(text, 0, "resources", 1);
    lists::remove_entry(text, 0, &["spec", "decryption"]);
    lists::remove_document(text, 1);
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
