//! SASL, set up by the same properties as librdkafka's.

use std::time::{Duration, Instant};

use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use parking_lot::Mutex;
use rsasl::prelude::{Mechname, SASLClient, SASLConfig};

use super::link::Link;
use super::token::Token;
use super::{Error, text};
use crate::kafka::Connection;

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

pub struct Login {
    connection: Connection,
    token: Mutex<Option<Token>>,
}

impl Login {
    /// `None` unless `security.protocol` asks for it.
    pub fn new(connection: &Connection) -> Option<Self> {
        connection.uses_sasl().then(|| Self { connection: connection.clone(), token: Mutex::default() })
    }

    pub fn log_in(&self, link: &mut Link) -> Result<(), Error> {
        let mechanism = self.get("sasl.mechanism").to_owned();
        Error::check(
            link.ask(&SaslHandshakeRequest::default().with_mechanism(text(&mechanism)))?.error_code,
        )?;
        match mechanism.as_str() {
            "PLAIN" => {
                declare(link, format!("\0{}\0{}", self.get("sasl.username"), self.get("sasl.password")))
            }
            "OAUTHBEARER" => self.present_token(link),
            scram => self.prove(link, scram),
        }
    }

    fn prove(&self, link: &mut Link, mechanism: &str) -> Result<(), Error> {
        let (name, password) = (self.get("sasl.username").into(), self.get("sasl.password").into());
        let client =
            SASLClient::new(SASLConfig::with_credentials(None, name, password).map_err(Error::local)?);
        let mechanism = Mechname::parse(mechanism.as_bytes()).map_err(Error::local)?;
        let mut session = client.start_suggested(&[mechanism]).map_err(Error::local)?;
        let mut challenge = None;
        loop {
            let mut message = Vec::new();
            if session.step(challenge.as_deref(), &mut message).map_err(Error::local)?.is_finished() {
                return Ok(());
            }
            challenge = Some(exchange(link, message)?);
        }
    }

    /// A token that a broker refuses is not offered again.
    fn present_token(&self, link: &mut Link) -> Result<(), Error> {
        let known = self.token.lock().clone();
        let token = match known.filter(Token::is_fresh) {
            Some(token) => token,
            None => {
                Token::fetch(&self.connection).map_err(|error| error.about("cannot get an OAuth token"))?
            }
        };
        let extensions = self.get("sasl.oauthbearer.extensions").split(',').map(str::trim);
        let extensions: String =
            extensions.filter(|pair| !pair.is_empty()).flat_map(|pair| [pair, "\x01"]).collect();
        let outcome = declare(link, format!("n,,\x01auth=Bearer {}\x01{extensions}\x01", token.text()));
        *self.token.lock() = Some(token).filter(|_| outcome.as_ref().err().is_none_or(Error::may_pass));
        outcome
    }

    fn get(&self, name: &str) -> &str {
        self.connection.property(name).unwrap_or_default()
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
