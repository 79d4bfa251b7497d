//! Decides which requests may see ids and data.

use std::net::IpAddr;
use std::path::PathBuf;

use axum::http::header::{AUTHORIZATION, HOST};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use subtle::ConstantTimeEq;

use crate::settings::{HttpSettings, SecretSetting};
use crate::wire::secret_file::read_secret;

pub struct AccessControl {
    on_loopback: bool,
    token: Mutex<Option<SecretString>>,
    token_file: Option<PathBuf>,
}

/// Whether a request may see ids and data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Authorization {
    Granted,
    NeedsToken,
    /// The address is not loopback, and no token is set.
    Off,
}

impl AccessControl {
    pub fn new(settings: &HttpSettings) -> Self {
        Self {
            on_loopback: settings.listen.ip().is_loopback(),
            token: Mutex::new(settings.token.as_ref().map(SecretSetting::text).cloned()),
            token_file: settings.token.as_ref().and_then(SecretSetting::file).cloned(),
        }
    }

    /// Stops DNS rebinding, where a web page points its own host name at 127.0.0.1 to read from it.
    pub fn allows_host(&self, headers: &HeaderMap) -> bool {
        !self.on_loopback || headers.get_all(HOST).iter().all(names_loopback)
    }

    pub fn authorize(&self, headers: &HeaderMap) -> Authorization {
        let mut token = self.token.lock();
        // While the file is missing or empty, the last token read stays valid.
        if let Some(renewed) = self.token_file.as_ref().and_then(|path| read_secret(path).ok()) {
            *token = Some(renewed.into());
        }
        let Some(token) = &*token else {
            return if self.on_loopback { Authorization::Granted } else { Authorization::Off };
        };
        let is_right = |given: &str| bool::from(given.as_bytes().ct_eq(token.expose_secret().as_bytes()));
        if bearer(headers).is_some_and(is_right) { Authorization::Granted } else { Authorization::NeedsToken }
    }
}

fn names_loopback(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
