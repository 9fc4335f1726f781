#![no_main]

use kamus::cluster::list_splitter::ListSplitter;

libfuzzer_sys::fuzz_target!(|list: &[u8]| {
    let split = |chunk_length: usize| {
        let (mut splitter, mut items) = (ListSplitter::default(), Vec::new());
        list.chunks(chunk_length)
            .for_each(|it| splitter.feed(it, |item| items.push(item.to_vec())));
        (items, splitter.outline().to_vec())
    };
    let whole = split(usize::MAX);
    for chunk_length in [1, 2, 7] {
        assert_eq!(split(chunk_length), whole, "the cuts between chunks don't matter");
    }
});
