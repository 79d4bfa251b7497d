//! Asks an OIDC provider for a token by client credentials, with the same request as librdkafka.

use std::time::Duration;

use chrono::{DateTime, Utc};
use reqwest::blocking::{Client, Response};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Certificate, StatusCode};
use serde_json::Value;

use super::TokenFailure;
use crate::wire::{ConnectionConfig, Error, TIMEOUT};

const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT_ID: &str = "sasl.oauthbearer.client.id";
const CLIENT_SECRET: &str = "sasl.oauthbearer.client.secret";
const SCOPE: &str = "sasl.oauthbearer.scope";

const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(15);

/// Returns the answer's text.
pub(super) fn ask(config: &ConnectionConfig) -> Result<String, TokenFailure> {
    let answer = send(&config.current().config).map_err(Error::retriable)?;
    let (status, retry_after) = (answer.status(), retry_after(&answer).unwrap_or_default());
    let text = answer.text().map_err(|error| Error::retriable(error.without_url()))?;
    if status.is_success() {
        // A proxy may answer with an HTML page.
        let is_json = text.trim_start().starts_with('{');
        return if is_json {
            Ok(text)
        } else {
            Err(Error::retriable("the answer has no access_token").into())
        };
    }
    let refusal = format!("it answered {status}{}", error_code(&text).unwrap_or_default());
    let is_final = status.is_client_error()
        && ![StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status)
        && !config.may_renew(&[URL, CLIENT_ID, CLIENT_SECRET, SCOPE]);
    let error = if is_final {
        Error::fatal(format!("{refusal}. Check the sasl.oauthbearer properties"))
    } else {
        Error::retriable(refusal)
    };
    Err(TokenFailure { error, retry_after: retry_after.min(LONGEST_RETRY_AFTER) })
}

fn send(config: &ConnectionConfig) -> anyhow::Result<Response> {
    let get = |name| config.property(name).unwrap_or_default();
    let mut client = Client::builder().timeout(TIMEOUT);
    if let Some(authorities) = config.pem("https.ca")? {
        client = client.tls_certs_only(Certificate::from_pem_bundle(&authorities)?);
    }
    let scope = config.property(SCOPE).map(|scope| format!("&scope={scope}"));
    let request = (client.build()?.post(get(URL)))
        .basic_auth(get(CLIENT_ID), Some(get(CLIENT_SECRET)))
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        .body(format!("grant_type=client_credentials{}", scope.unwrap_or_default()));
    // The address may hold a secret.
    Ok(request.send().map_err(reqwest::Error::without_url)?)
}

/// In seconds, or as a date.
fn retry_after(answer: &Response) -> Option<Duration> {
    let text = answer.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || (DateTime::parse_from_rfc2822(text).ok()?.to_utc() - Utc::now()).to_std().ok();
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

/// Such as `invalid_client`. The description beside it may quote the secret.
fn error_code(text: &str) -> Option<String> {
    let json: Value = serde_json::from_str(text).ok()?;
    let code = json["error"].as_str()?;
    code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_').then(|| format!(" ({code})"))
}
