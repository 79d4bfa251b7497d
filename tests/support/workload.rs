//! Seeded streams of new orders, updates, late events and retries.

use std::collections::VecDeque;

use fastrand::Rng;

use super::Event;

/// Percentages. The rest are repeats of an id's latest content, with a fresh time.
#[derive(Clone, Copy, Debug)]
pub struct Mix {
    pub new: u32,
    pub newer: u32,
    pub stale: u32,
    pub broken: u32,
    /// Old ids are drawn evenly from this many of the latest.
    pub window: usize,
}

impl Mix {
    pub const STANDARD: Self = Self { new: 60, newer: 10, stale: 5, broken: 0, window: usize::MAX };
    /// Many versions of few ids at a time, so that any slip in order or state changes a decision.
    pub const CONTENDED: Self = Self { new: 15, newer: 40, stale: 10, broken: 1, window: 500 };
}

/// Never ends.
pub struct Workload {
    mix: Mix,
    random: Rng,
    now: u32,
    first_id: u32,
    /// The time and content of each id from `first_id` on.
    latest: VecDeque<(u32, u32)>,
}

impl Workload {
    pub fn new(mix: Mix, seed: u64) -> Self {
        Self { mix, random: Rng::with_seed(seed), now: 1000, first_id: 0, latest: VecDeque::new() }
    }

    pub fn standard(seed: u64) -> Self {
        Self::new(Mix::STANDARD, seed)
    }

    pub fn contended(seed: u64) -> Self {
        Self::new(Mix::CONTENDED, seed)
    }

    fn new_id(&mut self) -> Event {
        let id = self.first_id + self.latest.len() as u32;
        self.latest.push_back((self.now, 1));
        if self.latest.len() > self.mix.window {
            self.latest.pop_front();
            self.first_id += 1;
        }
        Event::new(id, self.now, 1)
    }
}

impl Iterator for Workload {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        self.now += 1;
        let Mix { new, newer, stale, broken, .. } = self.mix;
        let roll = self.random.u32(..100);
        if roll < new || self.latest.is_empty() {
            return Some(self.new_id());
        }
        let index = self.random.usize(..self.latest.len());
        let id = self.first_id + index as u32;
        let (time, content) = &mut self.latest[index];
        // Versions have odd numbers and late events even ones, so a late event never repeats a version.
        Some(if roll < new + newer {
            (*time, *content) = (self.now, *content + 2);
            Event::new(id, *time, *content)
        } else if roll < new + newer + stale {
            Event::new(id, *time - self.random.u32(..1000), *content + 1)
        } else if roll < new + newer + stale + broken {
            Event::broken(id)
        } else {
            Event::new(id, self.now, *content)
        })
    }
}
