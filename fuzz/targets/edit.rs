#![no_main]

use kamus::repo::check::rules::{Checked, Options};
use kamus::document::{edit, objects};

libfuzzer_sys::fuzz_target!(|text: &str| {
    Checked::of_manifests(text, &Options::default()).ok();
    let objects = objects::objects(text).unwrap_or_default();
    if let Some(position) =
        objects.iter().position(|object| objects::is_kind(object, "KamusSecret"))
    {
        let set = [("a".to_owned(), "new".to_owned())].into();
        if let Ok(edited) = edit::edit(text, position, &set, &["b".to_owned()]) {
            assert_eq!(edit::edit(&edited, position, &set, &[]).as_ref(), Ok(&edited));
        }
    }
});
