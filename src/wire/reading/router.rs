//! The thread that finds the broker to read each partition from, and starts a fetcher for it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use tracing::debug;

use super::board::{Board, Shared};
use super::bookmark::Source;
use super::fetcher::Fetcher;
use super::spawn;
use crate::engine::{Partition, Topic};
use crate::wire::Error;
use crate::wire::brokers::{Brokers, Route, Routes};
use crate::wire::dialer::Dialer;
use crate::wire::link::Address;

/// A leader that is frozen or cut off from the cluster never says that it has been replaced.
const REFRESH_EVERY: Duration = Duration::from_secs(5);

pub struct Router {
    shared: Arc<Shared>,
    dialer: Arc<Dialer>,
    brokers: Brokers,
    fetchers: BTreeSet<Address>,
}

impl Router {
    pub fn new(shared: Arc<Shared>, dialer: Arc<Dialer>) -> Self {
        Self { shared, brokers: Brokers::new(dialer.clone()), dialer, fetchers: BTreeSet::new() }
    }

    pub fn run(mut self) {
        let shared = self.shared.clone();
        while let Some(topics) = self.wait_for_work() {
            let names = Vec::from_iter(topics.iter().map(|&topic| &shared.names[topic as usize]));
            let asked_at = Instant::now();
            let answer = self.brokers.once(|brokers| brokers.find_all_routes(&names));
            for (topic, name) in topics.into_iter().zip(names) {
                let routes = answer.as_ref().map_err(Error::clone).and_then(|routes_of| routes_of(name));
                shared.change(|board| self.assign(board, topic, &routes, asked_at));
            }
        }
    }

    fn wait_for_work(&mut self) -> Option<BTreeSet<Topic>> {
        let (mut board, refresh_at) = (self.shared.board.lock(), Instant::now() + REFRESH_EVERY);
        while !board.is_closed {
            let due_at = |source: &Source| match source {
                Source::Sought { from } => *from,
                Source::Broker(_) => refresh_at,
            };
            let now = Instant::now();
            let due = board.bookmarks.iter().filter(|(_, bookmark)| due_at(&bookmark.source) <= now);
            if let Some(has_trouble) = due.map(|(_, bookmark)| bookmark.trouble.is_some()).max() {
                if has_trouble || refresh_at <= now {
                    self.brokers.turn_to_next_guide();
                }
                // One partition that is sought again and again must not put the others' refresh off.
                return Some(board.bookmarks.keys().map(|place| place.topic).collect());
            }
            let next = board.bookmarks.values().map(|bookmark| due_at(&bookmark.source)).min();
            self.shared.routes_changed.wait_until(&mut board, next.unwrap_or(now + REFRESH_EVERY));
        }
        None
    }

    fn assign(&mut self, board: &mut Board, topic: Topic, routes: &Result<Routes, Error>, asked_at: Instant) {
        let places = board.bookmarks.keys().copied().filter(|place| place.topic == topic);
        for place in Vec::from_iter(places) {
            let is_routed = match board.bookmarks[&place].source {
                Source::Sought { from } if from > asked_at => continue,
                Source::Sought { .. } => false,
                Source::Broker(_) => true,
            };
            let routes = routes.as_ref().map_err(Error::clone);
            match routes.and_then(|routes| self.route(board, place, routes)) {
                // The broker that it is read from knows better.
                Err(error) if is_routed && error.may_pass() => {}
                Err(error) => self.shared.fail(board, place, error, asked_at),
                Ok(()) => {}
            }
        }
    }

    fn route(&mut self, board: &mut Board, place: Partition, routes: &Routes) -> Result<(), Error> {
        // Older brokers have no ids, and an upgrade gives one to each topic.
        let id = routes.topic_id;
        if !id.is_nil() && *board.topic_ids.entry(place.topic).or_insert(id) != id {
            return Err(Error::local("the topic was deleted and created again"));
        }
        let Some(bookmark) = board.bookmarks.get_mut(&place) else { return Ok(()) };
        let route = current_route(routes, place, bookmark.route_epoch)?;
        // A new leader is asked first, since only it can tell where the logs part.
        let is_new = std::mem::replace(&mut bookmark.route_epoch, route.epoch) != route.epoch;
        bookmark.follower.take_if(|follower| is_new || !route.in_sync.contains_key(follower));
        let address = bookmark.follower.map_or(&route.leader, |follower| &route.in_sync[&follower]);
        let source = Source::Broker(address.clone());
        if bookmark.source != source {
            debug!("Reading {place} from {address}");
            (bookmark.source, bookmark.last_broker) = (source, Some(address.clone()));
        }
        if self.fetchers.insert(address.clone()) {
            let fetcher = Fetcher::new(self.shared.clone(), self.dialer.clone(), address.clone());
            spawn("fetcher", move || fetcher.run())?;
        }
        Ok(())
    }
}

/// A broker that is cut off from the others names a leader from before `known_epoch`.
pub fn current_route(routes: &Routes, place: Partition, known_epoch: i32) -> Result<&Route, Error> {
    let route = routes.partitions.get(&(place.number as i32)).ok_or(ResponseError::LeaderNotAvailable)?;
    if (0..known_epoch).contains(&route.epoch) {
        return Err(Error::from(ResponseError::LeaderNotAvailable).about(format!(
            "{} is named as the leader in epoch {}, but there has been an epoch {known_epoch}. \
             If the topic was replaced, choose where to go on with `dedup-gate reset`",
            route.leader, route.epoch
        )));
    }
    Ok(route)
}
