//! The decision table, written again from the documentation.

use std::collections::HashMap;

use super::Event;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    NoPreviousData,
    NewerData,
    SameData,
    StaleData,
    Invalid,
}

impl Reason {
    pub const ALL: [Self; 5] =
        [Self::NoPreviousData, Self::NewerData, Self::SameData, Self::StaleData, Self::Invalid];

    /// As the gate names it.
    pub fn name(self) -> String {
        format!("{self:?}")
    }

    /// `last` is what is [`remembered`] of the same id.
    pub fn of(event: Event, last: Option<Event>) -> Self {
        match last {
            _ if event.is_broken() => Self::Invalid,
            None => Self::NoPreviousData,
            Some(last) if last.content == event.content => Self::SameData,
            Some(last) if last.time < event.time => Self::NewerData,
            Some(_) => Self::StaleData,
        }
    }

    pub fn proceeds(self) -> bool {
        matches!(self, Self::NoPreviousData | Self::NewerData)
    }
}

/// What an id's record is once `event` is decided: its last forwarded event, at the time of its latest repeat.
pub fn remembered(event: Event, last: Option<Event>) -> Option<Event> {
    match Reason::of(event, last) {
        Reason::NoPreviousData | Reason::NewerData => Some(event),
        Reason::SameData => last.map(|last| Event { time: last.time.max(event.time), ..last }),
        Reason::StaleData | Reason::Invalid => last,
    }
}

#[derive(Default)]
pub struct Model(HashMap<u32, Event>);

impl Model {
    pub fn decide(&mut self, event: Event) -> Reason {
        let last = self.0.get(&event.id).copied();
        self.0.extend(remembered(event, last).map(|last| (event.id, last)));
        Reason::of(event, last)
    }

    pub fn expire(&mut self, id: u32) {
        self.0.remove(&id);
    }
}
