//! Finds the fields in which two payloads differ, and whether the rule hashes each.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;

use super::both;
use crate::event::json::{Canonical, Pointer};
use crate::event::{Field, unframed};
use crate::rule::recognition::FieldName;
use crate::rule::{Root, RuleSettings, Selector};

/// Each level reads its values again, so depth is bounded.
const MAX_DEPTH: usize = 12;
const MAX_DIFFERENCES: usize = 32;

#[derive(Clone, Default)]
pub struct FieldPath {
    pub exact: Pointer,
    /// With `*` for each array index.
    pub general: Pointer,
    /// As far as the first array, whose length may vary.
    pub outside_arrays: Pointer,
    name: String,
    depth: usize,
}

pub struct Difference {
    pub path: FieldPath,
    pub name: FieldName,
    /// As text. `None` for a missing or null field.
    pub values: [Option<String>; 2],
}

impl Difference {
    /// Such as `"1" and nothing`.
    pub fn shown(&self) -> String {
        both(&self.values)
    }

    pub fn has_both_values(&self) -> bool {
        self.values.iter().all(Option::is_some)
    }
}

/// The part of a payload that a rule hashes.
pub struct Hashed {
    pub root: Root,
    content: Vec<Pointer>,
    excluded: Vec<Pointer>,
}

impl Hashed {
    pub fn new(settings: &RuleSettings) -> Self {
        let content = settings.hash_from.as_ref().map_or(&settings.content[..], std::slice::from_ref);
        let root = if pointers(content, Root::Value).is_empty() { Root::Data } else { Root::Value };
        Self { root, content: pointers(content, root), excluded: pointers(&settings.exclude, root) }
    }

    pub fn selector(&self, pointer: &Pointer) -> String {
        selector(self.root, pointer)
    }

    pub fn includes(&self, field: &Pointer) -> bool {
        self.content.iter().any(|content| content.seen_from(field).is_some())
            && self.exclusion(field).is_none()
    }

    /// The excluded pointer that takes in `field`.
    pub fn exclusion(&self, field: &Pointer) -> Option<&Pointer> {
        self.excluded.iter().find(|excluded| excluded.seen_from(field).is_some_and(|rest| rest.is_root()))
    }

    /// Whether `rule.content` itself names `field`, which then cannot be excluded.
    pub fn names(&self, field: &Pointer) -> bool {
        self.content.iter().any(|content| content.after(field).is_some())
    }
}

pub fn selector(root: Root, pointer: &Pointer) -> String {
    if pointer.is_root() { root.name().into() } else { format!("{}:{pointer}", root.name()) }
}

fn pointers(selectors: &[String], wanted: Root) -> Vec<Pointer> {
    let of_one = |text: &String| match Selector::parse("rule", text) {
        Ok(Selector::Payload(root, pointer)) if root == wanted => vec![pointer],
        Ok(Selector::Alternatives(texts)) => pointers(&texts, wanted),
        _ => Vec::new(),
    };
    selectors.iter().flat_map(of_one).collect()
}

/// A payload that is not JSON is compared as one field.
pub fn differences(payloads: [Option<&str>; 2]) -> Vec<Difference> {
    let json = payloads.map(|payload| {
        let parsed = serde_json::from_slice(unframed(payload?.as_bytes()));
        parsed.or_else(|_| serde_json::value::to_raw_value(&payload)).ok()
    });
    let mut found = Vec::new();
    compare(json.each_ref().map(Option::as_deref), FieldPath::default(), &mut found);
    found
}

type Pair<'a> = [Option<&'a RawValue>; 2];

fn compare(pair: Pair, path: FieldPath, found: &mut Vec<Difference>) {
    if found.len() == MAX_DIFFERENCES {
        return;
    }
    if let [Some(old), Some(new)] = pair.map(embedded) {
        compare([Some(&old), Some(&new)], path, found);
    } else if let Some(children) = children(pair, &path).filter(|_| path.depth < MAX_DEPTH) {
        children.into_iter().for_each(|(pair, path)| compare(pair, path, found));
    } else if pair[0].map(meaning) != pair[1].map(meaning) {
        found.push(Difference { name: FieldName::new(&path.name), path, values: pair.map(text) });
    }
}

/// The members of two objects, or the elements of two arrays of one length, unless they are spelt alike.
fn children<'a>(pair: Pair<'a>, path: &FieldPath) -> Option<Vec<(Pair<'a>, FieldPath)>> {
    let texts = [pair[0]?.get(), pair[1]?.get()];
    let child = |pair: Pair<'a>, step: &str, is_element: bool| {
        let is_in_array = is_element || path.outside_arrays != path.exact;
        (pair[0].map(RawValue::get) != pair[1].map(RawValue::get)).then(|| {
            let child = FieldPath {
                exact: path.exact.child(step),
                general: path.general.child(if is_element { "*" } else { step }),
                outside_arrays: if is_in_array {
                    path.outside_arrays.clone()
                } else {
                    path.exact.child(step)
                },
                name: if is_element { path.name.clone() } else { step.into() },
                depth: path.depth + 1,
            };
            (pair, child)
        })
    };
    if let [Ok(old), Ok(new)] = texts.map(serde_json::from_str::<BTreeMap<String, &RawValue>>) {
        let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let member = |name: &String| child([old.get(name).copied(), new.get(name).copied()], name, false);
        return Some(names.into_iter().filter_map(member).collect());
    }
    let [Ok(old), Ok(new)] = texts.map(serde_json::from_str::<Vec<&RawValue>>) else { return None };
    let element = |index: usize| child([Some(old[index]), Some(new[index])], &index.to_string(), true);
    (old.len() == new.len()).then(|| (0..old.len()).filter_map(element).collect())
}

/// The object in a string that holds JSON.
fn embedded(value: Option<&RawValue>) -> Option<Box<RawValue>> {
    let text: String =
        serde_json::from_str(Some(value?.get()).filter(|json| json.starts_with("\"{"))?).ok()?;
    RawValue::from_string(text).ok()
}

fn meaning(value: &RawValue) -> [u8; 32] {
    let mut canonical = Canonical::default();
    canonical.value(value.get().as_bytes(), None);
    canonical.sha256()
}

fn text(value: Option<&RawValue>) -> Option<String> {
    let field = Some(Field::Json(value?.get().as_bytes())).filter(|field| !field.is_null())?;
    Some(String::from_utf8_lossy(&field.text().unwrap_or(field.bytes().into())).into_owned())
}
