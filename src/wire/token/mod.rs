//! The one OAuth token that all of an instance's connections present.
//!
//! A thread renews it at half its life. No connection asks the source itself, so a loop of faults
//! cannot hammer it.

mod answer;
mod command;
mod provider;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use secrecy::{ExposeSecret, SecretString};
use tracing::{debug, warn};

use super::{Cause, Error};
use crate::kafka::ConnectionConfig;
use crate::kafka::client::Secret;
use crate::wire::secret_file::read_text;
use answer::Token;

const TICK: Duration = Duration::from_millis(100);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub enum TokenSource {
    /// The OIDC provider that the properties name.
    #[default]
    Provider,
    File(PathBuf),
    /// A program and its arguments.
    Command(Vec<SecretString>),
}

/// Why the source gave no token.
struct Failure {
    error: Error,
    /// How long the source asked to be left alone.
    retry_after: Duration,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, retry_after: Duration::ZERO }
    }
}

fn passing(text: impl ToString) -> Error {
    io::Error::other(text.to_string()).into()
}

/// Shared by the clones of a [`ConnectionConfig`]. Its thread ends soon after the last of them.
#[derive(Default)]
pub struct Tokens {
    state: Mutex<State>,
    tried: Condvar,
}

#[derive(Default)]
struct State {
    is_started: bool,
    /// It is presented until there is another: the broker's clock says when it has expired.
    token: Option<SecretString>,
    is_refused: bool,
    /// Why the last try gave none.
    trouble: Option<Error>,
}

impl ConnectionConfig {
    /// Waits for the source's first answer only.
    pub(crate) fn token(&self) -> Result<SecretString, Error> {
        let mut state = self.tokens.state.lock();
        if !state.is_started {
            let tokens = Arc::downgrade(&self.tokens);
            let connection = Self { tokens: Arc::default(), ..self.clone() };
            thread::Builder::new().name("token".into()).spawn(move || keep_fresh(&connection, &tokens))?;
            state.is_started = true;
        }
        loop {
            match (&state.token, &state.trouble) {
                (Some(token), _) => return Ok(token.clone()),
                (None, Some(trouble)) => return Err(trouble.clone()),
                (None, None) => self.tokens.tried.wait(&mut state),
            }
        }
    }
}

impl Tokens {
    /// Asks for another token. If there is none to be had, the reason is the one to act on.
    pub(super) fn refused(&self, token: &SecretString, refusal: Error) -> Error {
        let mut state = self.state.lock();
        state.is_refused |= is_held(&state, token);
        state.trouble.clone().map_or(refusal.clone(), |trouble| trouble.about(refusal))
    }
}

fn is_held(state: &State, token: &SecretString) -> bool {
    state.token.as_ref().is_some_and(|held| held.expose_secret() == token.expose_secret())
}

fn keep_fresh(connection: &ConnectionConfig, tokens: &Weak<Tokens>) {
    let mut schedule = Schedule::new(Instant::now());
    while let Some(tokens) = tokens.upgrade() {
        let is_refused = tokens.state.lock().is_refused;
        if schedule.is_due(Instant::now(), is_refused) {
            let outcome = fetch(connection);
            match (&connection.token_source, &outcome) {
                // Looking costs nothing, and whoever writes it chooses the time.
                (TokenSource::File(_), _) => schedule = Schedule::new(Instant::now() + FIRST_PAUSE / 2),
                (_, Ok(token)) => schedule.got(Instant::now(), token.life, is_refused),
                (_, Err(failure)) => schedule.failed(Instant::now(), failure.retry_after),
            }
            publish(connection, &tokens, outcome);
        }
        drop(tokens);
        thread::sleep(TICK);
    }
}

fn fetch(connection: &ConnectionConfig) -> Result<Token, Failure> {
    let (source, text) = match &connection.token_source {
        TokenSource::Provider => ("the provider", provider::ask(connection)),
        TokenSource::File(path) => {
            ("kafka.oauth_token_file", read_text(path).map_err(|why| passing(why).into()))
        }
        TokenSource::Command(words) => ("kafka.oauth_token_command", command::run(words).map_err(Into::into)),
    };
    let token = text.and_then(|text| Ok(Token::parse(&text, chrono::Utc::now()).map_err(passing)?));
    token.map_err(|it| Failure {
        error: it.error.about(format!("cannot get an OAuth token from {source}")),
        ..it
    })
}

fn publish(connection: &ConnectionConfig, tokens: &Tokens, outcome: Result<Token, Failure>) {
    let extensions = connection.edition().connection.extensions();
    let mut state = tokens.state.lock();
    match outcome {
        Ok(Token { text, life }) => {
            if !is_held(&state, &text) {
                debug!("Got an OAuth token that lasts {} s", life.as_secs());
                connection.clients.hand_out(Secret::Token { token: text.clone(), extensions });
            }
            (state.token, state.is_refused, state.trouble) = (Some(text), false, None);
        }
        Err(Failure { error, .. }) => {
            let is_news = state.trouble.as_ref().is_none_or(|last| last.to_string() != error.to_string());
            if is_news && (state.token.is_some() || error.cause != Cause::Incurable) {
                warn!("Trying again: {error}");
            }
            state.trouble = Some(error);
        }
    }
    tokens.tried.notify_all();
}

/// When to ask the source.
struct Schedule {
    renew_at: Instant,
    /// Not even a refused token is replaced earlier.
    not_before: Instant,
    /// It doubles with each try that brings no token that works.
    pause: Duration,
}

impl Schedule {
    fn new(first: Instant) -> Self {
        Self { renew_at: first, not_before: first, pause: FIRST_PAUSE }
    }

    fn is_due(&self, now: Instant, is_refused: bool) -> bool {
        now >= self.not_before && (is_refused || now >= self.renew_at)
    }

    fn got(&mut self, now: Instant, life: Duration, last_was_refused: bool) {
        if !last_was_refused && !life.is_zero() {
            self.pause = FIRST_PAUSE;
        }
        self.failed(now, Duration::ZERO);
        self.renew_at = now + life / 2;
    }

    fn failed(&mut self, now: Instant, retry_after: Duration) {
        (self.renew_at, self.not_before) = (now, now + self.pause.max(retry_after));
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds of the first two minutes in which the source is asked.
    fn tries(is_refused: bool, answer: impl Fn(&mut Schedule, Instant)) -> Vec<u64> {
        let start = Instant::now();
        let mut schedule = Schedule::new(start);
        let asks = |second: &u64| {
            let now = start + Duration::from_secs(*second);
            schedule.is_due(now, is_refused).then(|| answer(&mut schedule, now)).is_some()
        };
        (0..120).filter(asks).collect()
    }

    #[test]
    fn the_source_is_asked_at_half_a_life_and_ever_less_often_in_trouble() {
        let (life, slower) = (Duration::from_secs(100), [0, 1, 3, 7, 15, 31, 61, 91]);
        assert_eq!(tries(false, |it, now| it.got(now, life, false)), [0, 50, 100]);
        assert_eq!(tries(true, |it, now| it.got(now, life, true)), slower);
        assert_eq!(tries(false, |it, now| it.got(now, Duration::ZERO, false)), slower);
        assert_eq!(tries(false, |it, now| it.failed(now, Duration::ZERO)), slower);
        assert_eq!(tries(true, |it, now| it.failed(now, life)), [0, 100]);
    }
}
