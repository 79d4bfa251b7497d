//! How large a batch may grow, so that it commits in time on a slow link and under a quota.

use std::time::Duration;

/// Batches start small after a failure, and double with each commit.
const FIRST_WEIGHT: usize = 64 << 10;
const MAX_WEIGHT: usize = 8 << 20;
const LEAST_WEIGHT: usize = 4 << 10;
/// Under a quota, a batch should use up about this much of it.
const THROTTLE_AIM: Duration = Duration::from_secs(1);
/// Kafka measures a quota over 11 seconds by default, and allows bursts within them.
const QUOTA_MEMORY: Duration = Duration::from_secs(60);

pub struct BatchSize {
    pub max_weight: usize,
    throttled_at: Option<Duration>,
}

impl Default for BatchSize {
    fn default() -> Self {
        Self { max_weight: FIRST_WEIGHT, throttled_at: None }
    }
}

impl BatchSize {
    pub fn start_small(&mut self) {
        self.max_weight = self.max_weight.min(FIRST_WEIGHT);
    }

    pub fn committed(&mut self, weight: usize, throttle: Duration, now: Duration) {
        if throttle.is_zero() {
            self.max_weight = (self.max_weight * 2).min(MAX_WEIGHT);
            return;
        }
        self.throttled_at = Some(now);
        let fitting = weight as f64 * THROTTLE_AIM.div_duration_f64(throttle);
        self.max_weight = (fitting as usize).clamp(LEAST_WEIGHT, self.max_weight);
    }

    /// A batch usually grows by whole chunks, but one of those can be half a minute of a quota.
    pub fn room_under_quota(&self, weight: usize, now: Duration) -> Option<usize> {
        self.throttled_at
            .filter(|&at| now - at < QUOTA_MEMORY)
            .map(|_| self.max_weight.saturating_sub(weight))
    }
}
