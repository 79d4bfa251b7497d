//! What this instance remembers of one id.

use super::Gate;
use crate::engine::{Engine, Log};
use crate::rule::{IdHash, Stored};
use crate::store::{Key, State, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup {
    Found {
        shard: u32,
        stored: Stored,
    },
    Unknown,
    /// Another instance owns the id's shard. Under `input-partition` placement, it may be any shard.
    Elsewhere {
        shard: Option<u32>,
    },
    /// Why this instance cannot say now.
    Unavailable(String),
}

impl<L: Log, S: State> Engine<Gate, L, S> {
    /// Answers from committed state.
    pub fn look_up(&self, id: &[u8]) -> Lookup {
        self.try_look_up(id).unwrap_or_else(Lookup::Unavailable)
    }

    fn try_look_up(&self, id: &[u8]) -> Result<Lookup, String> {
        let shards = self.shards()?;
        let homes = self.decider.settings.placement.homes(id, shards.ownership.layout().shards);
        let owned = homes.clone().filter(|&shard| shards.ownership.owns(shard));
        let keys = Vec::from_iter(owned.map(|shard| Key::new(shard, IdHash::of(id))));
        let mut found = Vec::new();
        shards.state.get_many(&keys, &mut found).map_err(|error| error.to_string())?;
        let live = |value: Option<Value>| {
            let now_ms = self.log.broker_time_ms()?;
            value.filter(|value| value.is_live_at(now_ms)).as_ref().map(Stored::from)
        };
        Ok(match keys.iter().zip(found).find_map(|(key, value)| Some((key.shard(), live(value)?))) {
            Some((shard, stored)) => Lookup::Found { shard, stored },
            None if keys.len() == homes.len() => Lookup::Unknown,
            None => Lookup::Elsewhere { shard: (homes.len() == 1).then_some(homes.start) },
        })
    }
}
