//! The syntax of selectors.

use crate::event::json::Pointer;

/// The two things that a pointer may lead into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    Data,
    Value,
}

impl Root {
    pub fn name(self) -> &'static str {
        match self {
            Self::Data => "data",
            Self::Value => "value",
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
}

const FORMS: &str = "write an attribute such as subject, data, data:/pointer, value, value:/pointer, key, \
                     header:NAME or timestamp";

impl Selector {
    /// The error names `setting`.
    pub fn parse(setting: &str, text: &str) -> Result<Self, String> {
        Self::parse_text(text).map_err(|problem| format!("{setting}: {text:?} is not a selector: {problem}"))
    }

    fn parse_text(text: &str) -> Result<Self, String> {
        let payload = |root: Root, pointer| {
            let example = |problem| format!("{problem}, as in {}:/order/number", root.name());
            Pointer::parse(pointer).map(|pointer| Self::Payload(root, pointer)).map_err(example)
        };
        let is_name =
            |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        match text.split_once(':') {
            Some(("data", pointer)) => payload(Root::Data, pointer),
            Some(("value", pointer)) => payload(Root::Value, pointer),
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
