//! Which dead letters are still to be replayed, and moving them to the reroute topic.
//!
//! Each transaction of a replay holds a [`Bookmark`], and the purge follows the last. The first release
//! kept its place only in a group's offsets, so those are still read and written.

use super::meta::{Bookmark, Meta};
use super::requests::{Mover, Stretches, ends, settled_offsets, unread};
use crate::engine::{Fault, Layout, Offsets, Topic};
use crate::event::{HeadersBuf, Record};
use crate::gate::kept::Kept;
use crate::gate::reroute::{Kind, Request};
use crate::kafka::Cluster;

pub struct DeadLetters<'a> {
    cluster: &'a Cluster,
    /// See [`Meta::dead_letters_id`]. By it, no replay skips the records of a recreated topic.
    id: String,
}

#[derive(Default)]
pub struct Replayed {
    pub moved: u64,
    /// Too large to replay, or not written by the gate.
    pub stayed: u64,
}

impl<'a> DeadLetters<'a> {
    pub fn new(cluster: &'a Cluster, id: String) -> Self {
        Self { cluster, id }
    }

    /// Calls `visit` with each that is not replayed.
    pub fn scan<E: From<Fault>>(&self, mut visit: impl FnMut(&Record) -> Result<(), E>) -> Result<(), E> {
        self.cluster.scan(&self.unread()?, |_, _, record| visit(record))
    }

    pub fn replay(
        &self,
        meta: &Meta,
        layout: &Layout,
        mut on_record: impl FnMut(),
    ) -> Result<Replayed, Fault> {
        // First, so that a replay that is running or was interrupted can commit no more.
        let mut mover = Mover::new(self.cluster, layout, "replay", self.group())?;
        let unread = self.unread()?;
        let mut reached: Offsets = unread.iter().map(|(place, stretch)| (*place, stretch.start)).collect();
        let mut replayed = Replayed::default();
        let (mut headers, mut buffer) = (HeadersBuf::default(), Vec::new());
        self.cluster.scan(&unread, |place, offset, record| {
            on_record();
            let request = Kept::read(record).and_then(|letter| {
                let record = letter.original(&mut headers)?;
                let request = Request { kind: Kind::Replay, origin: letter.origin, record };
                Some((letter.origin.partition % layout.shards, request.encode(&mut buffer)))
            });
            if let Some((shard, request)) = request.filter(|(_, it)| layout.of(Topic::Reroute).fits(it)) {
                mover.batch.write(Topic::Reroute, shard, &request);
                replayed.moved += 1;
            } else {
                // It goes to the back, so that the purge does not take it.
                mover.batch.write(place.topic, place.number, record);
                replayed.stayed += 1;
            }
            reached.insert(place, offset + 1);
            if mover.is_full() {
                self.mark(meta, &reached, &mut mover)?;
                mover.commit()?;
            }
            Ok::<_, Fault>(())
        })?;
        self.mark(meta, &ends(&unread), &mut mover)?;
        mover.finish()?;
        self.cluster.purge(&self.cluster.readable_ends(ends(&unread))?)?;
        Ok(replayed)
    }

    fn mark(&self, meta: &Meta, reached: &Offsets, mover: &mut Mover) -> Result<(), Fault> {
        mover.batch.offsets.clone_from(reached);
        let offsets = reached.iter().map(|(place, &offset)| (place.number, offset)).collect();
        meta.write_bookmark(Bookmark { dead_letters_id: self.id.clone(), offsets }, &mut mover.batch)
    }

    fn unread(&self) -> Result<Stretches, Fault> {
        unread(self.cluster, Topic::DeadLetter, |places| {
            let mut reached = settled_offsets(self.cluster, &self.group(), places)?;
            let bookmark = Meta::last_bookmark(self.cluster)?.filter(|it| it.dead_letters_id == self.id);
            for (partition, offset) in bookmark.into_iter().flat_map(|bookmark| bookmark.offsets) {
                let furthest = reached.entry(Topic::DeadLetter.at(partition)).or_default();
                *furthest = offset.max(*furthest);
            }
            Ok(reached)
        })
    }

    pub(crate) fn group(&self) -> String {
        self.cluster.names.own(&format!("replay-{}", self.id))
    }
}
