//! The thread that fetches from one broker.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{BrokerId, FetchRequest, FetchResponse};

use super::board::{Bookmark, Shared, Source};
use super::stretch::Stretch;
use crate::gate::{Place, Topic};
use crate::kafka::Connection;
use crate::kafka::connection::TIMEOUT;
use crate::kafka::wire::dialer::Dialer;
use crate::kafka::wire::link::{Address, Link};
use crate::kafka::wire::{Error, text};

const READ_COMMITTED: i8 = 1;
const FIRST_VERSION_WITH_EPOCHS: i16 = 12;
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
    pub fn new(connection: &Connection) -> Self {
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
    /// Its share of the board's bytes.
    incoming_bytes: usize,
}

type Asked = BTreeMap<Place, Bookmark>;

enum Reply {
    Records { stretch: Stretch, is_last: bool },
    AskInstead(BrokerId),
}

impl Fetcher {
    pub fn new(shared: Arc<Shared>, dialer: Arc<Dialer>, address: Address) -> Self {
        Self { shared, dialer, address, link: None, incoming_bytes: 0 }
    }

    pub fn run(mut self) {
        while let Some((asked, mut request)) = self.next_request() {
            let asked_at = Instant::now();
            let answer = self.fetch(&mut request).map_err(|error| error.about(&self.address));
            let throttle_ms = answer.as_ref().map_or(0, |answer| answer.throttle_time_ms.max(0));
            let replies = match answer {
                Ok(answer) => replies(answer, &request, &asked, &self.shared),
                Err(error) => asked.keys().map(|&place| (place, Err(error.clone()))).collect(),
            };
            if self.post(replies, &asked) {
                thread::sleep(DECIDING_TIME);
                let (shared, until) = (&self.shared, asked_at + LONGEST_HOLD);
                shared.released.wait_while_until(&mut shared.board.lock(), |board| board.is_held, until);
            }
            // A broker that enforces a quota hears nothing for this long.
            thread::sleep(Duration::from_millis(throttle_ms as u64));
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
        own.sort_by_key(|(_, bookmark)| bookmark.served);
        let topics = own.chunk_by(|(a, _), (b, _)| a.topic == b.topic).map(|run| {
            let partitions = run.iter().map(|(place, bookmark)| {
                FetchPartition::default()
                    .with_partition(place.partition as i32)
                    .with_fetch_offset(bookmark.offset)
                    .with_last_fetched_epoch(bookmark.leader_epoch)
                    .with_partition_max_bytes(terms.partition_bytes)
            });
            let topic = run[0].0.topic;
            FetchTopic::default()
                .with_topic(names[topic as usize].clone())
                .with_topic_id(board.topic_ids.get(&topic).copied().unwrap_or_default())
                .with_partitions(partitions.collect())
        });
        let request = terms.blank.clone().with_topics(topics.collect());
        let asked = own.into_iter().map(|(&place, bookmark)| (place, bookmark.clone())).collect();
        (!board.is_closed).then_some((asked, request))
    }

    /// The answer stays in the socket until the queue has room for it.
    fn fetch(&mut self, request: &mut FetchRequest) -> Result<FetchResponse, Error> {
        let mut link = self.dialer.renew(self.link.take(), &self.address, TIMEOUT)?;
        link.wait_at_most(PATIENCE + Duration::from_millis(request.max_wait_ms as u64))?;
        if link.version::<FetchRequest>()? < FIRST_VERSION_WITH_EPOCHS {
            let partitions = request.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
            partitions.for_each(|partition| partition.last_fetched_epoch = -1);
        }
        link.send(request)?;
        let answer = link.receive_after::<FetchRequest>(|bytes| {
            let (mut board, limit) = (self.shared.board.lock(), self.shared.terms.queue_bytes);
            self.shared.room_made.wait_while(&mut board, |board| board.bytes >= limit && !board.is_closed);
            // A broker that freezes in mid-answer must leave room for the others.
            self.incoming_bytes = bytes.min(limit / 2);
            board.bytes += self.incoming_bytes;
        })?;
        self.link = Some(link);
        Error::check(answer.error_code).map(|()| answer)
    }

    /// Returns whether it brought the newest records of every partition, so that the next can wait.
    fn post(&mut self, replies: Vec<(Place, Result<Reply, Error>)>, asked: &Asked) -> bool {
        let (shared, mut has_news, mut has_backlog) = (&self.shared, false, false);
        let mut board = shared.board.lock();
        board.bytes -= std::mem::take(&mut self.incoming_bytes);
        for (place, reply) in replies {
            if !board.is_as_asked(place, &asked[&place]) {
                continue;
            }
            match reply {
                Ok(Reply::Records { stretch, is_last }) => {
                    has_backlog |= !is_last;
                    has_news |= board.deliver(stretch);
                    continue;
                }
                Ok(Reply::AskInstead(follower)) => board.redirect(place, follower),
                Err(error) => board.fail(place, shared.blame(place, error)),
            }
            shared.routes_changed.notify_all();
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

fn replies(
    answer: FetchResponse,
    request: &FetchRequest,
    asked: &Asked,
    shared: &Shared,
) -> Vec<(Place, Result<Reply, Error>)> {
    let mut replies = Vec::new();
    for part in answer.responses {
        // Newer brokers answer with the id, and older ones with the name.
        let by_id = request.topics.iter().find(|it| it.topic_id == part.topic_id && part.topic.is_empty());
        let name = by_id.map_or(&part.topic, |it| &it.topic);
        let topic = Topic::ALL.into_iter().find(|&topic| shared.names[topic as usize] == *name);
        replies.extend(part.partitions.into_iter().filter_map(|data| {
            let (&place, bookmark) = asked.get_key_value(&topic?.at(data.partition_index as u32))?;
            Some((place, reply(place, bookmark.offset, data)))
        }));
    }
    replies
}

fn reply(place: Place, offset: i64, data: PartitionData) -> Result<Reply, Error> {
    Error::check(data.error_code).map_err(|error| error.about(format!("offset {offset}")))?;
    if let kept @ 0.. = data.diverging_epoch.end_offset {
        return Err(Error::local(format!("Kafka has lost offsets {kept}..{offset}, which were read before")));
    }
    if data.preferred_read_replica.0 >= 0 {
        return Ok(Reply::AskInstead(data.preferred_read_replica));
    }
    let aborted = data.aborted_transactions.unwrap_or_default();
    let stretch = Stretch::new(place, data.records.unwrap_or_default(), aborted)?;
    Ok(Reply::Records { is_last: stretch.end.max(offset) >= data.last_stable_offset, stretch })
}
