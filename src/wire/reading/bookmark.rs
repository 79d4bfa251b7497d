//! How far one partition is fetched, from where, and what stands in the way.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kafka_protocol::messages::BrokerId;

use super::epochs::{NO_EPOCH, Position};
use crate::engine::Partition;
use crate::wire::Error;
use crate::wire::link::Address;

const SHORTEST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_secs(1);

/// The bookmarks as they were when a request was made.
pub type Asked = BTreeMap<Partition, Bookmark>;

#[derive(Clone)]
pub struct Bookmark {
    /// The next to fetch.
    pub offset: i64,
    /// Of the batch before `offset`. By it a broker notices that its log is not the one that was read.
    pub leader_epoch: i32,
    pub source: Source,
    pub last_broker: Option<Address>,
    /// The newest that a broker has named.
    pub route_epoch: i32,
    /// The newest in which a broker has agreed with `offset` and `leader_epoch`.
    pub checked_epoch: i32,
    /// The replica that the leader chose for `client.rack`.
    pub follower: Option<BrokerId>,
    pub served: u64,
    /// An open transaction holds up what follows `offset`.
    pub is_blocked: bool,
    pub trouble: Option<Trouble>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Source {
    Broker(Address),
    Sought { from: Instant },
}

#[derive(Clone)]
pub struct Trouble {
    pub since: Instant,
    pub has_warned: bool,
    latest: Error,
}

impl Bookmark {
    pub fn new(from: Position) -> Self {
        Self {
            offset: from.offset,
            leader_epoch: from.epoch,
            source: Source::Sought { from: Instant::now() },
            last_broker: None,
            route_epoch: from.epoch,
            checked_epoch: NO_EPOCH,
            follower: None,
            served: 0,
            is_blocked: false,
            trouble: None,
        }
    }

    pub fn position(&self) -> Position {
        Position { epoch: self.leader_epoch, ..Position::without_epoch(self.offset) }
    }

    pub fn has_new_leader(&self) -> bool {
        self.leader_epoch >= 0 && self.checked_epoch < self.route_epoch
    }

    /// A broker fills its answer in the order asked, so the partition served longest ago goes first.
    /// Redpanda sets room aside even for one that is blocked, so that goes last.
    pub fn turn(&self) -> (bool, u64) {
        (self.is_blocked, self.served)
    }

    pub fn note_trouble(&mut self, latest: Error, since: Instant) -> &mut Trouble {
        let (since, has_warned) = self.trouble.take().map_or((since, false), |it| (it.since, it.has_warned));
        self.trouble.insert(Trouble { since, has_warned, latest })
    }

    pub fn lasting_trouble(&self, limit: Duration) -> Option<Error> {
        let error = &self.trouble.as_ref().filter(|trouble| trouble.since.elapsed() > limit)?.latest;
        Some(match &self.last_broker {
            Some(address) if !error.to_string().contains(&address.to_string()) => {
                Error::local(format!("{error} (last read from {address})"))
            }
            _ => error.clone(),
        })
    }

    pub fn seek_again(&mut self) {
        let troubled_for = self.trouble.as_ref().map_or(Duration::ZERO, |trouble| trouble.since.elapsed());
        let pause = (troubled_for / 4).clamp(SHORTEST_RETRY, LONGEST_RETRY);
        self.source = Source::Sought { from: Instant::now() + pause };
    }
}
