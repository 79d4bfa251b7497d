//! Turns the errors of both clients, `wire` and librdkafka, into the engine's faults.

use std::fmt::Display;
use std::thread::JoinHandle;

use kafka_protocol::ResponseError::{self, *};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::Cluster;
use super::admin::{Refusal, quoted};
use crate::engine::Fault;
use crate::wire::{self, ErrorKind};

/// Starts a named thread.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, Fault> {
    wire::spawn(name, work).map_err(|error| Fault::Kafka(error.to_string()))
}

/// Maps an error of `wire`. `doing` completes the words "cannot ...".
pub fn cannot(doing: &str) -> impl Fn(wire::Error) -> Fault {
    move |error| {
        let text = format!("cannot {doing}: {error}");
        match error.kind {
            ErrorKind::Broker(code) => of_code(doing, code, &error).unwrap_or(Fault::Kafka(text)),
            ErrorKind::Network | ErrorKind::Local => Fault::Kafka(text),
            ErrorKind::Fatal => Fault::Fatal(text),
        }
    }
}

/// The fault for a broker's error code, or `None` if a recovery may cure the error.
fn of_code(doing: &str, code: ResponseError, error: &dyn Display) -> Option<Fault> {
    let way_on = match code {
        IllegalGeneration | UnknownMemberId | RebalanceInProgress => return Some(Fault::Rebalanced),
        ClusterAuthorizationFailed
        | GroupAuthorizationFailed
        | TopicAuthorizationFailed
        | TransactionalIdAuthorizationFailed => return Some(not_authorized(doing, error)),
        InvalidConfig | PolicyViolation => return Some(forbidden(doing, error)),
        InvalidTransactionTimeout => {
            "Lower transaction.timeout.ms to the brokers' transaction.max.timeout.ms"
        }
        UnsupportedCompressionType => "Choose another compression.type",
        UnsupportedSaslMechanism => "Choose another sasl.mechanism",
        InvalidRequiredAcks | UnsupportedForMessageFormat | UnsupportedVersion => {
            "The gate needs brokers and topics that support Kafka's transactions"
        }
        _ => return None,
    };
    Some(Fault::Fatal(format!("cannot {doing}: {error}. {way_on}")))
}

fn not_authorized(doing: &str, error: &dyn Display) -> Fault {
    Fault::Fatal(format!("not authorized to {doing}: {error}. Grant the ACLs that docs/security.md lists"))
}

fn forbidden(doing: &str, error: &dyn Display) -> Fault {
    Fault::Fatal(format!(
        "the cluster does not let the gate {doing}: {error}. Do it by hand, as docs/operations.md describes"
    ))
}

/// The code of the dead letter for a record that a broker refused with this error.
pub fn dead_letter_code(error: &wire::Error) -> &'static str {
    match error.kind {
        ErrorKind::Broker(MessageTooLarge | RecordListTooLarge) => "too-large",
        ErrorKind::Broker(InvalidTimestamp) => "timestamp-refused",
        _ => "broker-refused",
    }
}

/// librdkafka uses the protocol's numbers for brokers' errors, and lower ones for its own.
fn broker_code(code: RDKafkaErrorCode) -> Option<ResponseError> {
    ResponseError::try_from_code(code as i16).filter(|_| code as i32 >= RDKafkaErrorCode::Unknown as i32)
}

/// Managed services refuse admin requests with all kinds of codes, so the retriable ones are listed.
pub fn is_retriable_for_admin(code: RDKafkaErrorCode) -> bool {
    broker_code(code).map_or(code != RDKafkaErrorCode::UnsupportedFeature, |code| {
        matches!(
            code,
            RequestTimedOut
                | NotController
                | ThrottlingQuotaExceeded
                | BrokerNotAvailable
                | LeaderNotAvailable
                | NetworkException
                | KafkaStorageError
                | ReassignmentInProgress
                | UnknownTopicOrPartition
        )
    })
}

impl Cluster {
    /// Maps an error of librdkafka.
    pub(crate) fn failed(&self, doing: &str, error: KafkaError) -> Fault {
        match error.rdkafka_error_code() {
            Some(code) => self.failed_with(doing, code),
            None => self.fault(doing, error),
        }
    }

    pub(super) fn failed_with(&self, doing: &str, code: RDKafkaErrorCode) -> Fault {
        broker_code(code).and_then(|it| of_code(doing, it, &code)).unwrap_or_else(|| self.fault(doing, code))
    }

    /// Maps the refusal of a request that reads or changes a topic's configuration.
    pub(crate) fn admin_fault(&self, doing: &str, error: Refusal) -> Fault {
        match broker_code(error.code) {
            _ if is_retriable_for_admin(error.code) => self.fault(doing, error),
            Some(TopicAuthorizationFailed | ClusterAuthorizationFailed) => {
                not_authorized(doing, &quoted(&error))
            }
            _ => forbidden(doing, &quoted(&error)),
        }
    }

    /// A retriable fault with the last connection error, unless the brokers have refused the login for good.
    pub(crate) fn fault(&self, doing: &str, error: impl Display) -> Fault {
        self.poll_errors();
        let cause = self.connection_errors.last().map(|it| format!(" (last connection error: {it})"));
        let text = format!("cannot {doing}: {error}{}", cause.unwrap_or_default());
        self.login_refusal().unwrap_or(Fault::Kafka(text))
    }
}
