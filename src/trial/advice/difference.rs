//! Finds the one field in which two versions' content differs.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;

use crate::event::json::{Canonical, Pointer};
use crate::event::{self, Field, Record, excerpt, unframed};
use crate::rule::{Root, RuleSettings, Selector};

/// Each level reads its values again, so depth and size are bounded.
const MAX_DEPTH: usize = 12;
const MAX_BYTES: usize = 64 << 10;

pub struct Difference {
    /// A selector to exclude.
    pub selector: String,
    pub values: [String; 2],
}

/// The part of a payload that a rule hashes.
pub struct Hashed {
    root: Root,
    content: Vec<Pointer>,
    excluded: Vec<Pointer>,
}

impl Hashed {
    pub fn new(settings: &RuleSettings) -> Self {
        let pointers = |selectors: &[String], wanted| {
            let below = |text: &String| match Selector::parse("rule", text) {
                Ok(Selector::Payload(root, pointer)) if root == wanted && settings.hash_from.is_none() => {
                    Some(pointer)
                }
                _ => None,
            };
            selectors.iter().filter_map(below).collect::<Vec<_>>()
        };
        let root = if pointers(&settings.content, Root::Value).is_empty() { Root::Data } else { Root::Value };
        Self { root, content: pointers(&settings.content, root), excluded: pointers(&settings.exclude, root) }
    }

    /// The JSON to compare later.
    pub fn payload(&self, record: &Record) -> Option<Box<RawValue>> {
        let value = record.value.filter(|value| value.len() <= MAX_BYTES && !self.content.is_empty())?;
        let data = event::data(record).filter(|_| self.root == Root::Data);
        serde_json::from_slice(unframed(data.as_deref().unwrap_or(value))).ok()
    }

    /// A field that is all of the content is no candidate: without it, no update would proceed.
    pub fn only_difference(&self, old: &RawValue, new: &RawValue) -> Option<Difference> {
        let mut found = Differences::default();
        self.compare([Some(old), Some(new)], &Paths::default(), &mut found);
        let (pointer, values) = found.fields.pop_first()?;
        let is_alone = found.fields.is_empty() && !found.chosen_field_differs;
        (is_alone && found.any_equal)
            .then(|| Difference { selector: format!("{}:{pointer}", self.root.name()), values })
    }

    /// Stops once it has found two.
    fn compare(&self, pair: Pair, paths: &Paths, found: &mut Differences) {
        let is_hashed = self.content.iter().any(|content| content.seen_from(&paths.exact).is_some());
        let covers = |excluded: &Pointer| excluded.seen_from(&paths.exact).is_some_and(|rest| rest.is_root());
        if found.fields.len() > 1 || !is_hashed || self.excluded.iter().any(covers) {
            return;
        }
        if pair[0].map(meaning) == pair[1].map(meaning) {
            found.any_equal = true;
        } else if let Some(children) = children(pair, paths).filter(|_| paths.depth < MAX_DEPTH) {
            children.iter().for_each(|(pair, paths)| self.compare(*pair, paths, found));
        } else if self
            .content
            .iter()
            .any(|content| paths.exact.seen_from(content).is_some_and(|rest| rest.is_root()))
        {
            found.chosen_field_differs = true;
        } else {
            found.fields.entry(paths.general.to_string()).or_insert_with(|| pair.map(shown));
        }
    }
}

#[derive(Default)]
struct Differences {
    /// The two values of each field that differs, by its pointer.
    fields: BTreeMap<String, [String; 2]>,
    /// What `rule.content` itself names cannot be excluded.
    chosen_field_differs: bool,
    any_equal: bool,
}

type Pair<'a> = [Option<&'a RawValue>; 2];

#[derive(Default)]
struct Paths {
    exact: Pointer,
    /// With `*` for each array index.
    general: Pointer,
    depth: usize,
}

impl Paths {
    fn child(&self, exact: &str, general: &str) -> Self {
        Self { exact: self.exact.child(exact), general: self.general.child(general), depth: self.depth + 1 }
    }
}

/// The members of two objects, or the elements of two arrays of one length.
fn children<'a>(pair: Pair<'a>, paths: &Paths) -> Option<Vec<(Pair<'a>, Paths)>> {
    let texts = [pair[0]?.get(), pair[1]?.get()];
    if let [Ok(old), Ok(new)] = texts.map(serde_json::from_str::<BTreeMap<String, &RawValue>>) {
        let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let member =
            |name: &String| ([old.get(name).copied(), new.get(name).copied()], paths.child(name, name));
        return Some(names.into_iter().map(member).collect());
    }
    let [Ok(old), Ok(new)] = texts.map(serde_json::from_str::<Vec<&RawValue>>) else { return None };
    let element = |index: usize| ([Some(old[index]), Some(new[index])], paths.child(&index.to_string(), "*"));
    (old.len() == new.len()).then(|| (0..old.len()).map(element).collect())
}

fn meaning(value: &RawValue) -> [u8; 32] {
    let mut canonical = Canonical::default();
    canonical.value(value.get().as_bytes(), None);
    canonical.sha256()
}

fn shown(value: Option<&RawValue>) -> String {
    let Some(field) = value.map(|value| Field::Json(value.get().as_bytes())) else { return "nothing".into() };
    excerpt(&field.text().unwrap_or(field.bytes().into()))
}
