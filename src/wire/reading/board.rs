//! What a reader's threads share: how far each partition is fetched, from where, and what waits to be read.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::BrokerId;
use parking_lot::{Condvar, Mutex};
use tracing::{debug, warn};
use uuid::Uuid;

use super::blame;
use super::bookmark::{Bookmark, Source};
use super::epochs::Position;
use super::fetcher::Terms;
use super::reply::Records;
use super::stretch::Stretch;
use crate::engine::{Partition, Topic};
use crate::wire::link::Address;
use crate::wire::{Cause, Error, TopicNames};

/// Longer than a change of leader takes.
const BRIEF_TROUBLE: Duration = Duration::from_secs(5);
/// Longer than the cluster takes to replace a dead leader.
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
    pub bookmarks: BTreeMap<Partition, Bookmark>,
    /// As first seen. Offsets mean nothing in another topic of the same name.
    pub topic_ids: BTreeMap<Topic, Uuid>,
    queue: VecDeque<Stretch>,
    /// Of the queue, and of the answers that are coming in.
    pub bytes: usize,
    deliveries: u64,
    pub error: Option<(Partition, Error)>,
    pub is_held: bool,
    /// The brokers whose fetchers paused after their last answer.
    pub pausing: BTreeSet<Address>,
    /// Those that were pausing when the hold ended, until their next answer.
    pub awaited: BTreeSet<Address>,
    /// When each broker that is being waited for should have answered.
    pub answers_due: BTreeMap<Address, Instant>,
    pub throttled: Duration,
    pub is_closed: bool,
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

    /// What lies before an error is read first. The caller has dealt with all that when `may_fail`.
    pub fn take(&self, may_fail: bool) -> Result<Option<Stretch>, Error> {
        let mut board = self.board.lock();
        if let Some((place, error)) = &board.error
            && board.queue.iter().all(|stretch| stretch.place != *place)
        {
            self.waiter.unpark();
            return if may_fail { Err(error.clone()) } else { Ok(None) };
        }
        let Some(stretch) = board.queue.pop_front() else { return Ok(None) };
        board.bytes -= stretch.bytes;
        self.room_made.notify_all();
        Ok(Some(stretch))
    }

    /// The other partitions go on meanwhile. Only a leader's word is final.
    pub fn fail(&self, board: &mut Board, place: Partition, error: Error, since: Instant) {
        let Some(bookmark) = board.bookmarks.get_mut(&place) else { return };
        // A broker says that when a read from remote storage fails.
        let may_pass = error.may_pass() || error.cause == Cause::Refused(ResponseError::UnknownServerError);
        if bookmark.follower.take().is_none() && !may_pass {
            board.error.get_or_insert((place, blame(&self.names, place, error.clone())));
        }
        self.complain(place, bookmark, error, since);
        bookmark.seek_again();
    }

    pub fn complain(&self, place: Partition, bookmark: &mut Bookmark, error: Error, since: Instant) {
        let text = blame(&self.names, place, error.clone());
        let trouble = bookmark.note_trouble(error, since);
        if trouble.since.elapsed() > QUIET_TROUBLE && !std::mem::replace(&mut trouble.has_warned, true) {
            warn!("Still trying to read {text}");
        } else {
            debug!("Failed to read {text}");
        }
    }
}

impl Board {
    pub fn start(&mut self, place: Partition, from: Position) {
        self.bookmarks.insert(place, Bookmark::new(from));
    }

    pub fn stop(&mut self, place: Partition) {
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
    pub fn is_as_asked(&self, place: Partition, asked: &Bookmark) -> bool {
        let now = self.bookmarks.get(&place);
        now.is_some_and(|now| now.position() == asked.position() && now.source == asked.source)
    }

    /// `is_foremost` says that no partition before it in the request could use up the answer's room.
    /// Returns whether it holds anything new.
    pub fn deliver(&mut self, records: Records, is_foremost: bool) -> bool {
        let Records { stretch, stable_offset, high_watermark } = records;
        let Some(bookmark) = self.bookmarks.get_mut(&stretch.place) else { return false };
        let has_news = stretch.end > bookmark.offset;
        if has_news || is_foremost {
            self.deliveries += 1;
            bookmark.served = self.deliveries;
        }
        if has_news || stable_offset <= bookmark.offset {
            bookmark.trouble = None;
        }
        if has_news {
            (bookmark.offset, bookmark.leader_epoch) = (stretch.end, stretch.leader_epoch);
            self.bytes += stretch.bytes;
            self.queue.push_back(stretch);
        }
        bookmark.is_blocked = (stable_offset..high_watermark).contains(&bookmark.offset);
        has_news
    }

    pub fn redirect(&mut self, place: Partition, follower: BrokerId) {
        if let Some(bookmark) = self.bookmarks.get_mut(&place) {
            bookmark.follower = Some(follower);
            bookmark.note_trouble(
                Error::local(format!("the leader names broker {}", follower.0)),
                Instant::now(),
            );
            bookmark.seek_again();
        }
    }

    pub fn trouble(&self) -> Option<(Partition, Error)> {
        self.bookmarks.iter().find_map(|(&place, bookmark)| {
            let silence = || {
                let Source::Broker(address) = &bookmark.source else { return None };
                let is_silent = self.answers_due.get(address)?.elapsed() > BRIEF_TROUBLE;
                is_silent.then(|| Error::local("no answer").about(address))
            };
            Some((place, bookmark.lasting_trouble(BRIEF_TROUBLE).or_else(silence)?))
        })
    }
}
