//! Says whether an output is one that a correct gate could have written.
//!
//! Kafka orders an id's events only within a partition, so keyless input has many right outputs. The
//! checker looks for an interleaving of the partitions under which the model forwards exactly what was
//! forwarded. It passes over each ignorable event as early as possible, except a repeat whose time would
//! make the next forwarded event stale. That finds such an interleaving whenever there is one.

use std::collections::HashMap;
use std::fmt;

use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};

use super::model::remembered;
use super::{Cluster, Event, Isolation, Reason};

/// A record, reduced so that tens of millions fit in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seen {
    pub event: Event,
    pub partition: u32,
    pub offset: u32,
    pub key_checksum: u32,
    /// Of the value, headers and timestamp.
    pub checksum: u32,
}

impl Seen {
    /// A record with no label counts as an event that nobody sent.
    pub fn of(message: &BorrowedMessage<'_>) -> Self {
        const UNLABELLED: Event = Event { serial: u32::MAX, id: u32::MAX, time: 0, content: 1 };
        let mut checksum = crc32fast::Hasher::new();
        let mut event = None;
        let mut add = |bytes: Option<&[u8]>| {
            checksum.update(&bytes.map_or(usize::MAX, <[u8]>::len).to_le_bytes());
            checksum.update(bytes.unwrap_or_default());
            event = event.or_else(|| Event::labelled_in(bytes?));
        };
        add(message.payload());
        for header in message.headers().into_iter().flat_map(Headers::iter) {
            add(Some(header.key.as_bytes()));
            add(header.value);
        }
        checksum.update(&message.timestamp().to_millis().unwrap_or(-1).to_le_bytes());
        Self {
            event: event.unwrap_or(UNLABELLED),
            partition: message.partition() as u32,
            offset: message.offset() as u32,
            key_checksum: message.key().map_or(u32::MAX, crc32fast::hash),
            checksum: checksum.finalize(),
        }
    }
}

impl Cluster {
    /// A topic's records in the order that [`Evidence`] needs.
    pub fn seen(&self, topic: &str, isolation: Isolation) -> Vec<Seen> {
        let mut seen = Vec::new();
        self.scan(topic, &self.starts(topic), isolation, |message| seen.push(Seen::of(message)));
        seen.sort_unstable_by_key(|seen| (seen.event.id, seen.partition, seen.offset));
        seen
    }
}

/// Each list is sorted by id, partition and offset.
#[derive(Clone, Copy, Default)]
pub struct Evidence<'a> {
    pub input: &'a [Seen],
    pub output: &'a [Seen],
    /// The ignored and dead-letter topics together, for a gate that has them.
    pub kept: Option<&'a [Seen]>,
    /// Allows what Kafka Streams' repartition step does.
    pub keys_may_change: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub inputs: usize,
    pub forwarded: usize,
    pub lost: Vec<Event>,
    pub duplicated: Vec<Event>,
    pub reordered: Vec<Event>,
    pub altered: Vec<Event>,
}

impl Verdict {
    pub fn is_exact(&self) -> bool {
        self.faults().iter().all(|(_, events)| events.is_empty())
    }

    fn faults(&self) -> [(&str, &[Event]); 4] {
        [
            ("lost", &self.lost),
            ("duplicated", &self.duplicated),
            ("reordered", &self.reordered),
            ("altered", &self.altered),
        ]
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} events in, {} out", self.inputs, self.forwarded)?;
        for (name, events) in self.faults() {
            write!(out, ", {} {name}", events.len())?;
        }
        for (name, events) in self.faults() {
            events.iter().take(3).try_for_each(|event| write!(out, "\n  {name}: {event:?}"))?;
        }
        Ok(())
    }
}

impl Evidence<'_> {
    pub fn verdict(mut self) -> Verdict {
        let mut verdict =
            Verdict { inputs: self.input.len(), forwarded: self.output.len(), ..Verdict::default() };
        while let Some(id) = self.next_id() {
            let one_id = Evidence {
                input: take_id(&mut self.input, id),
                output: take_id(&mut self.output, id),
                kept: self.kept.as_mut().map(|kept| take_id(kept, id)),
                ..self
            };
            one_id.judge(&mut verdict);
        }
        verdict
    }

    /// The forwarded events that came after a later one from their input partition, whatever its id.
    pub fn overtaken(self) -> Vec<Event> {
        let sources: HashMap<_, _> = self.input.iter().map(|seen| (seen.event.serial, seen)).collect();
        let mut output = self.output.to_vec();
        output.sort_unstable_by_key(|seen| (seen.partition, seen.offset));
        let mut furthest = HashMap::new();
        output.retain(|seen| {
            let source = sources[&seen.event.serial];
            let furthest = furthest.entry((source.partition, seen.partition)).or_insert(0);
            *furthest = source.offset.max(*furthest);
            source.offset < *furthest
        });
        output.iter().map(|seen| seen.event).collect()
    }

    fn next_id(self) -> Option<u32> {
        let lists = [self.input, self.output, self.kept.unwrap_or_default()];
        lists.iter().filter_map(|list| Some(list.first()?.event.id)).min()
    }

    /// Judges the records of a single id.
    fn judge(self, verdict: &mut Verdict) {
        let mut history = History::new(self.input);
        let mut forwarded = Vec::new();
        for seen in self.output {
            let Some(index) = history.claim(seen.event, Fate::Forwarded, verdict) else { continue };
            let sent = self.input[index];
            if seen.checksum != sent.checksum
                || seen.key_checksum != sent.key_checksum && !self.keys_may_change
            {
                verdict.altered.push(seen.event);
            }
            forwarded.push((seen.partition, index));
        }
        for seen in self.kept.unwrap_or_default() {
            history.claim(seen.event, Fate::Kept, verdict);
        }
        for index in decision_order(&forwarded, self.input) {
            history.forward(index, verdict);
        }
        history.finish(self.kept.is_some(), verdict);
    }
}

