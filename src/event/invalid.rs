//! Why a record cannot be decided.

use super::json::{self, MAX_DEPTH};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid {
    /// One of a few fixed words, such as `missing-subject`, to group by.
    pub code: &'static str,
    /// Short, and free of control characters, whatever the record holds.
    pub message: String,
}

impl Invalid {
    const WAITING: &str = "waiting-for-schema";

    #[cold]
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// Not a fault of the record: its schema is not known yet, so it must be read again later.
    #[cold]
    pub fn waiting(reason: String) -> Self {
        Self::new(Self::WAITING, reason)
    }

    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.code == Self::WAITING
    }

    #[cold]
    pub(super) fn too_deep() -> Self {
        Self::new("too-deep", format!("JSON is nested deeper than the limit of {MAX_DEPTH} levels"))
    }

    /// `what` names the text that should have been a JSON object.
    #[cold]
    pub fn broken_json(what: &str, json: &[u8], error: json::Error) -> Self {
        let problem = match json.get(error.position()..) {
            _ if error == json::Error::TOO_DEEP => return Self::too_deep(),
            None | Some([]) => "it ends too early".into(),
            Some(rest) => format!("unexpected {} at byte {}", excerpt(rest), error.position()),
        };
        Self::new("invalid-json", format!("{what} is not a valid JSON object: {problem}"))
    }
}

/// The start of a record's text in quotes, safe to print.
pub fn excerpt(bytes: &[u8]) -> String {
    const MAX_BYTES: usize = 48;
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_BYTES)]);
    format!("{start:?}{}", if bytes.len() > MAX_BYTES { "..." } else { "" })
}
