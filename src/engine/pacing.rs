//! How large a batch may grow, and when it is committed.

use std::time::Duration;

/// After a failure batches start at this size, so that they commit in time on a slow link. Each commit doubles it.
const FIRST_WEIGHT: usize = 64 << 10;
const MAX_WEIGHT: usize = 8 << 20;
const LEAST_WEIGHT: usize = 4 << 10;
/// Under a quota, batches are sized so that each is throttled for about this long.
const THROTTLE_AIM: Duration = Duration::from_secs(1);
/// Kafka measures a quota over 11 seconds by default, and allows bursts within them.
const QUOTA_MEMORY: Duration = Duration::from_secs(60);
/// The longest that a batch waits for the records that arrived during the commit before it.
const MAX_LINGER: Duration = Duration::from_millis(3);
/// How often offsets that only passed transaction markers are committed.
const OFFSETS_EVERY: Duration = Duration::from_secs(1);
/// The broker drops the offsets of topics that the group does not subscribe to after seven days.
const RECOMMIT_EVERY: Duration = Duration::from_secs(3600);

pub struct Pacing {
    commit_interval: Duration,
    max_weight: usize,
    /// When the open batch got its first work.
    opened_at: Option<Duration>,
    submitted_at: Option<Duration>,
    offsets_checked_at: Duration,
    lingers_until: Duration,
    throttled_at: Option<Duration>,
    throttled_until: Duration,
}

impl Pacing {
    pub fn new(commit_interval: Duration) -> Self {
        Self {
            commit_interval,
            max_weight: FIRST_WEIGHT,
            opened_at: None,
            submitted_at: None,
            offsets_checked_at: Duration::ZERO,
            lingers_until: Duration::ZERO,
            throttled_at: None,
            throttled_until: Duration::ZERO,
        }
    }

    /// Notes that there is something to commit.
    pub fn open(&mut self, now: Duration) {
        self.opened_at.get_or_insert(now);
    }

    pub fn is_open(&self) -> bool {
        self.opened_at.is_some()
    }

    pub fn is_full(&self, weight: usize) -> bool {
        weight >= self.max_weight
    }

    /// A batch usually grows by whole chunks, but under a quota one chunk can cost half a minute.
    pub fn room_under_quota(&self, weight: usize, now: Duration) -> Option<usize> {
        self.throttled_at
            .filter(|&at| now - at < QUOTA_MEMORY)
            .map(|_| self.max_weight.saturating_sub(weight))
    }

    /// A batch is due as soon as it stops growing, so light traffic waits for no timer. Under load it
    /// grows for as long as the batch before it takes to commit.
    pub fn is_due(&self, is_growing: bool, now: Duration) -> bool {
        self.opened_at.is_some_and(|opened_at| !is_growing || now - opened_at >= self.commit_interval)
    }

    /// Waited out between transactions, where it holds up neither a transaction nor a rebalance.
    pub fn throttle_left(&self, now: Duration) -> Option<Duration> {
        self.throttled_until.checked_sub(now).filter(|left| !left.is_zero())
    }

    pub fn linger_left(&self, now: Duration) -> Option<Duration> {
        self.lingers_until.checked_sub(now).filter(|left| !left.is_zero())
    }

    /// True once a second.
    pub fn is_offset_check_due(&mut self, now: Duration) -> bool {
        let is_due = now - self.offsets_checked_at >= OFFSETS_EVERY;
        if is_due {
            self.offsets_checked_at = now;
        }
        is_due
    }

    /// Whether to commit the offsets even if they have not moved.
    pub fn is_recommit_due(&self, now: Duration) -> bool {
        self.submitted_at.is_none_or(|at| now - at >= RECOMMIT_EVERY)
    }

    /// Commits at the next offset check, unless records come before.
    pub fn recommit_soon(&mut self, now: Duration) {
        self.submitted_at = None;
        self.offsets_checked_at = now;
    }

    pub fn submitted(&mut self, now: Duration) {
        self.opened_at = None;
        self.submitted_at = Some(now);
    }

    pub fn committed(&mut self, weight: usize, took: Duration, throttle: Duration, now: Duration) {
        self.lingers_until = now + (took / 2).min(MAX_LINGER);
        self.throttled_until = now + throttle;
        if throttle.is_zero() {
            self.max_weight = (self.max_weight * 2).min(MAX_WEIGHT);
        } else {
            self.throttled_at = Some(now);
            let fitting = weight as f64 * THROTTLE_AIM.div_duration_f64(throttle);
            self.max_weight = (fitting as usize).clamp(LEAST_WEIGHT, self.max_weight);
        }
    }

    pub fn discard_batch(&mut self) {
        self.opened_at = None;
    }

    pub fn start_small(&mut self) {
        self.max_weight = self.max_weight.min(FIRST_WEIGHT);
    }
}
