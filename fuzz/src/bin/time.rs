//! The time parsers against chrono: what it accepts is the same instant.
#![no_main]

use chrono::DateTime;
use dedup_gate_fuzz::event::time::{Zone, in_range, parse_local, parse_rfc3339, parse_unix};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let text = text.trim_ascii_end();
    let ours = parse_rfc3339(text);
    let in_oslo =
        parse_local(text).and_then(|local_ns| Zone::named("Europe/Oslo").unwrap().instant(local_ns, 0));
    for time in [ours, in_oslo, parse_unix(text, 0), parse_unix(text, 9)].into_iter().flatten() {
        assert_eq!(in_range(time), Ok(time));
    }
    // chrono also takes a leap second in any minute, and a minus sign that is not ASCII.
    if let Ok(theirs) = DateTime::parse_from_rfc3339(&String::from_utf8_lossy(text))
        && theirs.timestamp_subsec_nanos() < 1_000_000_000
        && text.is_ascii()
    {
        assert_eq!(
            ours,
            Ok(i128::from(theirs.timestamp()) * 1_000_000_000 + i128::from(theirs.timestamp_subsec_nanos()))
        );
    }
});