fn take_id<'a>(list: &mut &'a [Seen], id: u32) -> &'a [Seen] {
    let (taken, rest) = list.split_at(list.iter().take_while(|seen| seen.event.id == id).count());
    *list = rest;
    taken
}

/// Merges the output's partitions. Forwarded times only rise, so between partitions time gives the order.
fn decision_order(forwarded: &[(u32, usize)], input: &[Seen]) -> Vec<usize> {
    let mut partitions: Vec<_> = forwarded.chunk_by(|a, b| a.0 == b.0).collect();
    let next = || {
        let unfinished = partitions.iter_mut().filter(|rest| !rest.is_empty());
        let earliest = unfinished.min_by_key(|rest| input[rest[0].1].event.time)?;
        earliest.split_off_first().map(|&(_, index)| index)
    };
    std::iter::from_fn(next).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Dropped,
    Forwarded,
    Kept,
    Lost,
}

/// One id's input, replayed against the model.
struct History<'a> {
    input: &'a [Seen],
    fates: Vec<Fate>,
    /// Indexes into `input`, sorted by serial.
    by_serial: Vec<usize>,
    /// What is left of each partition, as indexes into `input`.
    undecided: Vec<std::ops::Range<usize>>,
    last: Option<Event>,
}

impl<'a> History<'a> {
    fn new(input: &'a [Seen]) -> Self {
        let mut by_serial: Vec<_> = (0..input.len()).collect();
        by_serial.sort_unstable_by_key(|&index| input[index].event.serial);
        let mut end = 0;
        let undecided = input.chunk_by(|a, b| a.partition == b.partition).map(|partition| {
            end += partition.len();
            end - partition.len()..end
        });
        let undecided = undecided.collect();
        Self { input, fates: vec![Fate::Dropped; input.len()], by_serial, undecided, last: None }
    }

    /// Notes where an event turned up. Returns its index, unless it was never sent or turned up before.
    fn claim(&mut self, event: Event, fate: Fate, verdict: &mut Verdict) -> Option<usize> {
        let found =
            self.by_serial.binary_search_by_key(&event.serial, |&index| self.input[index].event.serial);
        let Ok(index) = found.map(|position| self.by_serial[position]) else {
            verdict.altered.push(event);
            return None;
        };
        if self.fates[index] != Fate::Dropped {
            verdict.duplicated.push(event);
            return None;
        }
        self.fates[index] = fate;
        Some(index)
    }

    fn forward(&mut self, index: usize, verdict: &mut Verdict) {
        let event = self.input[index].event;
        self.pass_ignorable(event.time);
        let Some(partition) = self.undecided.iter().position(|rest| rest.contains(&index)) else {
            return verdict.reordered.push(event);
        };
        self.decide_up_to(partition, index, verdict);
        self.undecided[partition].start += 1;
        match Reason::of(event, self.last) {
            Reason::NoPreviousData | Reason::NewerData => self.last = Some(event),
            Reason::SameData => verdict.duplicated.push(event),
            Reason::StaleData => verdict.reordered.push(event),
            Reason::Invalid => verdict.altered.push(event),
        }
    }

    /// Leaves repeats from `next_time` on. A repeat that it passes may make more events ignorable.
    fn pass_ignorable(&mut self, next_time: u32) {
        let is_passable = |index: usize, last| {
            let event = self.input[index].event;
            let reason = Reason::of(event, last);
            self.fates[index] != Fate::Forwarded
                && !reason.proceeds()
                && (reason != Reason::SameData || event.time < next_time)
        };
        while let Some(rest) =
            self.undecided.iter_mut().find(|rest| rest.start < rest.end && is_passable(rest.start, self.last))
        {
            self.last = remembered(self.input[rest.start].event, self.last);
            rest.start += 1;
        }
    }

    /// Decides a partition's events before `end`. Any that proceeds should have been in the output by now.
    fn decide_up_to(&mut self, partition: usize, end: usize, verdict: &mut Verdict) {
        for index in std::mem::replace(&mut self.undecided[partition].start, end)..end {
            let event = self.input[index].event;
            if self.fates[index] == Fate::Forwarded {
                continue;
            }
            if Reason::of(event, self.last).proceeds() {
                self.fates[index] = Fate::Lost;
                verdict.lost.push(event);
            } else {
                self.last = remembered(event, self.last);
            }
        }
    }

    /// With `drops_are_kept`, only a repeat of forwarded content may be nowhere at all.
    fn finish(mut self, drops_are_kept: bool, verdict: &mut Verdict) {
        self.pass_ignorable(u32::MAX);
        for partition in 0..self.undecided.len() {
            self.decide_up_to(partition, self.undecided[partition].end, verdict);
        }
        if drops_are_kept {
            let with_fate = |fate| {
                let matching = self.input.iter().zip(&self.fates).filter(move |&(_, &found)| found == fate);
                matching.map(|(seen, _)| seen.event)
            };
            let mut contents: Vec<_> = with_fate(Fate::Forwarded).map(|event| event.content).collect();
            contents.sort_unstable();
            verdict
                .lost
                .extend(with_fate(Fate::Dropped).filter(|e| contents.binary_search(&e.content).is_err()));
        }
    }
}
