//! The thread that fetches from one broker.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::board::Shared;
use super::bookmark::{Asked, Bookmark, Source};
use super::epochs::{self, NO_EPOCH, Questions};
use super::reply::{self, Replies, Reply};
use crate::kafka::ConnectionConfig;
use crate::kafka::connection::TIMEOUT;
use crate::wire::dialer::Dialer;
use crate::wire::link::{Address, Link};
use crate::wire::{Error, text};

const READ_COMMITTED: i8 = 1;
const FIRST_VERSION_WITH_EPOCHS: i16 = 12;
const LAST_VERSION_WITH_NAMES: i16 = 12;
/// What the wait grows to while a broker has records and sends none.
const LONGEST_WAIT_MS: i32 = 5000;
/// For a slow disk. The router does not wait for it to move a partition elsewhere.
const PATIENCE: Duration = Duration::from_secs(30);
/// For the caller to decide a trickle of records, and start on their commit.
const DECIDING_TIME: Duration = Duration::from_millis(1);
/// So that little is left to decide when a long commit ends.
const LONGEST_HOLD: Duration = Duration::from_millis(10);

/// The user's fetch properties.
pub struct Terms {
    blank: FetchRequest,
    partition_bytes: i32,
    queue_bytes: usize,
}

impl Terms {
    pub fn new(connection: &ConnectionConfig) -> Self {
        let number = |name, default| connection.number((name, default));
        let blank = FetchRequest::default()
            .with_isolation_level(READ_COMMITTED)
            // A partition that is started waits for the fetch under way.
            .with_max_wait_ms(number("fetch.wait.max.ms", "100") as i32)
            .with_min_bytes(number("fetch.min.bytes", "1") as i32)
            .with_max_bytes(number("fetch.max.bytes", "1048576") as i32)
            .with_rack_id(text(connection.property("client.rack").unwrap_or_default()));
        Self {
            blank,
            partition_bytes: number("max.partition.fetch.bytes", "1048576") as i32,
            queue_bytes: number("queued.max.messages.kbytes", "3072") as usize * 1024,
        }
    }
}

pub struct Fetcher {
    shared: Arc<Shared>,
    dialer: Arc<Dialer>,
    address: Address,
    link: Option<Link>,
    /// Whether the link is held to a version that knows topics by name.
    names_topics: bool,
    /// Its share of the board's bytes.
    incoming_bytes: usize,
    wait_ms: i32,
    throttle: Duration,
}

impl Fetcher {
    pub fn new(shared: Arc<Shared>, dialer: Arc<Dialer>, address: Address) -> Self {
        let (wait_ms, throttle) = (shared.terms.blank.max_wait_ms, Duration::ZERO);
        Self {
            shared,
            dialer,
            address,
            link: None,
            names_topics: false,
            incoming_bytes: 0,
            wait_ms,
            throttle,
        }
    }

    pub fn run(mut self) {
        while let Some((asked, request)) = self.next_request() {
            let asked_at = Instant::now();
            let replies = (self.ask(&asked, request))
                .unwrap_or_else(|error| asked.keys().map(|&place| (place, Err(error.clone()))).collect());
            if self.post(replies, &asked) {
                thread::sleep(DECIDING_TIME);
                let (shared, until) = (&self.shared, asked_at + LONGEST_HOLD);
                shared.released.wait_while_until(&mut shared.board.lock(), |board| board.is_held, until);
            }
            // A broker that enforces a quota hears nothing for this long.
            thread::sleep(std::mem::take(&mut self.throttle));
        }
    }

    /// Waits until there is something to fetch here.
    fn next_request(&self) -> Option<(Asked, FetchRequest)> {
        let (Shared { terms, names, .. }, here) = (&*self.shared, Source::Broker(self.address.clone()));
        let mut board = self.shared.board.lock();
        self.shared.routes_changed.wait_while(&mut board, |board| {
            !board.is_closed && board.bookmarks.values().all(|bookmark| bookmark.source != here)
        });
        let mut own: Vec<_> = board.bookmarks.iter().filter(|(_, it)| it.source == here).collect();
        own.sort_by_key(|(_, bookmark)| bookmark.turn());
        let topics = own.chunk_by(|(a, _), (b, _)| a.topic == b.topic).map(|run| {
            let partitions = run.iter().map(|(place, bookmark)| {
                FetchPartition::default()
                    .with_partition(place.number as i32)
                    .with_fetch_offset(bookmark.offset)
                    .with_current_leader_epoch(bookmark.route_epoch)
                    .with_last_fetched_epoch(bookmark.leader_epoch)
                    .with_partition_max_bytes(terms.partition_bytes)
            });
            let topic = run[0].0.topic;
            FetchTopic::default()
                .with_topic(names[topic as usize].clone())
                .with_topic_id(board.topic_ids.get(&topic).copied().unwrap_or_default())
                .with_partitions(partitions.collect())
        });
        let request = terms.blank.clone().with_max_wait_ms(self.wait_ms).with_topics(topics.collect());
        let asked = own.into_iter().map(|(&place, bookmark)| (place, bookmark.clone())).collect();
        board.answers_due.insert(self.address.clone(), Instant::now() + millis(self.wait_ms));
        (!board.is_closed).then_some((asked, request))
    }

