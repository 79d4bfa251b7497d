//! Where and when something happened in the database's log.

use bytes::{Buf, BufMut};

use crate::rule::Preset;

/// Two numbers of up to 80 bits, which compare in turn. The default is before every real position.
///
/// | Connector | `major` | `minor` |
/// |---|---|---|
/// | PostgreSQL | `lsn` | 0 |
/// | MySQL | the number in `file` | `pos` |
/// | SQL Server | `commit_lsn` | `change_lsn` |
/// | MongoDB | `ts_ms` | `ord` |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogPosition {
    pub major: u128,
    pub minor: u128,
}

/// A position with the time that Debezium reports for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    pub position: LogPosition,
    pub time_us: u64,
}

impl LogPosition {
    pub const BYTES: usize = 20;
    pub const MAX_PART: u128 = (1 << 80) - 1;

    pub fn is_known(self) -> bool {
        self != Self::default()
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        for part in [self.major, self.minor] {
            out.put_u16((part >> 64) as u16);
            out.put_u64(part as u64);
        }
    }

    pub fn decode(bytes: &mut &[u8]) -> Self {
        let mut part = || u128::from(bytes.get_u16()) << 64 | u128::from(bytes.get_u64());
        Self { major: part(), minor: part() }
    }

    /// In the words of the connector's `source` block.
    pub fn describe(self, preset: Preset) -> String {
        let Self { major, minor } = self;
        let lsn = |lsn: u128| format!("{:08x}:{:08x}:{:04x}", lsn >> 48, (lsn >> 16) as u32, lsn as u16);
        match preset {
            Preset::Postgres => format!("lsn {major}"),
            Preset::Mysql => format!("file {major} pos {minor}"),
            Preset::Sqlserver => format!("commit_lsn {} change_lsn {}", lsn(major), lsn(minor)),
            Preset::Mongodb => format!("ts_ms {major} ord {minor}"),
        }
    }
}

impl Moment {
    pub const BYTES: usize = LogPosition::BYTES + 8;

    /// Raises the position and the time, each by itself.
    pub fn raise_to(&mut self, other: Self) {
        self.position = self.position.max(other.position);
        self.time_us = self.time_us.max(other.time_us);
    }

    pub fn time_ms(self) -> u64 {
        self.time_us / 1000
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        self.position.encode(out);
        out.put_u64(self.time_us);
    }

    pub fn decode(bytes: &mut &[u8]) -> Self {
        Self { position: LogPosition::decode(bytes), time_us: bytes.get_u64() }
    }
}
