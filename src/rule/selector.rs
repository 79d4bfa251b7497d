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

const ATTRIBUTE_PREFIX: &str = "attribute:";
const PREFIXES: [&str; 5] = ["data:", "value:", "key:", "header:", ATTRIBUTE_PREFIX];

/// The selectors without a prefix that may follow a pointer or a header: the record's parts, and the
/// attributes in the CloudEvents specification and its usual extensions.
const WELL_KNOWN: [&str; 15] = [
    "key",
    "value",
    "data",
    "timestamp",
    "id",
    "source",
    "specversion",
    "type",
    "datacontenttype",
    "dataschema",
    "subject",
    "time",
    "dataref",
    "partitionkey",
    "sequence",
];

impl Selector {
    /// The error names `setting`.
    pub fn parse(setting: &str, text: &str) -> Result<Self, String> {
        Self::parse_text(text).map_err(|problem| format!("{setting}: {text:?} is not a selector: {problem}"))
    }

    /// Whether `text` has a form that release 0.1.0 refuses or reads differently.
    pub fn needs_format_2(text: &str) -> bool {
        match Self::parse_text(text) {
            Ok(Self::Alternatives(_) | Self::Payload(Root::Key, _)) => true,
            Ok(Self::Payload(..)) => text.contains("~|"),
            Ok(Self::Attribute(_)) => text.starts_with(ATTRIBUTE_PREFIX),
            // Only that release can have stored a text that this one refuses.
            Ok(Self::Key | Self::Header(_) | Self::Timestamp) | Err(_) => false,
        }
    }

    fn parse_text(text: &str) -> Result<Self, String> {
        match &split_alternatives(text)?[..] {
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
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        match text.split_once(':') {
            Some(("data", pointer)) => payload(Root::Data, pointer),
            Some(("value", pointer)) => payload(Root::Value, pointer),
            // The empty pointer: the whole key by its meaning, where `key` is its bytes.
            Some(("key", "")) => Ok(Self::Payload(Root::Key, Pointer::default())),
            Some(("key", pointer)) => payload(Root::Key, pointer),
            Some(("header", name)) if !name.is_empty() => Ok(Self::Header(name.into())),
            Some(("attribute", name)) if is_name(name) => match Self::parse_one(name)? {
                attribute @ Self::Attribute(_) => Ok(attribute),
                _ => Err(format!("write {name} without a prefix")),
            },
            _ => match text {
                "data" => Ok(Self::Payload(Root::Data, Pointer::default())),
                "value" => Ok(Self::Payload(Root::Value, Pointer::default())),
                "key" => Ok(Self::Key),
                "timestamp" => Ok(Self::Timestamp),
                "data_base64" => Err("write data, which also reads data_base64".into()),
                name if is_name(name) => Ok(Self::Attribute(name.into())),
                _ => Err(FORMS.into()),
            },
        }
    }
}

/// Splits at each bar that is not part of a member's or a header's name, as the one in `data:/a|b` is.
fn split_alternatives(text: &str) -> Result<Vec<&str>, String> {
    let (mut alternatives, mut start) = (Vec::new(), 0);
    for (bar, _) in text.match_indices('|') {
        let (before, after) = (&text[start..bar], &text[bar + 1..]);
        if separates(before, after)? {
            alternatives.push(before);
            start = bar + 1;
        }
    }
    alternatives.push(&text[start..]);
    Ok(alternatives)
}

/// Whether a bar separates two selectors. It is refused where it could as well be part of a name, since the
/// wrong guess would find nothing in any record, and so make their contents alike.
fn separates(before: &str, after: &str) -> Result<bool, String> {
    let ends_in_name = before.contains(":/") || before.trim_start().starts_with("header:");
    if ends_in_name && before.ends_with('~') {
        return Ok(false);
    }
    let next = after.split('|').next().unwrap_or_default().trim();
    if !ends_in_name || PREFIXES.iter().any(|prefix| next.starts_with(prefix)) {
        return Ok(true);
    }
    // CloudEvents allows only these characters in an attribute's name.
    let is_attribute = next.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    if is_attribute && before.ends_with(' ') && after.starts_with(' ') {
        return Ok(true);
    }
    let has_space = before.ends_with(char::is_whitespace) || after.starts_with(char::is_whitespace);
    let as_alternative = match (has_space, WELL_KNOWN.contains(&next)) {
        (true, true) => return Ok(true),
        (false, false) => return Ok(false),
        (true, false) => {
            format!("To fall back to an extension attribute, write {ATTRIBUTE_PREFIX}NAME after the bar")
        }
        (false, true) => format!("To fall back to {next}, write spaces around the bar"),
    };
    Err(format!(
        "the bar before {next:?} could be part of a name, or start an alternative. \
         In a pointer, write a bar within a name as \"~|\". {as_alternative}"
    ))
}
