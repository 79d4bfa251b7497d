//! What a reader's threads share: how far each partition is fetched, from where, and what waits to be read.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use kafka_protocol::messages::BrokerId;
use parking_lot::{Condvar, Mutex};
use tracing::{debug, warn};
use uuid::Uuid;

use super::fetcher::Terms;
use super::stretch::Stretch;
use crate::gate::{Place, Topic};
use crate::kafka::wire::link::Address;
use crate::kafka::wire::{Error, TopicNames};

const SHORTEST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
/// Longer than a change of leader takes.
const QUIET_TROUBLE: Duration = Duration::from_secs(15);

pub struct Shared {
    pub terms: Terms,
    pub names: TopicNames,
    pub board: Mutex<Board>,
    /// A partition was started or is to be read elsewhere, or the reader is gone.
    pub routes_changed: Condvar,
    pub released: Condvar,
    pub room_made: Condvar,
    pub waiter: Thread,
}

#[derive(Default)]
pub struct Board {
    pub bookmarks: BTreeMap<Place, Bookmark>,
    /// As first seen. Offsets mean nothing in another topic of the same name.
    pub topic_ids: BTreeMap<Topic, Uuid>,
    queue: VecDeque<Stretch>,
    /// Of the queue, and of the answers that are coming in.
    pub bytes: usize,
    deliveries: u64,
    pub error: Option<Error>,
    pub is_held: bool,
    /// The brokers whose fetchers paused after their last answer.
    pub pausing: BTreeSet<Address>,
    /// Those that were pausing when the hold ended, until their next answer.
    pub awaited: BTreeSet<Address>,
    pub is_closed: bool,
}

#[derive(Clone)]
pub struct Bookmark {
    /// The next to fetch.
    pub offset: i64,
    /// Of the batch before `offset`. By it a broker notices that its log is not the one that was read.
    pub leader_epoch: i32,
    pub source: Source,
    /// The newest that a broker has named. One that is cut off from the others names an older leader.
    pub route_epoch: i32,
    /// The replica that the leader chose for `client.rack`.
    pub follower: Option<BrokerId>,
    /// A broker fills its answer in the order asked, so the partition served longest ago goes first.
    pub served: u64,
    troubled_since: Option<Instant>,
    has_warned: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Source {
    Broker(Address),
    Sought { from: Instant },
}

impl Shared {
    pub fn new(terms: Terms, names: TopicNames) -> Self {
        let [routes_changed, released, room_made] = Default::default();
        let (board, waiter) = (Mutex::default(), thread::current());
        Self { terms, names, board, routes_changed, released, room_made, waiter }
    }

    /// For all but the steady flow of records: it wakes every thread.
    pub fn change(&self, change: impl FnOnce(&mut Board)) {
        let mut board = self.board.lock();
        change(&mut board);
        for event in [&self.routes_changed, &self.released, &self.room_made] {
            event.notify_all();
        }
        if board.error.is_some() {
            self.waiter.unpark();
        }
    }

    pub fn hold(&self, is_held: bool) {
        let mut board = self.board.lock();
        board.is_held = is_held;
        if !is_held {
            board.awaited = std::mem::take(&mut board.pausing);
            self.released.notify_all();
        }
    }

    pub fn is_catching_up(&self) -> bool {
        let board = self.board.lock();
        !board.awaited.is_empty() || !board.queue.is_empty()
    }

    pub fn take(&self) -> Result<Option<Stretch>, Error> {
        let mut board = self.board.lock();
        if let Some(error) = board.error.take() {
            return Err(error);
        }
        let Some(stretch) = board.queue.pop_front() else { return Ok(None) };
        board.bytes -= stretch.bytes;
        self.room_made.notify_all();
        Ok(Some(stretch))
    }

    pub fn blame(&self, place: Place, error: Error) -> Error {
        error.at(&self.names[place.topic as usize], place.partition as i32)
    }
}

impl Board {
    pub fn start(&mut self, place: Place, offset: i64) {
        let bookmark = Bookmark {
            offset,
            leader_epoch: -1,
            source: Source::Sought { from: Instant::now() },
            route_epoch: -1,
            follower: None,
            served: 0,
            troubled_since: None,
            has_warned: false,
        };
        self.bookmarks.insert(place, bookmark);
    }

    pub fn stop(&mut self, place: Place) {
        self.bookmarks.remove(&place);
        self.queue.retain(|stretch| {
            self.bytes -= if stretch.place == place { stretch.bytes } else { 0 };
            stretch.place != place
        });
    }

    pub fn close(&mut self) {
        self.bookmarks.clear();
        self.queue.clear();
        self.is_closed = true;
    }

    /// A place may have been stopped, or read from another broker, while a fetch was under way.
    pub fn is_as_asked(&self, place: Place, asked: &Bookmark) -> bool {
        self.bookmarks.get(&place).is_some_and(|now| now.offset == asked.offset && now.source == asked.source)
    }

    /// Returns whether it holds anything new.
    pub fn deliver(&mut self, stretch: Stretch) -> bool {
        let Some(bookmark) = self.bookmarks.get_mut(&stretch.place) else { return false };
        (bookmark.troubled_since, bookmark.has_warned) = (None, false);
        if stretch.end <= bookmark.offset {
            return false;
        }
        self.deliveries += 1;
        (bookmark.offset, bookmark.leader_epoch) = (stretch.end, stretch.leader_epoch);
        bookmark.served = self.deliveries;
        self.bytes += stretch.bytes;
        self.queue.push_back(stretch);
        true
    }

    pub fn redirect(&mut self, place: Place, follower: BrokerId) {
        if let Some(bookmark) = self.bookmarks.get_mut(&place) {
            bookmark.follower = Some(follower);
            bookmark.seek_again();
        }
    }

    /// The other partitions go on meanwhile. Only a leader's word is final.
    pub fn fail(&mut self, place: Place, error: Error) {
        let Some(bookmark) = self.bookmarks.get_mut(&place) else { return };
        let is_lasting = bookmark.seek_again() > QUIET_TROUBLE;
        if bookmark.follower.take().is_none() && !error.may_pass() {
            self.error.get_or_insert(error);
        } else if is_lasting && !std::mem::replace(&mut bookmark.has_warned, true) {
            warn!("Still trying to read {error}");
        } else {
            debug!("Failed to read {error}");
        }
    }
}

impl Bookmark {
    pub fn is_troubled(&self) -> bool {
        self.troubled_since.is_some()
    }

    /// Returns how long the partition has not been read.
    fn seek_again(&mut self) -> Duration {
        let troubled_for = self.troubled_since.get_or_insert_with(Instant::now).elapsed();
        let pause = (troubled_for / 4).clamp(SHORTEST_RETRY, LONGEST_RETRY);
        self.source = Source::Sought { from: Instant::now() + pause };
        troubled_for
    }
}
