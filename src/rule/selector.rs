//! The syntax of selectors.

use crate::event::json::Pointer;

/// What a pointer may lead into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    Data,
    Value,
    Key,
}

impl Root {
    pub fn name(self) -> &'static str {
        match self {
            Self::Data => "data",
            Self::Value => "value",
            Self::Key => "key",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    Attribute(String),
    Payload(Root, Pointer),
    Key,
    Header(String),
    Timestamp,
    /// `A | B`: the first that finds a value. Each is given as its text.
    Alternatives(Vec<String>),
}

const FORMS: &str = "write an attribute such as subject, data, data:/pointer, value, value:/pointer, key, \
                     key:/pointer, header:NAME or timestamp, or several of them as A | B";

impl Selector {
    /// The error names `setting`.
    pub fn parse(setting: &str, text: &str) -> Result<Self, String> {
        Self::parse_text(text).map_err(|problem| format!("{setting}: {text:?} is not a selector: {problem}"))
    }

    fn parse_text(text: &str) -> Result<Self, String> {
        match &split_alternatives(text)[..] {
            [only] => Self::parse_one(only),
            several => {
                let checked =
                    several.iter().map(|text| Self::parse_one(text.trim()).map(|_| text.trim().into()));
                checked.collect::<Result<_, _>>().map(Self::Alternatives)
            }
        }
    }

    fn parse_one(text: &str) -> Result<Self, String> {
        let payload = |root: Root, pointer| {
            let example = |problem| format!("{problem}, as in {}:/order/number", root.name());
            Pointer::parse(pointer).map(|pointer| Self::Payload(root, pointer)).map_err(example)
        };
        let is_name =
            |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        match text.split_once(':') {
            Some(("data", pointer)) => payload(Root::Data, pointer),
            Some(("value", pointer)) => payload(Root::Value, pointer),
            // The empty pointer: the whole key by its meaning, where `key` is its bytes.
            Some(("key", "")) => Ok(Self::Payload(Root::Key, Pointer::default())),
            Some(("key", pointer)) => payload(Root::Key, pointer),
            Some(("header", name)) if !name.is_empty() => Ok(Self::Header(name.into())),
            _ => match text {
                "data" => Ok(Self::Payload(Root::Data, Pointer::default())),
                "value" => Ok(Self::Payload(Root::Value, Pointer::default())),
                "key" => Ok(Self::Key),
                "timestamp" => Ok(Self::Timestamp),
                "data_base64" => Err("write data, which also reads data_base64".into()),
                name if !name.is_empty() && is_name(name) => Ok(Self::Attribute(name.into())),
                _ => Err(FORMS.into()),
            },
        }
    }
}

/// Splits at each bar that is not part of a member's or a header's name, as the one in `data:/a|b` is.
fn split_alternatives(text: &str) -> Vec<&str> {
    let (mut alternatives, mut start) = (Vec::new(), 0);
    for (bar, _) in text.match_indices('|') {
        let (before, after) = (&text[start..bar], &text[bar + 1..]);
        let starts_selector =
            ["data:/", "value:/", "key:/", "header:"].iter().any(|form| after.starts_with(form));
        if !before.contains(':') || before.ends_with(' ') || after.starts_with(' ') || starts_selector {
            alternatives.push(before);
            start = bar + 1;
        }
    }
    alternatives.push(&text[start..]);
    alternatives
}
