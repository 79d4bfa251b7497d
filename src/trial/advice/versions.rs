//! Compares each event of a sampled id with the last one forwarded, for the advice that needs both.

use super::difference::{Difference, Hashed, differences};
use super::sample::Sample;
use super::{Observed, order_selectors};
use crate::event::Record;
use crate::event::time::parse_rfc3339;
use crate::rule::{Action, Facts, Probe, Reason, Rule, id_text};
use crate::trial::Source;

/// Comparing is slow beside deciding, and this much of it is evidence enough. The first holds for each reason.
const MAX_COMPARISONS: u64 = 1000;
const MAX_COMPARED_BYTES: usize = 8 << 20;
const MAX_FOLLOWED: u64 = 100_000;
const MAX_CONTENTS: usize = 64;

/// An id's last forwarded event. It is parsed only when it is compared.
struct Version {
    source: Source,
    packed: Vec<u8>,
    facts: Facts,
    /// The start of each content hash that was forwarded for the id, to tell a replay from a loss.
    contents: Vec<[u8; 8]>,
}

/// An event and the last one forwarded before it. Each pair of attributes starts with the earlier record's.
pub struct VersionPair<'a> {
    pub observed: &'a Observed<'a>,
    earlier_source: Source,
    /// Whether the event's time or order is after the forwarded one's.
    pub is_later: bool,
    /// Whether it is before.
    pub is_earlier: bool,
    pub event_ids: [Option<String>; 2],
    pub types: [Option<String>; 2],
    pub subjects: [Option<String>; 2],
    pub differences: Vec<Difference>,
}

impl VersionPair<'_> {
    /// `values` completes "have".
    pub fn example(&self, values: &str) -> String {
        let (source, id) = (self.observed.provenance.source, id_text::excerpt(self.observed.id));
        format!("{} and {source}, of the id {id}, have {values}", self.earlier_source)
    }
}

pub struct Versions {
    pub hashed: Hashed,
    order: Vec<String>,
    probe: Probe<4>,
    ids: Sample<Version>,
    followed: u64,
    /// By reason.
    comparisons: [u64; Reason::ALL.len()],
    compared_bytes: usize,
}

impl Versions {
    pub fn new(rule: &Rule) -> Self {
        let hashed = Hashed::new(rule.settings());
        Self {
            probe: Probe::new(["id", "type", "subject", hashed.root.name()], rule.schemas()),
            hashed,
            order: order_selectors(rule.settings()),
            ids: Sample::default(),
            followed: 0,
            comparisons: Default::default(),
            compared_bytes: 0,
        }
    }

    /// Whether the field changes with each version or delivery, whatever the entity's state.
    pub fn is_stamp(&self, field: &Difference) -> bool {
        let is_time = |value: &String| parse_rfc3339(value.as_bytes()).is_ok();
        let selector = self.hashed.selector(&field.path.exact);
        // Beside the field that the rule takes, a plain record's `id` is the event's own.
        selector == "value:/id"
            || field.name.is_delivery_noise()
            || field.name.is_counter()
            || field.values.iter().all(|value| value.as_ref().is_some_and(is_time))
            || self.order.iter().any(|order| order.split(" | ").any(|order| order == selector))
    }

    #[inline]
    pub fn observe<'a>(&mut self, observed: &'a Observed) -> Option<VersionPair<'a>> {
        let has_budget = self.followed < MAX_FOLLOWED && self.compared_bytes < MAX_COMPARED_BYTES;
        if !has_budget || !self.ids.follows(&observed.id_hash.0) {
            return None;
        }
        self.followed += 1;
        let pair = self.compare(observed);
        if observed.reason.action() == Action::Proceed {
            self.remember(observed);
        }
        pair
    }

    fn compare<'a>(&mut self, observed: &'a Observed) -> Option<VersionPair<'a>> {
        let (old, content) = (self.ids.get(&observed.id_hash.0)?, content(observed.facts)?);
        let may_be_replay = old.contents.len() == MAX_CONTENTS || old.contents.contains(&content);
        let comparisons = &mut self.comparisons[observed.reason as usize];
        if *comparisons == MAX_COMPARISONS
            || old.facts.hash.is_none()
            || observed.reason == Reason::StaleData && may_be_replay
        {
            return None;
        }
        *comparisons += 1;
        self.compared_bytes += observed.record.size();
        let [old_id, old_type, old_subject, old_payload] =
            self.probe.read(&Record::unpack(&mut &*old.packed)?);
        let [new_id, new_type, new_subject, new_payload] = self.probe.read(&observed.record);
        let order =
            (observed.facts.time_ns, &observed.facts.order).cmp(&(old.facts.time_ns, &old.facts.order));
        Some(VersionPair {
            observed,
            earlier_source: old.source,
            is_later: order.is_gt(),
            is_earlier: order.is_lt(),
            event_ids: [old_id, new_id],
            types: [old_type, new_type],
            subjects: [old_subject, new_subject],
            differences: differences([old_payload.as_deref(), new_payload.as_deref()]),
        })
    }

    fn remember(&mut self, Observed { provenance, record, id_hash, facts, .. }: &Observed) {
        let mut contents = self.ids.get(&id_hash.0).map_or(Vec::new(), |old| old.contents.clone());
        contents.extend(content(facts).filter(|_| contents.len() < MAX_CONTENTS));
        let mut packed = Vec::with_capacity(record.size() + 20);
        record.pack(&mut packed);
        let bytes = packed.len() + size_of_val(&*contents) + facts.order.len();
        let version = Version { source: provenance.source, packed, facts: (*facts).clone(), contents };
        self.ids.insert(id_hash.0, version, bytes);
    }
}

fn content(facts: &Facts) -> Option<[u8; 8]> {
    facts.hash?.first_chunk().copied()
}
