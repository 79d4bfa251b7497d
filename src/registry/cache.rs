//! The registry's answers. A schema never changes, so it is kept until the cache is full.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::RwLock;

use crate::event::Invalid;
use crate::event::schema::{Schema, SchemaId};

/// An id that gave no schema is asked for again after this long, since the schema may be imported later.
const MISS_LIFETIME: Duration = Duration::from_mins(1);
/// A faulty producer can register a new schema for each record.
const MAX_TEXT_BYTES: usize = 32 << 20;
/// Roughly the memory of a compiled schema, besides what grows with its text.
const ENTRY_BYTES: usize = 8 << 10;

/// The schema, or why records that name it are dead letters.
pub type SchemaAnswer = Result<Arc<Schema>, Invalid>;

#[derive(Default)]
pub struct SchemaCache(RwLock<CachedAnswers>);

#[derive(Default)]
struct CachedAnswers {
    schemas: HashMap<SchemaId, Arc<Schema>>,
    text_bytes: usize,
    /// With when each expires. The limit on the rate of misses bounds their number.
    misses: HashMap<SchemaId, (Invalid, Instant)>,
}

impl SchemaCache {
    pub fn get(&self, id: SchemaId) -> Option<SchemaAnswer> {
        let cached = self.0.read();
        if let Some(schema) = cached.schemas.get(&id) {
            return Some(Ok(schema.clone()));
        }
        cached
            .misses
            .get(&id)
            .filter(|(_, expiry)| Instant::now() < *expiry)
            .map(|(invalid, _)| Err(invalid.clone()))
    }

    pub fn insert(&self, id: SchemaId, answer: SchemaAnswer, text_bytes: usize) {
        let (mut cached, now) = (self.0.write(), Instant::now());
        cached.misses.retain(|_, (_, expiry)| now < *expiry);
        match answer {
            Ok(schema) => {
                if cached.text_bytes > MAX_TEXT_BYTES {
                    cached.schemas.clear();
                    cached.text_bytes = 0;
                }
                cached.text_bytes += text_bytes + ENTRY_BYTES;
                cached.schemas.insert(id, schema);
            }
            Err(invalid) => drop(cached.misses.insert(id, (invalid, now + MISS_LIFETIME))),
        }
    }
}
