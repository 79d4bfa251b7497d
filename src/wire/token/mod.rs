//! The one OAuth token that all of an instance's connections present.
//!
//! A thread renews it at half its life. No connection asks the source itself, so a loop of faults
//! cannot hammer it.

mod answer;
mod command;
mod provider;

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use parking_lot::{Condvar, Mutex};
use secrecy::{ExposeSecret, SecretString};
use tracing::{debug, warn};

use super::secret_file::read_text;
use super::{ConnectionConfig, Credentials, Error, ErrorKind, spawn};
use answer::Token;

const TICK: Duration = Duration::from_millis(100);
const FILE_READ_EVERY: Duration = Duration::from_millis(500);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(1))
    .with_max_delay(Duration::from_secs(30))
    .without_max_times();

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
struct TokenFailure {
    error: Error,
    /// How long the source asked to be left alone.
    retry_after: Duration,
}

impl From<Error> for TokenFailure {
    fn from(error: Error) -> Self {
        Self { error, retry_after: Duration::ZERO }
    }
}

/// Shared by the clones of a [`ConnectionConfig`]. Its thread ends soon after the last of them.
#[derive(Default)]
pub struct Tokens {
    state: Mutex<TokenState>,
    tried: Condvar,
}

#[derive(Default)]
struct TokenState {
    is_started: bool,
    /// Used until there is a new one, since only the broker's clock can say that it has expired.
    token: Option<SecretString>,
    is_refused: bool,
    /// Why the last try gave none.
    last_error: Option<Error>,
}

impl ConnectionConfig {
    /// Only the first call waits for the source.
    pub fn token(&self) -> Result<SecretString, Error> {
        let mut state = self.tokens.state.lock();
        if !state.is_started {
            let tokens = Arc::downgrade(&self.tokens);
            let config = Self { tokens: Arc::default(), ..self.clone() };
            spawn("token", move || keep_fresh(&config, &tokens))?;
            state.is_started = true;
        }
        loop {
            match (&state.token, &state.last_error) {
                (Some(token), _) => return Ok(token.clone()),
                (None, Some(last_error)) => return Err(last_error.clone()),
                (None, None) => self.tokens.tried.wait(&mut state),
            }
        }
    }
}

impl Tokens {
    /// Requests a new token. If the source is failing, returns the source's error, which matters more.
    pub(super) fn refused(&self, token: &SecretString, refusal: Error) -> Error {
        let mut state = self.state.lock();
        state.is_refused |= is_current(&state, token);
        state.last_error.clone().map_or(refusal.clone(), |last_error| last_error.context(refusal))
    }
}

fn is_current(state: &TokenState, token: &SecretString) -> bool {
    state.token.as_ref().is_some_and(|held| held.expose_secret() == token.expose_secret())
}

fn keep_fresh(config: &ConnectionConfig, tokens: &Weak<Tokens>) {
    let mut schedule = TokenSchedule::new(Instant::now());
    while let Some(tokens) = tokens.upgrade() {
        let is_refused = tokens.state.lock().is_refused;
        if schedule.is_due(Instant::now(), is_refused) {
            let outcome = fetch(config);
            match (&config.token_source, &outcome) {
                // Reading a file is cheap, and its writer decides when the token changes.
                (TokenSource::File(_), _) => schedule = TokenSchedule::new(Instant::now() + FILE_READ_EVERY),
                (_, Ok(token)) => schedule.got(Instant::now(), token.life, is_refused),
                (_, Err(failure)) => schedule.failed(Instant::now(), failure.retry_after),
            }
            store(config, &tokens, outcome);
        }
        drop(tokens);
        thread::sleep(TICK);
    }
}

fn fetch(config: &ConnectionConfig) -> Result<Token, TokenFailure> {
    let (source, text) = match &config.token_source {
        TokenSource::Provider => ("the provider", provider::ask(config)),
        TokenSource::File(path) => {
            ("kafka.oauth_token_file", read_text(path).map_err(|why| Error::retriable(why).into()))
        }
        TokenSource::Command(words) => ("kafka.oauth_token_command", command::run(words).map_err(Into::into)),
    };
    let token = text.and_then(|text| Ok(Token::parse(&text, chrono::Utc::now()).map_err(Error::retriable)?));
    token.map_err(|it| TokenFailure {
        error: it.error.context(format!("cannot get an OAuth token from {source}")),
        ..it
    })
}

fn store(config: &ConnectionConfig, tokens: &Tokens, outcome: Result<Token, TokenFailure>) {
    let extensions = config.current().config.extensions();
    let mut state = tokens.state.lock();
    match outcome {
        Ok(Token { text, life }) => {
            if !is_current(&state, &text) {
                debug!("Got an OAuth token that lasts {} s", life.as_secs());
                config.publish(Credentials::Token { token: text.clone(), extensions });
            }
            (state.token, state.is_refused, state.last_error) = (Some(text), false, None);
        }
        Err(TokenFailure { error, .. }) => {
            let is_news = state.last_error.as_ref().is_none_or(|last| last.to_string() != error.to_string());
            if is_news && (state.token.is_some() || error.kind != ErrorKind::Fatal) {
                warn!("Trying again: {error}");
            }
            state.last_error = Some(error);
        }
    }
    tokens.tried.notify_all();
}

/// When to ask the source.
struct TokenSchedule {
    renew_at: Instant,
    /// Not even a refused token is replaced earlier.
    not_before: Instant,
    /// Grows with each try that brings no working token.
    pauses: ExponentialBackoff,
}

impl TokenSchedule {
    fn new(first: Instant) -> Self {
        Self { renew_at: first, not_before: first, pauses: BACKOFF.build() }
    }

    fn is_due(&self, now: Instant, is_refused: bool) -> bool {
        now >= self.not_before && (is_refused || now >= self.renew_at)
    }

    fn got(&mut self, now: Instant, life: Duration, last_was_refused: bool) {
        if !last_was_refused && !life.is_zero() {
            self.pauses = BACKOFF.build();
        }
        self.failed(now, Duration::ZERO);
        self.renew_at = now + life / 2;
    }

    fn failed(&mut self, now: Instant, retry_after: Duration) {
        self.renew_at = now;
        self.not_before = now + self.pauses.next().unwrap_or_default().max(retry_after);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds of the first two minutes in which the source is asked.
    fn tries(is_refused: bool, answer: impl Fn(&mut TokenSchedule, Instant)) -> Vec<u64> {
        let start = Instant::now();
        let mut schedule = TokenSchedule::new(start);
        let asks = |second: &u64| {
            let now = start + Duration::from_secs(*second);
            schedule.is_due(now, is_refused).then(|| answer(&mut schedule, now)).is_some()
        };
        (0..120).filter(asks).collect()
    }

    #[test]
    fn the_source_is_asked_at_half_a_life_and_ever_less_often_after_failures() {
        let (life, slower) = (Duration::from_secs(100), [0, 1, 3, 7, 15, 31, 61, 91]);
        assert_eq!(tries(false, |it, now| it.got(now, life, false)), [0, 50, 100]);
        assert_eq!(tries(true, |it, now| it.got(now, life, true)), slower);
        assert_eq!(tries(false, |it, now| it.got(now, Duration::ZERO, false)), slower);
        assert_eq!(tries(false, |it, now| it.failed(now, Duration::ZERO)), slower);
        assert_eq!(tries(true, |it, now| it.failed(now, life)), [0, 100]);
    }
}
