//! Checks the librdkafka properties that a user gives. No message quotes a value: it may be a secret.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use super::ConnectionConfig;
use crate::wire::{LOGIN_PROPERTIES, TLS_PROPERTIES, TokenSource};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accepted {
    PassOn,
    /// It asks for what the gate does anyway. Each client keeps the gate's own value.
    Redundant,
}

/// Other names of a property, and the one used here.
const ALIASES: [(&str, &str); 12] = [
    ("auto.commit.enable", "enable.auto.commit"),
    ("compression.codec", "compression.type"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("message.send.max.retries", "retries"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"),
    ("sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"),
];

const LOCAL_TOKEN: &str = "`kafka.oauth_token_file` or `kafka.oauth_token_command`";

const OFFSETS: &str = "the gate commits offsets in the transaction that holds the output";
const ONCE: &str = "each record must be written once, in order, and to every replica in sync";
const GROUP: &str = "the gate's handover of shards rests on its own group and protocol";

/// A property that the gate sets itself, the values that agree with it, and why no other will do.
const RESERVED: [(&str, &[&str], &str); 24] = [
    ("acks", &["all", "-1"], ONCE),
    ("allow.auto.create.topics", &["false"], "the gate creates its topics with safe settings"),
    ("api.version.request", &["true"], "transactions need it"),
    ("auto.offset.reset", &["error"], "it would skip or repeat events; see `input.start` and `reset`"),
    ("bootstrap.servers", &[], "set `kafka.brokers` instead"),
    ("delivery.report.only.error", &["false"], "the gate waits for each record's acknowledgement"),
    ("enable.auto.commit", &["false"], OFFSETS),
    ("enable.auto.offset.store", &["false"], OFFSETS),
    ("enable.idempotence", &["true"], ONCE),
    ("enable.partition.eof", &[], "the gate finds the end of a partition itself"),
    ("group.id", &[], "the group is `dedup-gate.<component>.run`"),
    ("group.instance.id", &[], GROUP),
    ("group.protocol", &["classic"], GROUP),
    ("group.protocol.type", &["consumer"], GROUP),
    ("group.remote.assignor", &[], GROUP),
    ("isolation.level", &["read_committed"], "the gate would take aborted records for real ones"),
    ("message.timeout.ms", &[], "it follows `transaction.timeout.ms`"),
    ("offset.store.method", &["broker"], OFFSETS),
    ("partition.assignment.strategy", &["cooperative-sticky"], GROUP),
    ("partitioner", &[], "the gate chooses each record's partition; see `state.placement`"),
    ("queuing.strategy", &["fifo"], ONCE),
    ("retries", &["2147483647"], ONCE),
    ("topic.blacklist", &[], "it could hide a topic from the gate"),
    ("transactional.id", &[], "each instance needs its own, which it keeps in `state.dir`"),
];

/// What a misspelt name is compared with. librdkafka offers no list.
const COMMON: [&str; 22] = [
    "client.id",
    "client.rack",
    "compression.type",
    "fetch.max.bytes",
    "heartbeat.interval.ms",
    "linger.ms",
    "sasl.mechanism",
    "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.secret",
    "sasl.oauthbearer.method",
    "sasl.oauthbearer.scope",
    "sasl.oauthbearer.token.endpoint.url",
    "sasl.password",
    "sasl.username",
    "security.protocol",
    "session.timeout.ms",
    "socket.timeout.ms",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.key.password",
    "transaction.timeout.ms",
];

/// One name for each property. Two names for one would reach librdkafka in no fixed order.
pub fn canonical(name: &str) -> &str {
    // librdkafka takes a topic's properties with this prefix too.
    let name = name.strip_prefix("topic.").filter(|rest| exists(rest) && !is_global(name)).unwrap_or(name);
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, canonical)| canonical)
}

fn is_global(name: &str) -> bool {
    name.starts_with("topic.metadata.") || name == "topic.blacklist"
}

/// The properties that the gate sets itself.
pub fn reserved() -> impl Iterator<Item = &'static str> {
    RESERVED.iter().map(|(name, ..)| *name)
}

/// The properties for TLS and SASL that librdkafka and the gate's own connections both follow.
pub fn for_security() -> impl Iterator<Item = &'static str> {
    TLS_PROPERTIES.into_iter().chain(LOGIN_PROPERTIES)
}

pub fn exists(name: &str) -> bool {
    !matches!(try_out(name, ""), Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)))
}

pub fn is_secret(name: &str) -> bool {
    let words = ["password", "passphrase", "secret", "key.pem", ".config", ".extensions", ".url", "username"];
    words.iter().any(|word| name.contains(word))
}

