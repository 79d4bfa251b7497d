//! Why a request failed, and whether a retry can help.

use std::{fmt, io};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;

/// A broker's message may quote a whole record.
const LONGEST_MESSAGE_CHARS: usize = 400;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    pub kind: ErrorKind,
    text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Broker(ResponseError),
    /// No response came. The broker may have received the request, or may still receive it.
    Network,
    /// A retry would not help, but a new client may.
    Local,
    /// Only an operator can help, so the text must name the way on.
    Fatal,
}

impl Error {
    pub(super) fn check(code: i16) -> Result<(), Self> {
        ResponseError::try_from_code(code).map_or(Ok(()), |code| Err(code.into()))
    }

    pub(super) fn local(text: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::Local, text: format!("{text:#}") }
    }

    pub(super) fn retriable(text: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::Network, ..Self::local(text) }
    }

    pub(super) fn fatal(text: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::Fatal, ..Self::local(text) }
    }

    pub(super) fn context(self, subject: impl fmt::Display) -> Self {
        Self { text: format!("{subject}: {}", self.text), ..self }
    }

    pub(super) fn at(self, topic: &TopicName, partition: i32) -> Self {
        self.context(format!("partition {partition} of {}", topic.as_str()))
    }

    /// Adds the broker's error message.
    pub(super) fn with_message(self, message: Option<&StrBytes>) -> Self {
        let Some(message) = message else { return self };
        let message: String = message.chars().take(LONGEST_MESSAGE_CHARS).collect();
        Self { text: format!("{} ({})", self.text, message.escape_debug()), ..self }
    }

    pub(super) fn is(&self, code: ResponseError) -> bool {
        self.kind == ErrorKind::Broker(code)
    }

    /// The coordinator is still writing a transaction's markers.
    pub(super) fn awaits_markers(&self) -> bool {
        self.is(ResponseError::ConcurrentTransactions)
    }

    /// Another producer has changed the transaction or its epoch.
    pub(super) fn is_fenced(&self) -> bool {
        use ResponseError::{InvalidProducerEpoch, InvalidTxnState, ProducerFenced};
        matches!(self.kind, ErrorKind::Broker(ProducerFenced | InvalidProducerEpoch | InvalidTxnState))
    }

    pub fn is_retriable(&self) -> bool {
        match self.kind {
            ErrorKind::Broker(code) => code.is_retriable() || self.awaits_markers(),
            kind => kind == ErrorKind::Network,
        }
    }
}

impl From<ResponseError> for Error {
    fn from(code: ResponseError) -> Self {
        Self { kind: ErrorKind::Broker(code), text: code.to_string() }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::WouldBlock => Self::retriable("timed out"),
            io::ErrorKind::UnexpectedEof => Self::retriable("disconnected"),
            _ => Self::retriable(error),
        }
    }
}

/// The error in a response's entry for one partition, if there is one.
pub fn partition_error(topic: &TopicName, partition: i32, code: i16) -> Option<Error> {
    Error::check(code).err().map(|error| error.at(topic, partition))
}

/// Prefers an error that no retry cures. `OperationNotAttempted` only follows from another, so it comes last.
pub fn most_severe(errors: impl IntoIterator<Item = Error>) -> Result<(), Error> {
    let rank =
        |it: &Error| (it.is(ResponseError::OperationNotAttempted), it.is_retriable(), it.awaits_markers());
    errors.into_iter().min_by_key(rank).map_or(Ok(()), Err)
}
