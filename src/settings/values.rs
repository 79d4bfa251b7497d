//! The types that settings have: how each is read from text, and shown.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use secrecy::SecretString;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use serde_json::{Value, json};

use super::given::Raw;
use super::{CommandLine, LogFormat, LogLevel, Start};
use crate::gate::KeepIgnored;
use crate::rule::{Mode, OnInvalid, Placement, SameTime, TimeFormat, Tombstones};

pub const HIDDEN: &str = "<hidden>";

pub trait Setting: Sized {
    fn parse(text: &str) -> Result<Self, String>;

    fn show(&self) -> Value;

    fn read(raw: &Raw) -> Result<Self, String> {
        Self::parse(raw.text()?)
    }
}

fn expected(what: &str, text: &str) -> String {
    format!("expected {what}, not `{text}`")
}

impl Setting for String {
    fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() { Err("it is empty".into()) } else { Ok(text.into()) }
    }

    fn show(&self) -> Value {
        json!(self)
    }
}

impl Setting for PathBuf {
    fn parse(text: &str) -> Result<Self, String> {
        String::parse(text).map(Self::from)
    }

    fn show(&self) -> Value {
        json!(self.to_string_lossy())
    }
}

impl Setting for SecretString {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }

    fn show(&self) -> Value {
        json!(HIDDEN)
    }
}

/// An empty value takes back what an earlier layer set.
impl<T: Setting> Setting for Option<T> {
    fn parse(text: &str) -> Result<Self, String> {
        (!text.is_empty()).then(|| T::parse(text)).transpose()
    }

    fn show(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::show)
    }

    fn read(raw: &Raw) -> Result<Self, String> {
        raw.text().map_or_else(|_| T::read(raw).map(Some), Self::parse)
    }
}

fn as_list(text: &str) -> Option<Vec<String>> {
    text.parse::<toml::Value>().ok()?.try_into().ok()
}

/// A list is run as it is, and a string by the shell.
impl Setting for CommandLine {
    fn parse(text: &str) -> Result<Self, String> {
        let by_shell = || ["/bin/sh", "-c", text].map(String::from).into();
        Self::read(&Raw::List(as_list(text).unwrap_or_else(by_shell)))
    }

    fn show(&self) -> Value {
        json!(HIDDEN)
    }

    fn read(raw: &Raw) -> Result<Self, String> {
        match raw {
            Raw::Text(text) => Self::parse(text),
            Raw::List(words) if words.is_empty() => Err("expected a program and its arguments".into()),
            Raw::List(words) => Ok(Self(words.iter().map(|word| word.as_str().into()).collect())),
        }
    }
}

impl Setting for Vec<String> {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(as_list(text).unwrap_or_else(|| if text.is_empty() { Vec::new() } else { vec![text.into()] }))
    }

    fn show(&self) -> Value {
        json!(self)
    }

    fn read(raw: &Raw) -> Result<Self, String> {
        match raw {
            Raw::Text(text) => Self::parse(text),
            Raw::List(items) => Ok(items.clone()),
        }
    }
}

impl Setting for bool {
    fn parse(text: &str) -> Result<Self, String> {
        text.to_lowercase().parse().map_err(|_| expected("true or false", text))
    }

    fn show(&self) -> Value {
        json!(self)
    }
}

impl Setting for NonZeroUsize {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| expected("a whole number from 1", text))
    }

    fn show(&self) -> Value {
        json!(self)
    }
}

impl Setting for Duration {
    fn parse(text: &str) -> Result<Self, String> {
        humantime::parse_duration(text).map_err(|_| expected("a duration such as 100ms, 12h or 30d", text))
    }

    fn show(&self) -> Value {
        let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")];
        let units = units.map(|(ms, unit): (u128, _)| (ms * 1_000_000, unit));
        json!(in_largest_unit(self.as_nanos(), &units, "ns"))
    }
}

impl Setting for ByteSize {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| expected("a size such as 256MiB or 2GiB", text))
    }

    fn show(&self) -> Value {
        json!(in_largest_unit(self.0.into(), &[(1 << 30, "GiB"), (1 << 20, "MiB"), (1_000_000, "MB")], "B"))
    }
}

/// Exact, where the libraries would round, or show 90 days as months.
fn in_largest_unit(amount: u128, units: &[(u128, &str)], smallest: &str) -> String {
    let (size, unit) =
        units.iter().copied().find(|(size, _)| amount.is_multiple_of(*size)).unwrap_or((1, smallest));
    format!("{}{unit}", amount / size)
}

impl Setting for SocketAddr {
    fn parse(text: &str) -> Result<Self, String> {
        let address = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(Self::is_ipv6));
        address.ok_or_else(|| expected("an address such as 127.0.0.1:9464 or 0.0.0.0:9464", text))
    }

    fn show(&self) -> Value {
        json!(self)
    }
}

macro_rules! choices {
    ($($choice:ty),*) => {$(
        impl Setting for $choice {
            fn parse(text: &str) -> Result<Self, String> {
                Self::deserialize(StrDeserializer::<Error>::new(&text.to_lowercase()))
                    .map_err(|error| error.to_string().replacen("variant", "value", 1))
            }

            fn show(&self) -> Value {
                json!(self)
            }
        }
    )*};
}

choices!(
    KeepIgnored,
    LogFormat,
    LogLevel,
    Mode,
    OnInvalid,
    Placement,
    SameTime,
    Start,
    TimeFormat,
    Tombstones
);
