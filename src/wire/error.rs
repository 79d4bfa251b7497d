//! What went wrong with a request, and whether asking again can help.

use std::{fmt, io};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;

use crate::engine::Fault;

/// A broker's message may quote a record.
const LONGEST_MESSAGE_CHARS: usize = 400;

#[derive(Clone, Debug)]
pub struct Error {
    pub cause: Cause,
    text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Refused(ResponseError),
    /// The request may have arrived, or may yet.
    Unanswered,
    /// Asking again would not help, but a recovery may.
    Local,
    /// Not even a recovery would help.
    Incurable,
}

impl Error {
    pub(super) fn check(code: i16) -> Result<(), Self> {
        ResponseError::try_from_code(code).map_or(Ok(()), |code| Err(code.into()))
    }

    pub(super) fn local(text: impl fmt::Display) -> Self {
        Self { cause: Cause::Local, text: format!("{text:#}") }
    }

    /// Ends the process, so the text must name the way on.
    pub(super) fn incurable(text: impl fmt::Display) -> Self {
        Self { cause: Cause::Incurable, ..Self::local(text) }
    }

    pub(super) fn about(self, subject: impl fmt::Display) -> Self {
        Self { text: format!("{subject}: {}", self.text), ..self }
    }

    pub(super) fn at(self, topic: &TopicName, partition: i32) -> Self {
        self.about(format!("partition {partition} of {}", topic.as_str()))
    }

    /// Adds the broker's own words.
    pub(super) fn explained(self, message: Option<&StrBytes>) -> Self {
        match message {
            Some(message) => {
                let words: String = message.chars().take(LONGEST_MESSAGE_CHARS).collect();
                Self { text: format!("{} ({})", self.text, words.escape_debug()), ..self }
            }
            None => self,
        }
    }

    /// The coordinator is still writing a transaction's markers.
    pub(super) fn is_early(&self) -> bool {
        self.cause == Cause::Refused(ResponseError::ConcurrentTransactions)
    }

    /// Another producer has changed the transaction or its epoch.
    pub(super) fn is_overtaken(&self) -> bool {
        use ResponseError::{InvalidProducerEpoch, InvalidTxnState, ProducerFenced};
        matches!(self.cause, Cause::Refused(ProducerFenced | InvalidProducerEpoch | InvalidTxnState))
    }

    /// The code of a dead letter, for a record that a broker refused with this error.
    pub fn dead_letter_code(&self) -> &'static str {
        match self.cause {
            Cause::Refused(ResponseError::MessageTooLarge | ResponseError::RecordListTooLarge) => "too-large",
            Cause::Refused(ResponseError::InvalidTimestamp) => "timestamp-refused",
            _ => "broker-refused",
        }
    }

    pub fn may_pass(&self) -> bool {
        match self.cause {
            Cause::Refused(code) => code.is_retriable() || self.is_early(),
            Cause::Unanswered => true,
            Cause::Local | Cause::Incurable => false,
        }
    }
}

impl From<ResponseError> for Error {
    fn from(code: ResponseError) -> Self {
        Self { cause: Cause::Refused(code), text: code.to_string() }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let text = match error.kind() {
            io::ErrorKind::WouldBlock => "timed out".into(),
            io::ErrorKind::UnexpectedEof => "disconnected".into(),
            _ => error.to_string(),
        };
        Self { cause: Cause::Unanswered, text }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

pub fn check_partition(topic: &TopicName, partition: i32, code: i16) -> Result<(), Error> {
    Error::check(code).map_err(|error| error.at(topic, partition))
}

/// An error that no retry cures comes first, and one that only follows from another comes last.
pub fn gravest(outcomes: impl Iterator<Item = Result<(), Error>>) -> Result<(), Error> {
    let follows = Cause::Refused(ResponseError::OperationNotAttempted);
    let errors = outcomes.filter_map(Result::err);
    errors
        .min_by_key(|error| (error.cause == follows, error.may_pass(), error.is_early()))
        .map_or(Ok(()), Err)
}

pub fn cannot(doing: &str) -> impl Fn(Error) -> Fault {
    use ResponseError::*;
    move |error| match error.cause {
        Cause::Refused(IllegalGeneration | UnknownMemberId | RebalanceInProgress) => Fault::Rebalanced,
        Cause::Incurable
        | Cause::Refused(
            ClusterAuthorizationFailed
            | GroupAuthorizationFailed
            | TopicAuthorizationFailed
            | TransactionalIdAuthorizationFailed
            | InvalidRequiredAcks
            | InvalidTransactionTimeout
            | UnsupportedCompressionType
            | UnsupportedForMessageFormat
            | UnsupportedSaslMechanism
            | UnsupportedVersion,
        ) => Fault::Fatal(format!("cannot {doing}: {error}{}", way_on(error.cause))),
        _ => Fault::Kafka(format!("cannot {doing}: {error}")),
    }
}

fn way_on(cause: Cause) -> &'static str {
    use ResponseError::*;
    match cause {
        Cause::Refused(InvalidTransactionTimeout) => {
            ". Lower transaction.timeout.ms to the brokers' transaction.max.timeout.ms"
        }
        Cause::Refused(UnsupportedCompressionType) => ". Choose another compression.type",
        Cause::Refused(UnsupportedSaslMechanism) => ". Choose another sasl.mechanism",
        Cause::Refused(InvalidRequiredAcks | UnsupportedForMessageFormat | UnsupportedVersion) => {
            ". The gate needs brokers and topics that support Kafka's transactions"
        }
        Cause::Refused(_) => ". The gate is not authorized: grant the ACLs that docs/security.md lists",
        _ => "",
    }
}
