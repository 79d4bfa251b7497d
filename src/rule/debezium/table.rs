//! What the rows of a shard share: the last truncate, and how far each input partition has come.

use bytes::{Buf, BufMut};

use super::position::{LogPosition, Moment};
use super::row::ROW_BYTES;
use crate::rule::{IdHash, Stored};

/// The id of every truncate, since a truncate has no key.
pub const TRUNCATE_ID: &[u8] = b"dedup-gate.truncate";

/// The ids of the [`LastTruncate`] and of the [`Head`] of an input partition. They are fixed, since the
/// rule needs them for every record.
pub fn shared_ids(input_partition: u32) -> [IdHash; 2] {
    const TRUNCATE: IdHash = IdHash(0x36d4_9345_b1d1_4021_bece_a7c8_8f52_ed01_u128.to_be_bytes());
    let mut head = TRUNCATE;
    head.0[..4].copy_from_slice(&input_partition.to_be_bytes());
    [TRUNCATE, head]
}

#[derive(Clone, Copy, Debug, Default)]
pub struct LastTruncate {
    pub moment: Moment,
    /// Rises with each truncate that is forwarded. The consumer has lost every row of an earlier generation.
    pub generation: u64,
}

/// How far the changes of one input partition have come. Only connectors that share positions need it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub highest: LogPosition,
    latest: LogPosition,
    /// How often the position has gone back, as it does when the connector resends.
    pub rewinds: u32,
}

impl LastTruncate {
    pub fn of(stored: Option<&Stored>) -> Self {
        let Some(mut bytes) = front(stored) else { return Self::default() };
        Self { moment: Moment::decode(&mut bytes), generation: bytes.get_u64() }
    }

    pub fn stored(self) -> Stored {
        let mut bytes = Vec::new();
        self.moment.encode(&mut bytes);
        bytes.put_u64(self.generation);
        lasting(bytes, i128::from(self.moment.time_us) * 1000)
    }
}

impl Head {
    pub fn of(stored: Option<&Stored>) -> Self {
        let Some(mut bytes) = front(stored) else { return Self::default() };
        Self {
            highest: LogPosition::decode(&mut bytes),
            latest: LogPosition::decode(&mut bytes),
            rewinds: bytes.get_u32(),
        }
    }

    pub fn after(self, change: LogPosition) -> Self {
        let rewinds = self.rewinds.saturating_add((change < self.latest).into());
        Self { highest: self.highest.max(change), latest: change, rewinds }
    }

    pub fn stored(self) -> Stored {
        let mut bytes = Vec::new();
        self.highest.encode(&mut bytes);
        self.latest.encode(&mut bytes);
        bytes.put_u32(self.rewinds);
        lasting(bytes, Stored::NO_TIME)
    }
}

fn front(stored: Option<&Stored>) -> Option<&[u8]> {
    stored?.position.get(..ROW_BYTES)
}

/// It never expires, so that no row outlives its truncate, even after `state.retention` is shortened.
fn lasting(mut bytes: Vec<u8>, time_ns: i128) -> Stored {
    bytes.resize(ROW_BYTES, 0);
    Stored { content: None, time_ns, position: bytes.into(), expires_ms: Stored::NEVER }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_look_the_truncate_up_under_its_id() {
        let [truncate, head] = shared_ids(0);
        assert_eq!(truncate, IdHash::of(TRUNCATE_ID));
        assert!(head != truncate && head != shared_ids(1)[1]);
    }
}
