//! The brokers' time, learned from the timestamps that they give to appended records.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::wire::connection::Address;

/// A broker's time at one instant. The monotonic clock advances it.
#[derive(Clone, Copy, Debug)]
pub struct BrokerTime {
    told_ms: i64,
    told_at: Instant,
}

impl BrokerTime {
    /// Milliseconds since 1970.
    pub fn now_ms(self) -> i64 {
        self.told_ms.saturating_add(self.told_at.elapsed().as_millis() as i64)
    }
}

#[derive(Default)]
pub struct BrokerClocks(BTreeMap<Address, BrokerTime>);

impl BrokerClocks {
    /// `append_time_ms` is negative where a broker does not tell it.
    pub fn note(&mut self, broker: &Address, append_time_ms: i64) {
        if append_time_ms >= 0 {
            self.0.insert(broker.clone(), BrokerTime { told_ms: append_time_ms, told_at: Instant::now() });
        }
    }

    /// The median, which outvotes one broker's wrong clock. Of two it is the earlier, which expires less.
    pub fn time(&self) -> Option<BrokerTime> {
        let mut times = Vec::from_iter(self.0.values().copied());
        times.sort_by_cached_key(|time| time.now_ms());
        times.get(times.len().checked_sub(1)? / 2).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wrong_broker_is_outvoted() {
        const DAY_MS: i64 = 86_400_000;
        let day = |days: &[i64]| {
            let mut clocks = BrokerClocks::default();
            for (port, day) in days.iter().enumerate() {
                clocks.note(&Address::parse(&format!("kafka:{port}")), day * DAY_MS);
            }
            clocks.time().map(|time| time.now_ms() / DAY_MS)
        };
        assert_eq!([day(&[50, 10, 10]), day(&[10, 8, 10]), day(&[50, 10]), day(&[10])], [Some(10); 4]);
        assert_eq!(day(&[-1]), None);
    }
}
