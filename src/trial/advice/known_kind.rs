//! Records of a kind that needs certain settings, whether or not the rule can read them.

use super::{Advice, Throttle};
use crate::event::schema::SchemaFrame;
use crate::event::{Record, json, unframed};
use crate::rule::recognition::Recognised;
use crate::rule::{Mode, Rule};
use crate::trial::Source;

#[derive(Default)]
pub struct KnownKind {
    throttle: Throttle,
    tried: u64,
    recognised: u64,
    first: Option<(Source, Recognised)>,
}

impl KnownKind {
    #[inline]
    pub fn observe(&mut self, rule: &Rule, source: Source, record: &Record, is_valid: bool) {
        if record.value.is_none() || !self.throttle.admits() {
            return;
        }
        let (recogniser, settings) = (rule.recogniser(), rule.settings());
        let notification = || recogniser.notification.read(record)?.whole_rule(settings);
        let found = framed(rule, record, is_valid)
            .or_else(|| recogniser.debezium.misfit(record, settings))
            .or_else(|| if is_valid { None } else { notification() });
        self.tried += 1;
        if let Some(found) = found {
            self.recognised += 1;
            self.first.get_or_insert((source, found));
        }
    }

    /// A few such records among others are no reason to change the rule.
    pub fn advice(&self) -> Option<Advice> {
        let (source, Recognised { kind, remedy }) = self.first.as_ref()?;
        (self.recognised * 2 >= self.tried).then(|| Advice {
            finding: "These records need other settings, or events would be lost or repeated.".into(),
            example: format!("{source} is {kind}"),
            remedy: remedy.clone(),
        })
    }
}

fn framed(rule: &Rule, record: &Record, is_valid: bool) -> Option<Recognised> {
    let (value, settings) = (record.value?, rule.settings());
    let frame = SchemaFrame::find(record.headers.get(SchemaFrame::VALUE_HEADER), value).ok()??;
    // Pointers work on framed JSON as it is, but the whole value is compared with its prefix.
    let is_json =
        matches!(json::token(unframed(value), 0), (b'{', _)) && value.trim_ascii_end().ends_with(b"}");
    let hashes_prefix =
        frame.start > 0 && settings.content.iter().any(|it| it == "value") && settings.exclude.is_empty();
    let ignores_content = is_valid && (settings.mode == Mode::FirstSeen || settings.hash_from.is_some());
    if rule.schemas().is_some() || ignores_content || is_json && !hashes_prefix {
        return None;
    }
    let framing = if frame.start == 0 { "header" } else { "prefix" };
    let time = match &*settings.time {
        "timestamp" => ". Then take rule.time from a value: pointer, since a replay has a new timestamp",
        _ => "",
    };
    Some(Recognised {
        kind: format!("in a schema registry's framing: its {framing} names schema {}", frame.id),
        remedy: format!(
            "To read its fields and compare it by meaning, set schema.registry to the registry's URL{time}"
        ),
    })
}
