//! SASL, set up by the same properties as librdkafka's.

use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use rsasl::prelude::{Mechname, SASLClient, SASLConfig};
use secrecy::{ExposeSecret, SecretString};

use super::link::Link;
use super::{Cause, Error, text};
use crate::kafka::ConnectionConfig;

pub const PROPERTIES: [&str; 12] = [
    "https.ca.location",
    "https.ca.pem",
    "sasl.mechanism",
    "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.secret",
    "sasl.oauthbearer.extensions",
    "sasl.oauthbearer.method",
    "sasl.oauthbearer.scope",
    "sasl.oauthbearer.sub.claim.name",
    "sasl.oauthbearer.token.endpoint.url",
    "sasl.password",
    "sasl.username",
];

pub fn log_in(
    connection: &ConnectionConfig,
    token: Option<SecretString>,
    link: &mut Link,
) -> Result<(), Error> {
    let edition = connection.edition();
    let get = |name| edition.connection.property(name).unwrap_or_default();
    let (mechanism, username, password) = (get("sasl.mechanism"), get("sasl.username"), get("sasl.password"));
    agree_on(link, mechanism)?;
    if let Some(token) = token {
        let extensions = edition.connection.extensions();
        let extensions: String = extensions.iter().map(|(key, value)| format!("{key}={value}\x01")).collect();
        return match declare(
            link,
            format!("n,,\x01auth=Bearer {}\x01{extensions}\x01", token.expose_secret()),
        ) {
            Err(refusal) if !refusal.may_pass() => Err(connection.tokens.refused(&token, refusal)),
            outcome => outcome,
        };
    }
    let outcome = match mechanism {
        "PLAIN" => declare(link, format!("\0{username}\0{password}")),
        scram => prove(link, scram, username, password),
    };
    outcome.map_err(|error| {
        let is_refusal = error.cause == Cause::Refused(ResponseError::SaslAuthenticationFailed);
        if is_refusal && !connection.may_renew(&["sasl.username", "sasl.password"]) {
            return Error::incurable(format!("{error}. Check sasl.username and sasl.password"));
        }
        error
    })
}

fn agree_on(link: &mut Link, mechanism: &str) -> Result<(), Error> {
    let answer = link.ask(&SaslHandshakeRequest::default().with_mechanism(text(mechanism)))?;
    Error::check(answer.error_code).map_err(|error| match error.cause {
        Cause::Refused(ResponseError::IllegalSaslState) => Error::incurable(format!(
            "{error}: this listener takes no SASL. Check security.protocol and the port"
        )),
        _ => {
            let offered: Vec<_> = answer.mechanisms.iter().map(|it| it.as_str()).collect();
            error.explained(Some(&text(&format!("the broker offers {}", offered.join(", ")))))
        }
    })
}

fn prove(link: &mut Link, mechanism: &str, username: &str, password: &str) -> Result<(), Error> {
    let config =
        SASLConfig::with_credentials(None, username.into(), password.into()).map_err(Error::local)?;
    let mechanism = Mechname::parse(mechanism.as_bytes()).map_err(Error::local)?;
    let mut session = SASLClient::new(config).start_suggested(&[mechanism]).map_err(Error::local)?;
    let mut challenge = None;
    loop {
        let mut message = Vec::new();
        if session.step(challenge.as_deref(), &mut message).map_err(Error::local)?.is_finished() {
            return Ok(());
        }
        challenge = Some(exchange(link, message)?);
    }
}

/// A login of one message, to which any answer is a refusal.
fn declare(link: &mut Link, message: String) -> Result<(), Error> {
    match exchange(link, message.into())?.as_slice() {
        [] => Ok(()),
        why => Err(Error::local(format!("authentication failed: {}", why.escape_ascii()))),
    }
}

fn exchange(link: &mut Link, message: Vec<u8>) -> Result<Vec<u8>, Error> {
    let sent_at = Instant::now();
    let answer = link.ask(&SaslAuthenticateRequest::default().with_auth_bytes(message.into()))?;
    Error::check(answer.error_code).map_err(|error| error.explained(answer.error_message.as_ref()))?;
    if let Ok(lifetime_ms @ 1..) = u64::try_from(answer.session_lifetime_ms) {
        link.expires_at = sent_at.checked_add(Duration::from_millis(lifetime_ms / 2));
    }
    Ok(answer.auth_bytes.into())
}
