//! An OAuth token by client credentials, asked for in the words that librdkafka uses.

use std::io;
use std::time::{Duration, Instant};

use reqwest::Certificate;
use reqwest::blocking::Client;
use reqwest::header::CONTENT_TYPE;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::Error;
use crate::kafka::Connection;
use crate::kafka::connection::TIMEOUT;

/// For a provider that does not say.
const ASSUMED_LIFE_SECONDS: u64 = 60;

#[derive(Clone, Deserialize)]
pub struct Token {
    access_token: SecretString,
    #[serde(default)]
    expires_in: serde_json::Value,
    #[serde(skip, default = "Instant::now")]
    fetched_at: Instant,
}

impl Token {
    pub fn fetch(connection: &Connection) -> Result<Self, Error> {
        let get = |name| connection.property(name).unwrap_or_default();
        let mut client = Client::builder().timeout(TIMEOUT);
        if let Some(authorities) = connection.pem("https.ca").map_err(Error::local)? {
            client = client.tls_certs_only(Certificate::from_pem_bundle(&authorities).map_err(Error::local)?);
        }
        let scope = connection.property("sasl.oauthbearer.scope").map(|scope| format!("&scope={scope}"));
        let answer = (client.build().map_err(Error::local)?.post(get("sasl.oauthbearer.token.endpoint.url")))
            .basic_auth(get("sasl.oauthbearer.client.id"), Some(get("sasl.oauthbearer.client.secret")))
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(format!("grant_type=client_credentials{}", scope.unwrap_or_default()))
            .send()
            .and_then(|answer| answer.error_for_status()?.bytes())
            .map_err(failed)?;
        // The parser's own error could quote the token.
        serde_json::from_slice(&answer).map_err(|_| Error::local("the answer has no access_token"))
    }

    pub fn is_fresh(&self) -> bool {
        self.fetched_at.elapsed()
            < Duration::from_secs(self.expires_in.as_u64().unwrap_or(ASSUMED_LIFE_SECONDS) / 2)
    }

    pub fn text(&self) -> &str {
        self.access_token.expose_secret()
    }
}

/// The address may hold a secret. Only a refusal of the request itself is final.
fn failed(error: reqwest::Error) -> Error {
    let is_final = error.status().is_some_and(|status| status.is_client_error());
    let text = format!("{:#}", anyhow::Error::new(error.without_url()));
    if is_final { Error::local(text) } else { io::Error::other(text).into() }
}
