//! Who may see what.

use std::net::IpAddr;
use std::path::PathBuf;

use axum::http::header::{AUTHORIZATION, HOST};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use subtle::ConstantTimeEq;

use crate::observe::HttpSettings;
use crate::wire::secret_file::read_secret;

pub struct Access {
    on_loopback: bool,
    token: Mutex<Option<SecretString>>,
    token_file: Option<PathBuf>,
}

/// Whether a request may see ids and data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Clearance {
    Granted,
    NeedsToken,
    /// The address is not loopback, and no token is set.
    Off,
}

impl Access {
    pub fn new(settings: &HttpSettings) -> Self {
        Self {
            on_loopback: settings.listen.ip().is_loopback(),
            token: Mutex::new(settings.token.clone()),
            token_file: settings.token_file.clone(),
        }
    }

    /// A web page can point its own name at 127.0.0.1, and then read from there as its own origin.
    pub fn admits_host(&self, headers: &HeaderMap) -> bool {
        !self.on_loopback || headers.get_all(HOST).iter().all(names_loopback)
    }

    pub fn clearance(&self, headers: &HeaderMap) -> Clearance {
        let mut token = self.token.lock();
        // While the file is missing or empty, its last token stays in force.
        if let Some(renewed) = self.token_file.as_ref().and_then(|path| read_secret(path).ok()) {
            *token = Some(renewed.into());
        }
        let Some(token) = &*token else {
            return if self.on_loopback { Clearance::Granted } else { Clearance::Off };
        };
        let is_right = |given: &str| bool::from(given.as_bytes().ct_eq(token.expose_secret().as_bytes()));
        if bearer(headers).is_some_and(is_right) { Clearance::Granted } else { Clearance::NeedsToken }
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