    fn ask(&mut self, asked: &Asked, mut request: FetchRequest) -> Result<Replies, Error> {
        let lacks_ids = request.topics.iter().any(|topic| topic.topic_id.is_nil());
        let link = self.link.take().filter(|_| lacks_ids || !self.names_topics);
        let mut link = self.dialer.renew(link, &self.address, TIMEOUT)?;
        self.names_topics = lacks_ids;
        if lacks_ids {
            link.limit_version::<FetchRequest>(LAST_VERSION_WITH_NAMES);
        }
        link.wait_at_most(PATIENCE + millis(self.wait_ms))?;
        let mut unchecked = Questions::new();
        if link.version::<FetchRequest>()? < FIRST_VERSION_WITH_EPOCHS {
            let partitions = request.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
            partitions.for_each(|partition| partition.last_fetched_epoch = NO_EPOCH);
            let bookmarks = asked.iter().filter(|(_, bookmark)| bookmark.has_new_leader());
            unchecked.extend(bookmarks.map(|(&place, it)| (place, (it.position(), it.route_epoch))));
        }
        let replies = if unchecked.is_empty() {
            let answer = self.fetch(&mut link, &request)?;
            reply::to_fetch(answer, &request, asked, &self.shared.names)
        } else {
            let answer = link.ask(&epochs::request(&unchecked, &self.shared.names))?;
            Ok(reply::to_epochs(&answer, &unchecked, &self.shared.names))
        };
        self.link = Some(link);
        replies
    }

    /// The answer stays in the socket until the queue has room for it.
    fn fetch(&mut self, link: &mut Link, request: &FetchRequest) -> Result<FetchResponse, Error> {
        link.send(request)?;
        let answer = link.receive_after::<FetchRequest>(|bytes| {
            let (mut board, limit) = (self.shared.board.lock(), self.shared.terms.queue_bytes);
            board.answers_due.remove(&self.address);
            self.shared.room_made.wait_while(&mut board, |board| board.bytes >= limit && !board.is_closed);
            board.answers_due.insert(self.address.clone(), Instant::now());
            // A broker that freezes in mid-answer must leave room for the others.
            self.incoming_bytes = bytes.min(limit / 2);
            board.bytes += self.incoming_bytes;
        })?;
        self.throttle = millis(answer.throttle_time_ms);
        Ok(answer)
    }

    /// Returns whether it brought the newest records of every partition, so that the next can wait.
    fn post(&mut self, mut replies: Replies, asked: &Asked) -> bool {
        let (shared, mut has_news, mut has_backlog) = (&self.shared, false, false);
        let (mut board, now) = (shared.board.lock(), Instant::now());
        board.bytes -= std::mem::take(&mut self.incoming_bytes);
        board.throttled += self.throttle;
        let since = board.answers_due.remove(&self.address).map_or(now, |due| due.min(now));
        let mut has_room = true;
        replies.sort_by_key(|(place, _)| (asked[place].turn(), *place));
        for (place, reply) in replies {
            let Bookmark { offset, route_epoch, .. } = asked[&place];
            let is_behind = matches!(&reply, Ok(Reply::Records(records)) if records.stable_offset > offset);
            let is_foremost = is_behind && std::mem::take(&mut has_room);
            if !board.is_as_asked(place, &asked[&place]) {
                continue;
            }
            if let (Ok(_), Some(bookmark)) = (&reply, board.bookmarks.get_mut(&place)) {
                bookmark.checked_epoch = route_epoch;
            }
            match reply {
                Ok(Reply::Records(records)) => {
                    let stable_offset = records.stable_offset;
                    has_backlog |= records.stretch.end.max(offset) < stable_offset;
                    if board.deliver(records, is_foremost) {
                        has_news = true;
                    } else if let Some(bookmark) = board.bookmarks.get_mut(&place).filter(|_| is_foremost) {
                        // Before Kafka 3.8 the wait is also the deadline for a read from remote storage.
                        self.wait_ms =
                            self.wait_ms.max(self.wait_ms.saturating_mul(4).clamp(1, LONGEST_WAIT_MS));
                        let error = reply::withheld(offset..stable_offset).about(&self.address);
                        shared.complain(place, bookmark, error, since);
                    }
                    continue;
                }
                Ok(Reply::SameLog) => continue,
                Ok(Reply::AskInstead(follower)) => board.redirect(place, follower),
                Err(error) => shared.fail(&mut board, place, error.about(&self.address), since),
            }
            shared.routes_changed.notify_all();
        }
        if !has_backlog {
            self.wait_ms = shared.terms.blank.max_wait_ms;
        }
        shared.room_made.notify_all();
        let (was_awaited, pauses) = (board.awaited.remove(&self.address), has_news && !has_backlog);
        if pauses {
            board.pausing.insert(self.address.clone());
        } else {
            board.pausing.remove(&self.address);
        }
        if has_news || was_awaited || board.error.is_some() {
            shared.waiter.unpark();
        }
        pauses
    }
}

fn millis(count: i32) -> Duration {
    Duration::from_millis(count.max(0) as u64)
}
