//! SASL, set up by the same properties as librdkafka's.

use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use rsasl::prelude::{Mechname, SASLClient, SASLConfig};
use secrecy::{ExposeSecret, SecretString};

use super::connection::BrokerConnection;
use super::{ConnectionConfig, Error, text};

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
    config: &ConnectionConfig,
    token: Option<SecretString>,
    connection: &mut BrokerConnection,
) -> Result<(), Error> {
    let current = config.current();
    let get = |name| current.config.property(name).unwrap_or_default();
    let (mechanism, username, password) = (get("sasl.mechanism"), get("sasl.username"), get("sasl.password"));
    handshake(connection, mechanism)?;
    if let Some(token) = token {
        let extensions = current.config.extensions();
        let extensions: String = extensions.iter().map(|(key, value)| format!("{key}={value}\x01")).collect();
        let message = format!("n,,\x01auth=Bearer {}\x01{extensions}\x01", token.expose_secret());
        return match log_in_at_once(connection, message) {
            Err(refusal) if !refusal.is_retriable() => Err(config.tokens.refused(&token, refusal)),
            outcome => outcome,
        };
    }
    let outcome = match mechanism {
        "PLAIN" => log_in_at_once(connection, format!("\0{username}\0{password}")),
        scram => log_in_with_scram(connection, scram, username, password),
    };
    outcome.map_err(|error| {
        let is_refusal = error.is(ResponseError::SaslAuthenticationFailed);
        if is_refusal && !config.may_renew(&["sasl.username", "sasl.password"]) {
            return Error::fatal(format!("{error}. Check sasl.username and sasl.password"));
        }
        error
    })
}

fn handshake(connection: &mut BrokerConnection, mechanism: &str) -> Result<(), Error> {
    let response = connection.ask(&SaslHandshakeRequest::default().with_mechanism(text(mechanism)))?;
    Error::check(response.error_code).map_err(|error| {
        if error.is(ResponseError::IllegalSaslState) {
            return Error::fatal(format!(
                "{error}: this listener takes no SASL. Check security.protocol and the port"
            ));
        }
        let offered: Vec<_> = response.mechanisms.iter().map(|it| it.as_str()).collect();
        error.with_message(Some(&text(&format!("the broker offers {}", offered.join(", ")))))
    })
}

fn log_in_with_scram(
    connection: &mut BrokerConnection,
    mechanism: &str,
    username: &str,
    password: &str,
) -> Result<(), Error> {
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
        challenge = Some(authenticate(connection, message)?);
    }
}

/// PLAIN and OAUTHBEARER send one message. A response that is not empty is a refusal.
fn log_in_at_once(connection: &mut BrokerConnection, message: String) -> Result<(), Error> {
    match authenticate(connection, message.into())?.as_slice() {
        [] => Ok(()),
        why => Err(Error::local(format!("authentication failed: {}", why.escape_ascii()))),
    }
}

fn authenticate(connection: &mut BrokerConnection, message: Vec<u8>) -> Result<Vec<u8>, Error> {
    let sent_at = Instant::now();
    let response = connection.ask(&SaslAuthenticateRequest::default().with_auth_bytes(message.into()))?;
    Error::check(response.error_code).map_err(|error| error.with_message(response.error_message.as_ref()))?;
    if let Ok(lifetime_ms @ 1..) = u64::try_from(response.session_lifetime_ms) {
        connection.expires_at = sent_at.checked_add(Duration::from_millis(lifetime_ms / 2));
    }
    Ok(response.auth_bytes.into())
}