/// `name` is [`canonical`].
pub fn check(name: &str, value: &str) -> Result<Accepted, String> {
    if let Some((_, agreeing, why)) = RESERVED.iter().find(|(reserved, ..)| *reserved == name) {
        let agrees = agreeing.iter().any(|agreeing| agreeing.eq_ignore_ascii_case(value));
        return if agrees { Ok(Accepted::Redundant) } else { Err(format!("refused, because {why}")) };
    }
    try_out(name, value).map_err(|error| explain(name, &error))?;
    let secures =
        ["ssl.", "sasl.", "https.", "enable.ssl.", "enable.sasl."].iter().any(|it| name.starts_with(it));
    if secures && !for_security().any(|supported| supported == name) {
        return Err(
            "the gate's own connections do not support it. docs/security.md lists what they do".into()
        );
    }
    if name == "https.ca.location" && (value == "probe" || std::path::Path::new(value).is_dir()) {
        return Err("expected a PEM file. Leave it out to trust the system's authorities".into());
    }
    // librdkafka reads as far as the digits go, so `30s` would be 30 ms.
    let is_amount =
        [".ms", ".bytes", ".kbytes", ".messages", ".size", ".seconds"].iter().any(|end| name.ends_with(end));
    if is_amount && value.trim().parse::<f64>().is_err() {
        return Err("expected a plain number, in the unit that the name ends with".into());
    }
    Ok(Accepted::PassOn)
}

/// Finds what librdkafka would report only on connecting, or never.
pub fn check_together(connection: &ConnectionConfig) -> Result<(), String> {
    let get = |name| connection.property(name);
    let has_login = get("sasl.username").is_some() && get("sasl.password").is_some();
    match get("sasl.mechanism") {
        _ if connection.uses_tokens() => check_oauth(connection),
        _ if !matches!(connection.token_source, TokenSource::Provider) => Err(format!(
            "{LOCAL_TOKEN} needs the property `security.protocol` to be SASL_SSL or SASL_PLAINTEXT, and \
             `sasl.mechanism` to be OAUTHBEARER. Leave them out to get SASL_SSL and OAUTHBEARER"
        )),
        _ if !connection.uses_sasl() => Ok(()),
        Some("PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512") if has_login => Ok(()),
        Some("PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512") => {
            Err("This `sasl.mechanism` needs the properties `sasl.username` and `sasl.password`".into())
        }
        _ => Err(
            "SASL needs the property `sasl.mechanism`: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"
                .into(),
        ),
    }
}

fn check_oauth(connection: &ConnectionConfig) -> Result<(), String> {
    let is_valid = |(key, value): &(String, String)| {
        let is_word = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphabetic());
        is_word && key != "auth" && value.bytes().all(|byte| matches!(byte, b' '..=b'~'))
    };
    if !connection.extensions().iter().all(is_valid) {
        return Err(
            "`sasl.oauthbearer.extensions`: expected KEY=VALUE,KEY=VALUE, with keys of letters".into()
        );
    }
    let get = |name| connection.property(&format!("sasl.oauthbearer.{name}"));
    let is_local = !matches!(connection.token_source, TokenSource::Provider);
    match (is_local, connection.is_one_of("sasl.oauthbearer.method", &["oidc"])) {
        (true, false) => Ok(()),
        (true, true) => Err(format!("{LOCAL_TOKEN} replaces `sasl.oauthbearer.method` = oidc: set only one")),
        (false, false) => Err(format!(
            "OAUTHBEARER needs {LOCAL_TOKEN}, or the property `sasl.oauthbearer.method` set to oidc"
        )),
        (false, true) => {
            match ["token.endpoint.url", "client.id", "client.secret"]
                .into_iter()
                .find(|name| get(*name).is_none())
            {
                Some(name) => Err(format!("oidc needs the property `sasl.oauthbearer.{name}`")),
                None if get("token.endpoint.url").is_some_and(is_http) => Ok(()),
                None => Err("`sasl.oauthbearer.token.endpoint.url`: expected an http or https URL".into()),
            }
        }
    }
}

fn is_http(url: &str) -> bool {
    reqwest::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

fn try_out(name: &str, value: &str) -> Result<(), KafkaError> {
    ClientConfig::new().set(name, value).create_native_config().map(drop)
}

/// librdkafka's own description may quote the value, so only its harmless parts are used.
fn explain(name: &str, error: &KafkaError) -> String {
    let KafkaError::ClientConfig(result, description, ..) = error else {
        return "it holds a NUL character".into();
    };
    if *result == RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN {
        let nearest = COMMON.iter().min_by_key(|common| strsim::damerau_levenshtein(name, common));
        return match nearest.filter(|common| strsim::normalized_damerau_levenshtein(name, common) >= 0.7) {
            Some(common) => format!("librdkafka has no such property. Did you mean `{common}`?"),
            None => "librdkafka has no such property".into(),
        };
    }
    match (name, description.rsplit_once("outside allowed range ")) {
        ("sasl.jaas.config", _) => "that is Java's; set `sasl.username` and `sasl.password`".into(),
        ("ssl.truststore.location", _) => "that is Java's; set `ssl.ca.location` to a PEM file".into(),
        ("security.protocol", _) => "expected PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL".into(),
        ("compression.type", _) => "expected none, gzip, snappy, lz4 or zstd".into(),
        (_, Some((_, range))) => format!("it must be in the range {}", range.trim()),
        _ if description.contains("not supported in this build") => {
            "this build of librdkafka lacks it".into()
        }
        _ => "librdkafka does not accept this value".into(),
    }
}
