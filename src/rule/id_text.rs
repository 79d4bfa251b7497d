//! Ids as text that commands print and take back.
//!
//! Most ids are their own text. The others are written `dedup-gate.hex:` and their bytes, which needs
//! no quoting in a shell or a URL. So is an id that itself looks like that.

use std::borrow::Cow;

const PREFIX: &str = "dedup-gate.hex:";

/// Control characters, line breaks and changes of direction.
pub fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn for_terminal(id: &[u8]) -> Cow<'_, str> {
    text_without(id, steers_terminal)
}

/// JSON escapes control characters itself, but no argument can hold a NUL.
pub fn for_json(id: &[u8]) -> Cow<'_, str> {
    text_without(id, |c| c == '\0')
}

/// For a message: in quotes and cut short, unless it has to be written in hex.
pub fn excerpt(id: &[u8]) -> String {
    match for_terminal(id) {
        Cow::Borrowed(_) => crate::event::excerpt(id),
        Cow::Owned(hex) => hex,
    }
}

/// The id that `text` stands for.
pub fn parse(text: &[u8]) -> Vec<u8> {
    from_hex(text).unwrap_or_else(|| text.to_vec())
}

fn text_without(id: &[u8], is_barred: impl Fn(char) -> bool) -> Cow<'_, str> {
    match str::from_utf8(id) {
        Ok(text) if !text.contains(is_barred) && from_hex(id).is_none() => text.into(),
        _ => id.iter().fold(PREFIX.to_owned(), |text, byte| text + &format!("{byte:02x}")).into(),
    }
}

fn from_hex(text: &[u8]) -> Option<Vec<u8>> {
    let (pairs @ [_, ..], []) = text.strip_prefix(PREFIX.as_bytes())?.as_chunks::<2>() else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    pairs.iter().map(|&[high, low]| Some((digit(high)? * 16 + digit(low)?) as u8)).collect()
}

/// Escapes what would steer a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_terminal) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if steers_terminal(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ordinary_ids_are_their_own_text() {
        for id in [
            r"a\xff\u{1b}",
            "100%ff",
            "hex:ff",
            "订单 7",
            "dedup-gate.hex:",
            "dedup-gate.hex:f",
            "dedup-gate.hex:+f",
        ] {
            assert_eq!((&*for_terminal(id.as_bytes()), parse(id.as_bytes())), (id, id.into()));
        }
        assert_eq!(for_terminal(b"\xff\0a"), "dedup-gate.hex:ff0061");
        assert_eq!([for_terminal(b"a\n"), for_json(b"a\n")], ["dedup-gate.hex:610a", "a\n"]);
    }

    proptest! {
        #[test]
        fn what_is_printed_is_taken_back(bytes in prop::collection::vec(any::<u8>(), 1..6), text in ".{1,6}") {
            let look_alike = for_terminal(&bytes).into_owned();
            for id in [&bytes, text.as_bytes(), look_alike.as_bytes()] {
                prop_assert!(!for_terminal(id).contains(steers_terminal));
                prop_assert_eq!(parse(for_terminal(id).as_bytes()), id);
                prop_assert_eq!(parse(for_json(id).as_bytes()), id);
            }
        }
    }

    #[test]
    fn only_what_steers_a_terminal_is_escaped() {
        assert_eq!(printable("Åsa \"订单\" \\ 7"), "Åsa \"订单\" \\ 7");
        assert_eq!(printable("a\x1b[2J\r\n\u{9b}\u{202e}b"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}b");
    }
}
