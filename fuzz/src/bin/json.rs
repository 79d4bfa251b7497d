//! The JSON walk against serde_json: the same texts are valid, and rewriting one keeps its hash.
#![no_main]

use dedup_gate_fuzz::event::json::{self, Canonical, Walk, number};
use serde::de::IgnoredAny;
use serde_json::Value;

fn hash(json: &[u8], write: bool) -> Result<[u8; 32], json::Error> {
    let mut out = Canonical::default();
    Walk { json, out: &mut out, found: &mut [] }.read_all(None, write).map(|()| out.sha256())
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let ours = hash(text, true);
    assert_eq!(ours.err(), hash(text, false).err());
    if ours == Err(json::Error::TOO_DEEP) {
        return;
    }
    assert_eq!(ours.is_ok(), serde_json::from_slice::<IgnoredAny>(text).is_ok());
    let Ok(value) = serde_json::from_slice::<Value>(text) else { return };
    let rewritten = format!("{value:#}");

    // serde_json keeps only the last of a repeated name, and so writes fewer colons.
    let colons = |text: &[u8]| text.iter().filter(|&&byte| byte == b':').count();
    let hides_colons = text.windows(5).any(|escape| escape.eq_ignore_ascii_case(b"u003a"));
    if colons(text) == colons(rewritten.as_bytes()) && !hides_colons {
        assert_eq!(ours, hash(rewritten.as_bytes(), true));
    }
    if let Some(normal) = number::normal(text.trim_ascii()) {
        let float = |text: &[u8]| String::from_utf8_lossy(text).parse::<f64>();
        assert_eq!(float(&normal), float(text.trim_ascii()));
        assert_eq!(number::normal(&normal), Some(normal.clone()));
        if let Ok(plain) = str::from_utf8(&normal)
            && !plain.contains('e')
        {
            assert_eq!(number::normal(format!("{plain}e0").as_bytes()), Some(normal.clone()));
        }
    }
});
