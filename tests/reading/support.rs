//! Builds records, and decides on them from empty state.

use std::collections::HashMap;
use std::sync::Arc;

use dedup_gate::event::schema::SchemaSource;
use dedup_gate::event::{HeadersBuf, Record};
use dedup_gate::rule::{Facts, IdHash, Invalid, Reason, Rule, RuleSettings, Scratch, Situation, Stored};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

/// 2026-06-01T00:00:00Z.
pub const NOW_MS: i64 = 1_780_272_000_000;
pub const TIME: &str = "2026-03-14T09:20:01Z";
pub const TIME_NS: i128 = 1_773_480_001_000_000_000;

#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: HeadersBuf,
    pub timestamp_ms: i64,
}

impl Sample {
    pub fn key(self, key: impl AsRef<[u8]>) -> Self {
        Self { key: Some(key.as_ref().to_vec()), ..self }
    }

    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.push(name.as_bytes(), Some(value.as_ref()));
        self
    }

    pub fn labelled(self, content_type: &str) -> Self {
        self.header("content-type", content_type)
    }

    pub fn record(&self) -> Record<'_> {
        let Self { key, value, headers, timestamp_ms } = self;
        Record {
            key: key.as_deref(),
            value: value.as_deref(),
            headers: headers.as_headers(),
            timestamp_ms: *timestamp_ms,
        }
    }
}

pub fn plain(value: impl AsRef<[u8]>) -> Sample {
    Sample { value: Some(value.as_ref().to_vec()), ..Sample::default() }
}

/// An event about `s` at [`TIME`], with no content type.
pub fn binary(data: impl AsRef<[u8]>) -> Sample {
    let attributes = [("ce_specversion", "1.0"), ("ce_type", "t"), ("ce_subject", "s"), ("ce_time", TIME)];
    attributes.into_iter().fold(plain(data), |sample, (name, value)| sample.header(name, value))
}

/// The same event as [`binary`]. `members` come last, so they override.
pub fn structured(members: &str) -> Sample {
    let comma = if members.is_empty() { "" } else { "," };
    plain(format!(r#"{{"specversion":"1.0","type":"t","subject":"s","time":"{TIME}"{comma}{members}}}"#))
}

pub fn with_data(data: &str) -> Sample {
    structured(&format!(r#""data":{data}"#))
}

pub fn compile(settings: Value) -> Result<Rule, String> {
    Rule::compile(&serde_json::from_value::<RuleSettings>(settings).unwrap())
}

pub struct Gate {
    rule: Rule,
    scratch: Scratch,
    state: HashMap<IdHash, Stored>,
}

impl Default for Gate {
    fn default() -> Self {
        Self::new(json!({}))
    }
}

impl Gate {
    pub fn new(settings: Value) -> Self {
        Self { rule: compile(settings).unwrap(), scratch: Scratch::default(), state: HashMap::new() }
    }

    pub fn with_schemas(self, schemas: Arc<dyn SchemaSource>) -> Self {
        Self { rule: self.rule.with_schemas(Some(schemas)), ..self }
    }

    pub fn read(&mut self, sample: &Sample) -> Result<(Vec<u8>, Facts), Invalid> {
        let mut ids = b"earlier".to_vec();
        let facts = self.rule.read(&sample.record(), NOW_MS, &mut self.scratch, &mut ids);
        let id = ids.strip_prefix(b"earlier").unwrap().to_vec();
        assert_eq!(id.is_empty(), facts.is_err());
        Ok((id, facts?))
    }

    pub fn id(&mut self, sample: &Sample) -> String {
        String::from_utf8(self.read(sample).unwrap().0).unwrap()
    }

    pub fn time(&mut self, sample: &Sample) -> i128 {
        self.read(sample).unwrap().1.time_ns
    }

    pub fn hash(&mut self, sample: &Sample) -> [u8; 32] {
        self.read(sample).unwrap().1.hash.unwrap()
    }

    #[track_caller]
    pub fn refuses(&mut self, sample: &Sample, code: &str, says: &str) {
        let invalid = self.read(sample).unwrap_err();
        assert!(invalid.code == code && invalid.message.contains(says), "{invalid:?}");
    }

    /// Samples of one group hash alike, and those of different groups do not.
    #[track_caller]
    pub fn sorts_into(&mut self, groups: &[&[Sample]]) {
        let mut seen = HashMap::new();
        for (index, group) in groups.iter().enumerate() {
            let first = self.hash(&group[0]);
            assert_eq!(seen.insert(first, index), None, "group {index} hashes like an earlier one");
            for (position, sample) in group.iter().enumerate() {
                assert_eq!(self.hash(sample), first, "sample {position} differs from its group {index}");
            }
        }
    }

    #[track_caller]
    pub fn expect(&mut self, steps: &[(Sample, Reason)]) {
        for (step, (sample, reason)) in steps.iter().enumerate() {
            assert_eq!(self.decide(sample), *reason, "step {step}");
        }
    }

    pub fn decide(&mut self, sample: &Sample) -> Reason {
        self.try_decide(sample, false).unwrap_or(Reason::Invalid)
    }

    pub fn try_decide(&mut self, sample: &Sample, is_forced: bool) -> Result<Reason, Invalid> {
        let (id, facts) = self.read(sample)?;
        let id = IdHash::of(&id);
        let [truncate, head] = self.rule.shared_ids(0).unwrap_or_default();
        let [stored, truncate, old_head] = [id, truncate, head].map(|id| self.state.get(&id).cloned());
        let situation = Situation { stored, truncate, head: old_head, is_forced, ..Situation::default() };
        let decision = self.rule.decide(&facts, situation)?;
        self.state.extend(decision.stored.map(|stored| (id, stored)));
        self.state.extend(decision.head.map(|stored| (head, stored)));
        Ok(decision.reason)
    }
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
