//! What a selector finds.

use std::borrow::Cow;

use super::json::{number, string};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field<'a> {
    Text(&'a [u8]),
    /// One valid JSON value, without white space around it.
    Json(&'a [u8]),
}

impl<'a> Field<'a> {
    /// A string's text, a number's one spelling, `true` or `false`. `None` for any other JSON.
    #[inline]
    pub fn text(self) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::Text(text) | Self::Json(text @ (b"true" | b"false")) => Some(Cow::Borrowed(text)),
            Self::Json(json) => string::unquote(json).or_else(|| number::normal(json)),
        }
    }

    pub fn is_null(self) -> bool {
        matches!(self, Self::Json(b"null"))
    }

    pub fn is_empty(self) -> bool {
        matches!(self, Self::Text(b"") | Self::Json(b"\"\""))
    }

    /// As it stands in the record.
    pub fn bytes(self) -> &'a [u8] {
        let (Self::Text(bytes) | Self::Json(bytes)) = self;
        bytes
    }
}
