//! The files of `dry-run`: every entry takes up input, and line numbers never go back.
#![no_main]

use dedup_gate_fuzz::entries::Entries;
use dedup_gate_fuzz::entry;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let (mut entries, mut last_line, mut count) = (Entries::new(file), 1, 0);
    while let Some((line, text)) = entries.next_entry().unwrap() {
        count += 1;
        assert!(line >= last_line && count <= file.len() && !text.is_empty());
        last_line = line;
        if let Ok(Some(described)) = entry::describe(text, line) {
            assert_eq!(entry::check(text, line), Ok(()));
            assert!(described.record().headers.count() <= text.len());
        }
    }
});
