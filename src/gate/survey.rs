//! The part of deciding that needs no order: reading each record, hashing it and fetching its id's
//! committed state. It is most of the work, so it spreads over threads.

use std::ops::Range;

use rayon::prelude::*;

use super::reroute::{Kind, Request};
use super::{GateSettings, Origin};
use crate::engine::{Chunk, Fault, Fetched, Topic};
use crate::event::Record;
use crate::rule::{Facts, IdHash, Invalid, Scratch, Stored};
use crate::store::changelog::Entry;
use crate::store::{Key, State};

/// Less than this is not worth waking another thread for.
const MIN_BYTES_PER_THREAD: usize = 32 << 10;

/// What one record turned out to be.
pub enum Finding {
    /// An event whose shard is here. Its committed state is the next of [`Survey::stored`].
    Local {
        id: Range<usize>,
        key: Key,
        facts: Facts,
    },
    Elsewhere {
        home: u32,
    },
    Invalid(Box<Invalid>),
    Forget(Key),
    /// A changelog record.
    Restored(Key, Stored),
}

/// One thread's findings, for one stretch of a chunk.
#[derive(Default)]
pub struct Survey {
    pub findings: Vec<Finding>,
    pub ids: Vec<u8>,
    pub stored: Vec<Option<Stored>>,
    keys: Vec<Key>,
    scratch: Scratch,
}

pub struct Surveyor<'a, S> {
    pub settings: &'a GateSettings,
    /// For each shard, whether this instance owns it.
    pub owned: &'a [bool],
    pub state: &'a S,
    pub now_ms: i64,
}

impl<S: State> Surveyor<'_, S> {
    /// Returns the surveys that it filled. Their findings, end to end, match the chunk's records.
    pub fn survey<'a>(&self, chunk: &Chunk, surveys: &'a mut [Survey]) -> Result<&'a [Survey], Fault> {
        let threads = (chunk.bytes() / MIN_BYTES_PER_THREAD).clamp(1, surveys.len());
        let stretch = chunk.fetched.len().div_ceil(threads).max(1);
        let surveys = &mut surveys[..chunk.fetched.len().div_ceil(stretch)];
        match surveys {
            [] => {}
            [only] => self.fill(only, chunk, &chunk.fetched)?,
            _ => surveys
                .par_iter_mut()
                .zip(chunk.fetched.par_chunks(stretch))
                .try_for_each(|(survey, fetched)| self.fill(survey, chunk, fetched))?,
        }
        Ok(surveys)
    }

    fn fill(&self, survey: &mut Survey, chunk: &Chunk, stretch: &[Fetched]) -> Result<(), Fault> {
        survey.findings.clear();
        survey.ids.clear();
        survey.keys.clear();
        survey.stored.clear();
        for fetched in stretch {
            let record = chunk.record(fetched);
            let finding = match fetched.partition.topic {
                Topic::Changelog => restored(fetched, &record)?,
                _ => self.examine(survey, fetched, &request(fetched, record)?),
            };
            survey.findings.push(finding);
        }
        Ok(self.state.get_many(&survey.keys, &mut survey.stored)?)
    }

    #[inline]
    fn examine(&self, survey: &mut Survey, fetched: &Fetched, request: &Request) -> Finding {
        if request.kind == Kind::Forget {
            let id = IdHash::of(request.record.key.unwrap_or_default());
            return Finding::Forget(Key::new(fetched.partition.number, id));
        }
        let start = survey.ids.len();
        let facts =
            match self.settings.rule.read(&request.record, self.now_ms, &mut survey.scratch, &mut survey.ids)
            {
                Ok(facts) => facts,
                Err(invalid) => return Finding::Invalid(Box::new(invalid)),
            };
        let (id, shards) = (&survey.ids[start..], self.owned.len() as u32);
        let home = self.settings.placement.home(id, shards).unwrap_or(request.origin.partition % shards);
        if !self.owned[home as usize] {
            return Finding::Elsewhere { home };
        }
        let key = Key::new(home, IdHash::of(id));
        survey.keys.push(key);
        Finding::Local { id: start..survey.ids.len(), key, facts }
    }
}

/// What a record of the input or of the reroute topic asks for.
#[inline]
pub fn request<'a>(fetched: &Fetched, record: Record<'a>) -> Result<Request<'a>, Fault> {
    if fetched.partition.topic == Topic::Reroute {
        return Request::decode(&record).ok_or_else(|| unreadable(fetched));
    }
    let origin = Origin { partition: fetched.partition.number, offset: fetched.offset };
    Ok(Request { kind: Kind::Event, origin, record })
}

#[inline]
fn restored(fetched: &Fetched, record: &Record) -> Result<Finding, Fault> {
    let (id, entry) =
        record.key.zip(record.value.and_then(Entry::decode)).ok_or_else(|| unreadable(fetched))?;
    Ok(Finding::Restored(Key::new(fetched.partition.number, IdHash::of(id)), entry.stored()))
}

fn unreadable(fetched: &Fetched) -> Fault {
    Fault::Fatal(format!(
        "offset {} of {} was written by a later release or by another program. \
         Upgrade this instance, or start over with `dedup-gate reset`",
        fetched.offset, fetched.partition
    ))
}
