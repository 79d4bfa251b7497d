//! What a JSON member's name says of its purpose.

const TIME: &[&str] = &["at", "on", "time", "timestamp", "ts", "date", "now", "utc", "ms", "millis"];
const IDENTIFIER: &[&str] = &["id", "uuid", "guid", "key", "number", "sku"];
const COUNTER: &[&str] =
    &["version", "revision", "rev", "seq", "sequence", "offset", "pos", "position", "lsn"];
const LABEL: &[&str] = &["type", "kind", "event", "action", "object", "resource", "entity", "topic"];
const LINK: &[&str] = &["url", "uri", "href", "self", "link"];
/// These are about the delivery, whatever follows them.
const TRANSPORT: &[&str] = &[
    "try",
    "retry",
    "retries",
    "attempt",
    "redelivered",
    "trace",
    "traceid",
    "traceparent",
    "tracestate",
    "span",
    "spanid",
    "correlation",
    "nonce",
    "signature",
];
/// These are about the delivery when an id or a time follows them.
const CARRIER: &[&str] = &["message", "msg", "event", "request", "batch", "run", "kafka"];
/// These are about the delivery when a time follows them. A producer may stamp `updatedAt` on every export.
const HANDLING: &[&str] = &[
    "sent",
    "send",
    "published",
    "publish",
    "emitted",
    "produced",
    "exported",
    "export",
    "fetched",
    "polled",
    "checked",
    "generated",
    "processed",
    "ingested",
    "ingest",
    "ingestion",
    "synced",
    "sync",
    "extracted",
    "retrieved",
    "updated",
    "modified",
    "occurred",
];

/// A name's words in lower case, from `camelCase`, `snake_case` or the like.
pub struct FieldName(Vec<String>);

impl FieldName {
    pub fn new(name: &str) -> Self {
        let mut spaced = String::new();
        for character in name.chars() {
            if character.is_uppercase() && spaced.ends_with(char::is_lowercase) {
                spaced.push(' ');
            }
            spaced.push(if character.is_alphanumeric() { character } else { ' ' });
        }
        Self(spaced.split_whitespace().map(str::to_lowercase).collect())
    }

    pub fn has_any(&self, words: &[&str]) -> bool {
        self.0.iter().any(|word| words.contains(&word.as_str()))
    }

    fn has_only(&self, lists: &[&[&str]]) -> bool {
        self.0.iter().all(|word| lists.iter().any(|list| list.contains(&word.as_str())))
    }

    fn ends_with_any(&self, words: &[&str]) -> bool {
        self.0.last().is_some_and(|word| words.contains(&word.as_str()))
    }

    /// Every word must fit, since `emailSentAt` and `loginAttempt` are real changes.
    pub fn is_delivery_noise(&self) -> bool {
        let is_transport = self.has_any(TRANSPORT)
            && self.has_only(&[TRANSPORT, CARRIER, HANDLING, IDENTIFIER, TIME, &["delivery", "count"]]);
        let is_carrier_id =
            self.has_any(CARRIER) && self.is_identifier() && self.has_only(&[CARRIER, IDENTIFIER]);
        is_transport || is_carrier_id || self.is_handling_time()
    }

    /// Whether it tells when the record was written or sent.
    pub fn is_handling_time(&self) -> bool {
        let is_vague = self.0 == ["on"] || self.0 == ["date"];
        self.ends_with_any(TIME) && !is_vague && self.has_only(&[TIME, HANDLING, CARRIER, &["last"]])
    }

    pub fn is_identifier(&self) -> bool {
        self.ends_with_any(IDENTIFIER)
    }

    pub fn is_counter(&self) -> bool {
        self.has_any(COUNTER)
    }

    /// Whether it says what kind of thing changed, or where to fetch it.
    pub fn is_label(&self) -> bool {
        self.ends_with_any(LINK) || !self.0.is_empty() && self.has_only(&[LABEL])
    }
}
