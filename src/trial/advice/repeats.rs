//! Content that repeats under new ids, which means that the id names a delivery.

use serde_json::{Map, Value};

use super::sample::Sample;
use super::{Advice, Observed};
use crate::event::json::Pointer;
use crate::event::{self, Record, attribute};
use crate::rule::IdHash;
use crate::rule::id_text;
use crate::rule::recognition::list_setting;
use crate::trial::Source;

/// The first record that had some content.
struct First {
    source: Source,
    id: IdHash,
    shown_id: String,
    /// What the selectors in [`CANDIDATES`] found.
    candidates: [Option<IdHash>; 2],
}

const CANDIDATES: [&str; 2] = ["subject", "key"];

#[derive(Default)]
pub struct Repeats {
    contents: Sample<First>,
    sampled: u64,
    under_another_id: u64,
    /// An example, and a selector that would make a better id.
    found: Option<(String, Option<String>)>,
}

impl Repeats {
    #[inline]
    pub fn observe(&mut self, observed: &Observed) {
        let content = observed.facts.hash.as_ref().and_then(|hash| hash.first_chunk());
        if let Some(content) = content.filter(|content| self.contents.follows(content)) {
            self.follow(content, observed);
        }
    }

    fn follow(&mut self, content: &[u8; 16], observed: &Observed) {
        let (record, source) = (&observed.record, observed.provenance.source);
        self.sampled += 1;
        let Some(first) = self.contents.get(content) else {
            let first = First {
                source,
                id: observed.id_hash,
                shown_id: id_text::excerpt(observed.id),
                candidates: candidates(record),
            };
            return self.contents.insert(*content, first, size_of::<First>());
        };
        if first.id == observed.id_hash {
            return;
        }
        self.under_another_id += 1;
        self.found.get_or_insert_with(|| {
            let ids = format!("{} and {}", first.shown_id, id_text::excerpt(observed.id));
            let pairs = first.candidates.into_iter().zip(candidates(record)).zip(CANDIDATES);
            let stable = pairs
                .filter(|((then, now), _)| then.is_some() && then == now)
                .map(|(_, name)| name.into())
                .next();
            let example = format!("{} and {source} have the same content, under the ids {ids}", first.source);
            (example, stable.or_else(|| likely_id_field(record)))
        });
    }

    pub fn advice(&self, records: u64, distinct_ids: u64) -> Option<Advice> {
        let (example, better) = self.found.clone()?;
        // A producer's own retries may repeat even a delivery's id, so a few repeats prove nothing.
        let id_repeats = (records - distinct_ids) as f64 / records as f64;
        let content_repeats = self.under_another_id as f64 / self.sampled as f64;
        (id_repeats <= 0.01 && content_repeats > 2.0 * id_repeats).then(|| Advice {
            finding: "Ids hardly ever repeat although content does, so the id may be new for each delivery."
                .into(),
            example,
            remedy: format!(
                "If those are duplicates, take the id from what stays the same, such as rule.id = {}",
                list_setting([better.as_deref().unwrap_or("data:/order/number")])
            ),
        })
    }
}

fn candidates(record: &Record) -> [Option<IdHash>; 2] {
    [attribute(record, "subject").map(|subject| IdHash::of(subject.as_bytes())), record.key.map(IdHash::of)]
}

fn likely_id_field(record: &Record) -> Option<String> {
    let (root, json) =
        event::data(record).map(|data| ("data", data)).or_else(|| Some(("value", record.value?.to_vec())))?;
    let members: Map<String, Value> = serde_json::from_slice(&json).ok()?;
    let sounds_like_id = |name: &str| {
        ["Id", "ID", "_id", "Number", "_number", "Key", "_key"].iter().any(|end| name.ends_with(end))
            || ["id", "number", "key", "sku"].contains(&name)
    };
    let name = members.keys().find(|name| sounds_like_id(name))?;
    Some(format!("{root}:{}", Pointer::default().child(name)))
}
