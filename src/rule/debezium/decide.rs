//! Decides a Debezium record. Where a resend cannot be told from a new change, the record proceeds.
//!
//! It rests on two facts. A row's streamed changes arrive in the order of their commits. And a connector
//! that resends goes back to some earlier change, and then sends every change from there on.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::envelope::{Change, Operation};
use super::position::{LogPosition, Moment};
use super::row::{ChangesAtPosition, NextTombstone, RowState};
use super::table::{Head, LastTruncate};
use crate::event::millis_text;
use crate::rule::{Content, Decision, Invalid, Preset, Reason, Situation, Stored};

/// `after` is the hash of the record's `after`.
pub fn decide(
    preset: Preset,
    change: &Change,
    after: Option<&[u8; 32]>,
    situation: Situation,
) -> Result<Decision, Invalid> {
    if change.operation == Operation::Truncate {
        return decide_truncate(preset, change.moment, &situation);
    }
    let event = Stored::new(after, time_ns(change.moment), situation.expires_ms);
    let mut row = KnownRow::new(preset, &situation);
    let (state_before, head_before) = (row.state, row.head);
    let is_streamed = !matches!(change.operation, Operation::Read | Operation::Tombstone);
    if is_streamed && preset.shares_positions() {
        row.head = row.head.after(change.moment.position);
    }
    let ignored = match change.operation {
        _ if situation.is_forced => None,
        Operation::Tombstone => row.check_tombstone(situation.stored.is_some()),
        Operation::Read => row.check_read(change, event.content),
        _ => row.check_change(change)?,
    };
    let (reason, stored) = match ignored {
        Some(reason) => (reason, situation.stored.filter(|_| row.state != state_before)),
        None => {
            row.forward(change);
            (reason_to_proceed(change.operation, &situation), Some(event))
        }
    };
    let stored = stored.map(|stored| Stored { position: row.state.encode(), ..stored });
    Ok(Decision {
        head: (row.head != head_before).then(|| row.head.stored()),
        ..Decision::new(reason, stored)
    })
}

fn decide_truncate(preset: Preset, moment: Moment, situation: &Situation) -> Result<Decision, Invalid> {
    if situation.has_several_partitions && !situation.is_forced {
        let message = "A truncate has an order against the rows only in a topic of one partition, and the input, \
                       the output or the gate's changelog has several. To catch up, empty the consumer's table, \
                       clear the gate's state with `dedup-gate reset`, and take a new snapshot";
        return Err(Invalid::new("truncate", message));
    }
    let mut last = LastTruncate::of(situation.stored.as_ref());
    if moment.position <= last.moment.position && !situation.is_forced {
        check_not_restarted(preset, moment, last.moment)?;
        return Ok(Decision::new(
            if moment == last.moment { Reason::SameData } else { Reason::StaleData },
            None,
        ));
    }
    last.moment.raise_to(moment);
    // The time keeps generations rising when the last truncate's record has left the changelog.
    last.generation = (last.generation + 1).max(situation.now_ms.max(0) as u64);
    Ok(Decision::new(reason_to_proceed(Operation::Truncate, situation), Some(last.stored())))
}

fn reason_to_proceed(operation: Operation, situation: &Situation) -> Reason {
    match situation.stored {
        _ if situation.is_forced => Reason::Forced,
        _ if operation == Operation::Tombstone => Reason::Tombstone,
        None => Reason::NoPreviousData,
        Some(_) => Reason::NewerData,
    }
}

/// For a change whose position is not above `known`'s. A resend keeps its commit time, so a later time
/// shows that the log has started again.
fn check_not_restarted(preset: Preset, change: Moment, known: Moment) -> Result<(), Invalid> {
    if change.time_ms() <= known.time_ms() {
        return Ok(());
    }
    let message = format!(
        "The log position has started again, as after a failover or a restore: this change at {} was committed at {}, \
         after one at {}. Stop the gate, and run `dedup-gate reset --to TIME --yes`, where TIME is when the new log's \
         first change reached the input topic",
        change.position.describe(preset),
        millis_text(change.time_ms() as i64),
        known.position.describe(preset),
    );
    Err(Invalid::new("position-restarted", message))
}

fn time_ns(moment: Moment) -> i128 {
    if moment.time_us == 0 { Stored::NO_TIME } else { i128::from(moment.time_us) * 1000 }
}

/// Each `check_` method returns the reason to ignore a record, or `None` if it proceeds.
struct KnownRow {
    preset: Preset,
    state: RowState,
    /// What the consumer has. `None` if it has no such row, or if the last change did not carry the row.
    content: Option<Content>,
    truncate: Moment,
    head: Head,
    input_partition: u32,
}

impl KnownRow {
    fn new(preset: Preset, situation: &Situation) -> Self {
        let stored = situation.stored.as_ref();
        let mut state = stored.map(|stored| RowState::decode(&stored.position)).unwrap_or_default();
        let mut content = stored.and_then(|stored| stored.content);
        let truncate = LastTruncate::of(situation.truncate.as_ref());
        if state.generation < truncate.generation {
            // An old truncate can be forwarded after later changes. Those must then proceed again.
            state.changed.position = LogPosition::default();
            state.generation = truncate.generation;
            content = None;
        }
        Self {
            preset,
            state,
            content,
            truncate: truncate.moment,
            head: Head::of(situation.head.as_ref()),
            input_partition: situation.input_partition,
        }
    }

