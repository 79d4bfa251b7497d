//! Judges what was committed by the decision table, with none of the gate's deciding code.

use std::collections::BTreeMap;

use dedup_gate::engine::Topic;
use dedup_gate::gate::kept::{Kept, REASON};

use crate::broker::Broker;

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub id: u32,
    pub partition: u32,
    pub time: usize,
    pub content: u8,
    pub is_valid: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Forwarded,
    Same,
    Stale,
    Dead,
}

fn by_the_table(event: &Event, last: Option<&Event>) -> Fate {
    match last {
        _ if !event.is_valid => Fate::Dead,
        Some(last) if last.content == event.content => Fate::Same,
        Some(last) if last.time >= event.time => Fate::Stale,
        _ => Fate::Forwarded,
    }
}

pub fn judge(events: &[Event], broker: &Broker) -> Result<(), String> {
    let fates = fates(events.len(), broker)?;
    let mut forwarded = BTreeMap::<u32, Vec<(usize, usize)>>::new();
    for (commit, record) in broker.committed_records(Topic::Output) {
        let serial = record.timestamp_ms as usize;
        forwarded.entry(events[serial].id).or_default().push((commit, serial));
    }
    let mut latest_commit = BTreeMap::new();
    for (serial, (event, &(commit, fate))) in events.iter().zip(&fates).enumerate() {
        let history = forwarded.get(&event.id).map_or(&[][..], Vec::as_slice);
        let state_after = |count: usize| count.checked_sub(1).map(|index| &events[history[index].1]);
        let count_before =
            |limit: &dyn Fn(&(usize, usize)) -> bool| history.iter().take_while(|entry| limit(entry)).count();
        // How many of the id's forwards came before this decision. Within a commit, an ignore's place
        // among events from other partitions is not recorded.
        let [fewest, most] = match fate {
            _ if event.id % 2 == 0 => [count_before(&|(_, other)| *other < serial); 2],
            Fate::Forwarded => [count_before(&|(_, other)| *other != serial); 2],
            _ => [count_before(&|(other, _)| *other < commit), count_before(&|(other, _)| *other <= commit)],
        };
        if !(fewest..=most).any(|count| by_the_table(event, state_after(count)) == fate) {
            return Err(format!("event {serial}, {event:?}, was {fate:?} after {:?}", state_after(fewest)));
        }
        if event.is_valid && latest_commit.insert((event.id, event.partition), commit) > Some(commit) {
            return Err(format!("event {serial} overtook an earlier one of its id and partition"));
        }
    }
    Ok(())
}

/// Each event's one fate, and the commit that sealed it.
fn fates(count: usize, broker: &Broker) -> Result<Vec<(usize, Fate)>, String> {
    let mut fates = vec![None; count];
    for topic in [Topic::Output, Topic::Ignored, Topic::DeadLetter] {
        for (commit, record) in broker.committed_records(topic) {
            let (serial, fate) = match (topic, Kept::read(&record)) {
                (_, None) => (record.timestamp_ms, Fate::Forwarded),
                (Topic::DeadLetter, Some(kept)) => (kept.timestamp_ms, Fate::Dead),
                (_, Some(kept)) => (
                    kept.timestamp_ms,
                    if kept.text(REASON) == "SameData" { Fate::Same } else { Fate::Stale },
                ),
            };
            if let Some((_, first)) = fates[serial as usize].replace((commit, fate)) {
                return Err(format!("event {serial} was decided twice: {first:?} and {fate:?}"));
            }
        }
    }
    fates
        .into_iter()
        .enumerate()
        .map(|(serial, fate)| fate.ok_or(format!("event {serial} vanished")))
        .collect()
}
