//! What a setting's type does not say: limits, and settings that depend on each other.

use std::time::Duration;

use bytesize::ByteSize;
use secrecy::ExposeSecret;

use super::Settings;
use crate::kafka::properties;
use crate::rule::Rule;

/// Kafka's limit.
const LONGEST_TOPIC: usize = 249;
/// Leaves room for the rest of the gate's topic names.
const LONGEST_COMPONENT: usize = 200;
const LONGEST_RETENTION: Duration = Duration::from_hours(36_500 * 24);

impl Settings {
    pub(super) fn problems(&self) -> Vec<String> {
        let broken = self
            .limits()
            .into_iter()
            .chain(self.topic_limits())
            .chain(self.schema.limits())
            .filter(|(_, holds, _)| !holds);
        let worded = broken.map(|(key, _, limit)| match self.sources.get(key) {
            Some(source) => format!("`{key}` ({source}): {limit}"),
            None => format!("`{key}`: {limit}"),
        });
        worded
            .chain(Rule::compile(&self.rule).err())
            .chain(properties::check_together(&self.kafka.connection()).err())
            .collect()
    }

    /// A key, whether its limit holds, and that limit.
    fn limits(&self) -> Vec<(&'static str, bool, &'static str)> {
        let token = self.http.token.as_ref().map(|token| token.text().expose_secret());
        vec![
            (
                "component",
                is_name(self.component.as_deref(), "-_", LONGEST_COMPONENT),
                "use up to 200 letters (a-z, A-Z), digits, `-` and `_`",
            ),
            (
                "namespace",
                is_name(self.namespace.as_deref(), "-_.:", LONGEST_COMPONENT),
                "use up to 200 letters (a-z, A-Z), digits, `-`, `_`, `.` and `:`",
            ),
            (
                "namespace",
                self.namespace.is_some() || self.output.incident_topic.is_none(),
                "it is required with `output.incident_topic`, since an incident names its owner",
            ),
            ("threads", self.threads.get() <= 1024, "the most is 1024"),
            (
                "kafka.brokers",
                self.kafka.brokers.iter().flat_map(|list| list.split(',')).all(is_broker),
                "expected HOST:PORT, with commas between several",
            ),
            (
                "kafka.oauth_token_command",
                self.kafka.oauth_token_command.is_none() || self.kafka.oauth_token_file.is_none(),
                "set either it or `kafka.oauth_token_file`",
            ),
            ("state.memory", self.state.memory >= ByteSize::mib(16), "the least is 16MiB"),
            (
                "state.retention",
                (Duration::from_millis(1)..=LONGEST_RETENTION).contains(&self.state.retention),
                "it must be from 1ms to 36500d",
            ),
            ("commit.interval", self.commit.interval <= Duration::from_hours(1), "the most is 1h"),
            (
                "http.token",
                token.is_none_or(|token| token.bytes().all(|byte| byte.is_ascii_graphic())),
                "it travels in a header, so use ASCII without spaces",
            ),
        ]
    }

    fn topic_limits(&self) -> Vec<(&'static str, bool, &'static str)> {
        let inputs =
            self.input_topics().unwrap_or_default().into_iter().map(|name| ("input.topic", Some(name)));
        let topics = Vec::from_iter(inputs.chain([
            ("output.topic", self.output.topic.as_deref()),
            ("output.incident_topic", self.output.incident_topic.as_deref()),
        ]));
        let mut limits = Vec::new();
        for (index, &(key, topic)) in topics.iter().enumerate() {
            let Some(name) = topic else { continue };
            limits.extend([
                (
                    key,
                    is_name(topic, "-_.", LONGEST_TOPIC) && !["", ".", ".."].contains(&name),
                    "expected a topic's name: up to 249 letters (a-z, A-Z), digits, `.`, `-` and `_`",
                ),
                (
                    key,
                    topics[..index].iter().all(|(_, earlier)| *earlier != topic),
                    "the input, output and incident topics must all differ",
                ),
                (key, !self.is_own_topic(name), "the gate uses that topic itself"),
            ]);
        }
        limits
    }

    fn is_own_topic(&self, topic: &str) -> bool {
        let own = self.component.as_ref().and_then(|name| topic.strip_prefix(&format!("dedup-gate.{name}.")));
        matches!(own, Some("meta" | "changelog" | "reroute" | "ignored" | "dead-letter"))
    }
}

fn is_name(name: Option<&str>, punctuation: &str, longest: usize) -> bool {
    name.is_none_or(|name| {
        name.len() <= longest && name.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
    })
}

/// As librdkafka reads it: the protocol and the port may be left out.
fn is_broker(broker: &str) -> bool {
    let address = broker.rsplit("://").next().unwrap_or(broker).trim();
    let (host, port) =
        address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, "9092"));
    !host.is_empty() && is_name(Some(host), "-_.:[]%", 255) && port.parse::<u16>().is_ok()
}
