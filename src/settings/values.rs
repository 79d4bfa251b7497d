//! How the types that serde does not know are read and shown.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use secrecy::{ExposeSecret, SecretString};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::kafka::properties;

pub const NOT_A_LIST: &str = "expected one value, not a list";
const HIDDEN: &str = "<hidden>";

/// A value that is never shown. A setting `KEY` of this type can also be given as `KEY_file`.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected one value, not a list")]
pub enum SecretSetting {
    Inline(SecretString),
    FromFile { text: SecretString, file: PathBuf },
}

impl SecretSetting {
    /// The value at the start of the process.
    pub fn text(&self) -> &SecretString {
        let (Self::Inline(text) | Self::FromFile { text, .. }) = self;
        text
    }

    /// The file to read again for a renewed value.
    pub fn file(&self) -> Option<&PathBuf> {
        if let Self::FromFile { file, .. } = self { Some(file) } else { None }
    }
}

impl Serialize for SecretSetting {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(HIDDEN)
    }
}

/// Shows the librdkafka properties that hold no secret.
pub fn show_properties<S: Serializer>(
    all: &BTreeMap<String, SecretSetting>,
    to: S,
) -> Result<S::Ok, S::Error> {
    to.collect_map(all.iter().map(|(name, value)| match value {
        SecretSetting::Inline(text) if !properties::is_secret(name) => (name, text.expose_secret()),
        _ => (name, HIDDEN),
    }))
}

/// A program and its arguments, any of which may be a secret. A string is run by the shell.
#[derive(Clone, Debug)]
pub struct CommandLine(pub(super) Vec<SecretString>);

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let words = match Value::deserialize(from)? {
            Value::String(text) => as_list(&text).unwrap_or(vec!["/bin/sh".into(), "-c".into(), text]),
            list => Vec::deserialize(list).unwrap_or_default(),
        };
        if words.is_empty() {
            return Err(D::Error::custom("expected a program and its arguments"));
        }
        Ok(Self(words.into_iter().map(Into::into).collect()))
    }
}

impl Serialize for CommandLine {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(HIDDEN)
    }
}

/// Reads a list in TOML's syntax, as a variable holds it.
pub fn as_list(text: &str) -> Option<Vec<String>> {
    text.parse::<toml::Value>().ok()?.try_into().ok()
}

/// Takes a list, or names with commas between them, and keeps them with commas and no spaces.
pub fn comma_separated<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let names = match Value::deserialize(from)? {
        Value::Null => Vec::new(),
        Value::String(text) => as_list(&text).unwrap_or(vec![text]),
        list => Vec::deserialize(list).map_err(D::Error::custom)?,
    };
    let names = Vec::from_iter(names.iter().flat_map(|text| text.split(',')).map(str::trim));
    Ok((!names.is_empty()).then(|| names.join(",")))
}

pub fn expected(what: &str, text: &str) -> String {
    format!("expected {what}, not `{text}`")
}

/// A type for fields with `#[serde(with = "values")]`, whose error shows an example.
pub trait TextValue: Sized {
    const EXPECTED: &str;
    fn parse(text: &str) -> Option<Self>;
    fn show(&self) -> impl Serialize;
}

pub fn serialize<S: Serializer>(value: &impl TextValue, to: S) -> Result<S::Ok, S::Error> {
    value.show().serialize(to)
}

pub fn deserialize<'de, D: Deserializer<'de>, T: TextValue>(from: D) -> Result<T, D::Error> {
    let text = match Value::deserialize(from)? {
        Value::Array(_) => return Err(D::Error::custom(NOT_A_LIST)),
        Value::String(text) => text,
        number => number.to_string(),
    };
    T::parse(&text).ok_or_else(|| D::Error::custom(expected(T::EXPECTED, &text)))
}

impl TextValue for NonZeroUsize {
    const EXPECTED: &str = "a whole number from 1";

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    fn show(&self) -> impl Serialize {
        self
    }
}

impl TextValue for Duration {
    const EXPECTED: &str = "a duration such as 100ms, 12h or 30d";

    fn parse(text: &str) -> Option<Self> {
        humantime::parse_duration(text).ok()
    }

    fn show(&self) -> impl Serialize {
        let units_ms = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")];
        in_largest_unit(self.as_nanos(), &units_ms.map(|(ms, unit)| (ms * 1_000_000, unit)), "ns")
    }
}

impl TextValue for ByteSize {
    const EXPECTED: &str = "a size such as 256MiB or 2GiB";

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    fn show(&self) -> impl Serialize {
        in_largest_unit(self.0.into(), &[(1 << 30, "GiB"), (1 << 20, "MiB"), (1_000_000, "MB")], "B")
    }
}

/// Exact, where the libraries would round, or show 90 days as months.
fn in_largest_unit(amount: u128, units: &[(u128, &str)], smallest: &str) -> String {
    let (size, unit) =
        units.iter().copied().find(|(size, _)| amount.is_multiple_of(*size)).unwrap_or((1, smallest));
    format!("{}{unit}", amount / size)
}

impl TextValue for SocketAddr {
    const EXPECTED: &str = "an address such as 127.0.0.1:9464 or 0.0.0.0:9464";

    fn parse(text: &str) -> Option<Self> {
        text.to_socket_addrs().ok()?.min_by_key(Self::is_ipv6)
    }

    fn show(&self) -> impl Serialize {
        self.to_string()
    }
}
