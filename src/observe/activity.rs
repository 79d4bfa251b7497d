//! What the gate reported last, and the few minutes of history that the status page draws.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::engine::Status;
use crate::gate::{NamedOrigin, Tally};
use crate::kafka::Lag;
use crate::rule::{Action, Reason};

const SECONDS_KEPT: usize = 300;
const DEAD_LETTERS_KEPT: usize = 8;
/// Far longer than any step of the batch loop, since a failed probe restarts the process.
const LIVENESS_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct RecentActivity {
    pub status: Status,
    pub reported_at: Instant,
    pub lag: Vec<Lag>,
    /// Oldest first. A second without a commit is left out.
    pub seconds: VecDeque<CountsPerSecond>,
    /// Newest first.
    pub dead_letters: VecDeque<RecentDeadLetter>,
}

#[derive(Clone, Default, Serialize)]
pub struct CountsPerSecond {
    unix_s: i64,
    proceed: u64,
    ignore: u64,
    dead_letter: u64,
}

#[derive(Clone, Serialize)]
pub struct RecentDeadLetter {
    at_ms: i64,
    #[serde(flatten)]
    origin: NamedOrigin,
    code: &'static str,
    /// It may quote the record.
    pub error: Option<String>,
}

impl RecentActivity {
    pub fn new() -> Self {
        Self {
            status: Status { not_ready: Some("Starting".into()), ..Status::default() },
            reported_at: Instant::now(),
            lag: Vec::new(),
            seconds: VecDeque::new(),
            dead_letters: VecDeque::new(),
        }
    }

    pub fn why_unhealthy(&self, now: Instant) -> Option<String> {
        let silence = now.saturating_duration_since(self.reported_at);
        (silence > LIVENESS_TIMEOUT)
            .then(|| format!("The batch loop has been silent for {} s", silence.as_secs()))
    }

    pub fn why_not_ready(&self, now: Instant) -> Option<String> {
        self.why_unhealthy(now).or_else(|| self.status.not_ready.clone())
    }

    pub fn committed(&mut self, tally: &Tally, now_ms: i64) {
        let unix_s = now_ms / 1000;
        let mut second = (self.seconds.pop_back_if(|last| last.unix_s == unix_s))
            .unwrap_or(CountsPerSecond { unix_s, ..CountsPerSecond::default() });
        for (reason, count) in Reason::ALL.into_iter().zip(tally.events) {
            match reason.action() {
                Action::Proceed => second.proceed += count,
                Action::Ignore => second.ignore += count,
                Action::DeadLetter => second.dead_letter += count,
            }
        }
        self.seconds.push_back(second);
        if self.seconds.len() > SECONDS_KEPT {
            self.seconds.pop_front();
        }

        for (origin, invalid) in &tally.dead_letters {
            self.dead_letters.push_front(RecentDeadLetter {
                at_ms: now_ms,
                origin: origin.clone(),
                code: invalid.code,
                error: Some(invalid.message.clone()),
            });
        }
        self.dead_letters.truncate(DEAD_LETTERS_KEPT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::rule::Invalid;

    #[test]
    fn only_a_minute_of_silence_is_unhealthy() {
        let mut activity = RecentActivity::new();
        activity.status.not_ready = None;
        let after = |seconds| activity.reported_at + Duration::from_secs(seconds);
        assert_eq!(activity.why_unhealthy(after(60)), None);
        assert_eq!(activity.why_not_ready(after(60)), None);
        assert_eq!(activity.why_unhealthy(after(61)).unwrap(), "The batch loop has been silent for 61 s");
        assert!(activity.why_not_ready(after(61)).is_some());
    }

    #[test]
    fn history_sums_each_second_and_stays_bounded() {
        let mut tally = Tally::default();
        tally.events[Reason::NewerData as usize] = 2;
        tally.events[Reason::SameData as usize] = 3;
        let mut activity = RecentActivity::new();
        tally.dead_letters.push((NamedOrigin::default(), Invalid { code: "bad", message: "Bad".into() }));
        for now_ms in (0..1_000_000).step_by(250) {
            activity.committed(&tally, now_ms);
        }
        let oldest = &activity.seconds[0];
        assert_eq!((activity.seconds.len(), oldest.unix_s, oldest.proceed, oldest.ignore), (300, 700, 8, 12));
        assert_eq!((activity.dead_letters.len(), activity.dead_letters[0].at_ms), (8, 999_750));
    }
}
