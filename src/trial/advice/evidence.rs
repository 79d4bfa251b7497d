//! Counts how often each suspect was seen, and keeps its first example.

use std::collections::BTreeMap;

/// Payloads that use ids as member names would otherwise add a suspect each.
const MAX_SUSPECTS: usize = 16;

#[derive(Default)]
pub struct Evidence<T>(BTreeMap<T, (u64, String)>);

impl<T: Ord> Evidence<T> {
    pub fn add(&mut self, suspect: T, example: impl FnOnce() -> String) {
        if self.0.len() < MAX_SUSPECTS || self.0.contains_key(&suspect) {
            self.0.entry(suspect).or_insert_with(|| (0, example())).0 += 1;
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.0.keys()
    }

    pub fn count(&self, suspect: &T) -> u64 {
        self.0.get(suspect).map_or(0, |(count, _)| *count)
    }

    /// The suspect seen most often, with its count and example.
    pub fn strongest(&self) -> Option<(&T, u64, String)> {
        let (suspect, (count, example)) = self.0.iter().max_by_key(|(_, (count, _))| count)?;
        Some((suspect, *count, example.clone()))
    }
}