    /// Without a record of the row, the gate cannot know that the tombstone is resent.
    fn check_tombstone(&mut self, has_record: bool) -> Option<Reason> {
        match self.state.tombstone {
            NextTombstone::Due => None,
            NextTombstone::Resent => has_record.then_some(Reason::StaleData),
            NextTombstone::ResentThenDue => {
                self.state.tombstone = NextTombstone::Due;
                Some(Reason::StaleData)
            }
        }
    }

    /// A connector takes each snapshot anew, so an old read arrives only when the topic itself is replayed.
    fn check_read(&mut self, read: &Change, content: Option<Content>) -> Option<Reason> {
        let Moment { position, time_us } = read.moment;
        let follows = |known: &Moment| match position.is_known() {
            true => position > known.position || time_us > known.time_us,
            false => time_us >= known.time_us,
        };
        // An idle database gives two snapshots one position, and older changes can arrive between them.
        let is_outdated = position <= self.state.changed.position.max(self.truncate.position);
        let is_resent = is_outdated && read.fingerprint == self.state.read_fingerprint;
        let is_new = !is_resent && [self.state.changed, self.state.read, self.truncate].iter().all(follows);
        if is_new {
            self.note_read(read);
        }
        if content.is_some() && content == self.content {
            return Some(Reason::SameData);
        }
        (!is_new).then_some(Reason::StaleData)
    }

    fn note_read(&mut self, read: &Change) {
        self.state.read.raise_to(read.moment);
        self.state.read_fingerprint = read.fingerprint;
    }

    fn check_change(&mut self, change: &Change) -> Result<Option<Reason>, Invalid> {
        let position = change.moment.position;
        let mut known = self.state.changed;
        known.raise_to(self.truncate);
        let is_at_last_change = position == self.state.changed.position && position > self.truncate.position;
        let is_new = match position.cmp(&known.position) {
            Greater => true,
            Equal if is_at_last_change && self.preset.shares_positions() => !self.is_resent(change),
            Equal if is_at_last_change && change.index > self.state.index => true,
            // PostgreSQL logs an insert before it waits for the transaction that deletes the same key.
            Less if change.previous_commit > known.position && change.moment.time_us > known.time_us => true,
            Equal | Less => check_not_restarted(self.preset, change.moment, known).map(|()| false)?,
        };
        if is_new {
            return Ok(None);
        }
        if change.operation == Operation::Delete && self.state.tombstone != NextTombstone::Resent {
            self.state.tombstone =
                if is_at_last_change { NextTombstone::Due } else { NextTombstone::ResentThenDue };
        }
        let is_last_change = is_at_last_change
            && change.index == self.state.index
            && change.fingerprint == self.state.at_position.last_fingerprint;
        if is_last_change && self.state.at_position.input_partition == self.input_partition {
            self.state.at_position.rewinds = self.head.rewinds;
        }
        Ok(Some(if is_last_change { Reason::SameData } else { Reason::StaleData }))
    }

    /// For a change at the position of the row's last one, which may be the next of the same transaction.
    fn is_resent(&self, change: &Change) -> bool {
        let earlier = &self.state.at_position;
        // The connector has gone on to a later transaction since, so it had sent all of this one.
        if earlier.were_at_head && self.head.highest > change.moment.position {
            return true;
        }
        // The connector has gone back, and has not come to the last change that was forwarded yet.
        let has_gone_back =
            earlier.input_partition == self.input_partition && self.head.rewinds > earlier.rewinds;
        if has_gone_back && earlier.may_include(change.fingerprint) {
            return true;
        }
        // A compressed transaction can make the same change twice, but only to the row as it then is.
        let applies_to_row = match change.operation {
            Operation::Create => self.content.is_none(),
            _ => change.before.is_some() && change.before == self.content,
        };
        let repeats_earlier =
            change.index < self.state.index && earlier.may_include(change.fingerprint) && !applies_to_row;
        let repeats_last = change.fingerprint == earlier.last_fingerprint && !change.can_recur;
        earlier.indexes_rose && (repeats_last || repeats_earlier)
    }

    /// Updates the state for a record that proceeds.
    fn forward(&mut self, change: &Change) {
        let is_delete = change.operation == Operation::Delete;
        self.state.tombstone = if is_delete { NextTombstone::Due } else { NextTombstone::Resent };
        match change.operation {
            Operation::Tombstone => return,
            Operation::Read => {
                // The content no longer shows whether a change follows from the ones before it.
                self.state.at_position.fingerprints = 0;
                return self.note_read(change);
            }
            _ => {}
        }
        let (position, state) = (change.moment.position, &mut self.state);
        match position.cmp(&state.changed.position) {
            Greater => {
                let were_at_head = position >= self.head.highest;
                state.at_position =
                    ChangesAtPosition { indexes_rose: true, were_at_head, ..Default::default() };
            }
            Equal => state.at_position.indexes_rose &= change.index > state.index,
            // A forced change, or an insert that had to wait. The position never goes back.
            Less => return state.changed.raise_to(change.moment),
        }
        state.at_position.add(change.fingerprint);
        state.at_position.input_partition = self.input_partition;
        state.at_position.rewinds = self.head.rewinds;
        state.changed.raise_to(change.moment);
        state.index = change.index;
    }
}
