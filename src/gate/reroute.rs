//! The value of a record in the reroute topic: something for a shard's owner to do.
//!
//! ```text
//! version | kind | input partition | input offset | the packed record
//!    1       1           4               8          bytes, little-endian
//! ```
//!
//! The input's number is in the top 12 bits of the input partition.
//!
//! The group's offsets say which records are done, but the offsets can be lost before those records are
//! purged. So the transaction that acts on a command's request also writes a **receipt** to the same
//! partition, which says that all before an offset is done. A receipt is encoded as a request to forget
//! no id, which every release can read.

use super::{Effects, Origin};
use crate::engine::{Chunk, Fault, Fetched, Layout, Partition, Topic, Transaction};
use crate::event::Record;

const VERSION: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An input record, to be decided.
    Event = 0,
    /// A dead letter, to be decided again.
    Replay = 1,
    /// An input record, to be forwarded whatever the state.
    Resend = 2,
    /// The record's key is an id to forget.
    Forget = 3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request<'a> {
    pub kind: Kind,
    pub origin: Origin,
    pub record: Record<'a>,
}

impl<'a> Request<'a> {
    /// What a record of the input or of the reroute topic asks for.
    #[inline]
    pub fn of(
        layout: &Layout,
        &Fetched { partition, offset, .. }: &Fetched,
        record: Record<'a>,
    ) -> Result<Self, Fault> {
        if partition.topic == Topic::Reroute {
            return Self::decode(&record).ok_or_else(|| Fault::unreadable(partition, offset));
        }
        Ok(Self { kind: Kind::Event, origin: Origin::new(layout, partition, offset), record })
    }

    pub fn forget(id: &'a [u8]) -> Self {
        Self {
            kind: Kind::Forget,
            origin: Origin::default(),
            record: Record { key: Some(id), ..Record::default() },
        }
    }

    /// Says that all before `offset` of `partition` is done. Write it to that same partition.
    pub fn receipt(partition: Partition, offset: i64) -> Self {
        Self {
            kind: Kind::Forget,
            origin: Origin { input: 0, partition: partition.number, offset },
            record: Record::default(),
        }
    }

    pub fn is_receipt(&self) -> bool {
        self.kind == Kind::Forget && self.record.key.is_none()
    }

    /// The record for the reroute topic, built in `buffer`.
    #[inline]
    pub fn encode<'b>(&self, buffer: &'b mut Vec<u8>) -> Record<'b> {
        buffer.clear();
        buffer.extend_from_slice(&[VERSION, self.kind as u8]);
        buffer.extend_from_slice(&self.origin.stored_partition().to_le_bytes());
        buffer.extend_from_slice(&self.origin.offset.to_le_bytes());
        self.record.pack(buffer);
        Record { value: Some(buffer), ..Record::default() }
    }

    /// `None` for a later version's record, or one that the gate did not write.
    #[inline]
    pub fn decode(record: &Record<'a>) -> Option<Self> {
        let [VERSION, kind, rest @ ..] = record.value? else { return None };
        let (partition, rest) = rest.split_first_chunk()?;
        let (offset, mut rest) = rest.split_first_chunk()?;
        Some(Self {
            kind: *[Kind::Event, Kind::Replay, Kind::Resend, Kind::Forget].get(usize::from(*kind))?,
            origin: Origin::from_stored(u32::from_le_bytes(*partition), i64::from_le_bytes(*offset)),
            record: Record::unpack(&mut rest)?,
        })
    }
}

/// For a `run` of one reroute partition's records that have been acted on. Only a command's request needs a
/// receipt: if an event is decided twice, the state drops the repeat.
#[inline]
pub(super) fn write_receipt(chunk: &Chunk, run: &[Fetched], transaction: &mut Transaction<Effects>) {
    let is_from_command = |fetched| {
        Request::decode(&chunk.record(fetched)).is_some_and(|it| it.kind != Kind::Event && !it.is_receipt())
    };
    if let Some(last) = run.last().filter(|_| run.iter().any(is_from_command)) {
        let receipt = Request::receipt(last.partition, last.offset + 1);
        transaction.write(Topic::Reroute, last.partition.number, &receipt.encode(&mut Vec::new()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::HeadersBuf;

    #[test]
    fn the_stored_bytes_are_pinned_and_read_back() {
        let mut headers = HeadersBuf::default();
        headers.push(b"h", None);
        let record = Record { key: None, value: Some(b""), headers: headers.as_headers(), timestamp_ms: 7 };
        let request =
            Request { kind: Kind::Resend, origin: Origin { input: 0, partition: 3, offset: 4 }, record };
        let mut buffer = Vec::new();
        let encoded = request.encode(&mut buffer);
        let (zeros, null) = ([0; 7], [0xff; 4]);
        let expected = [
            &[1, 2, 3, 0, 0, 0, 4][..],
            &zeros,
            &[7],
            &zeros,
            &null,
            &[9, 0, 0, 0, 1, 0, 0, 0, b'h'],
            &null,
            &[0; 4],
        ];
        assert_eq!(encoded.value, Some(&*expected.concat()));
        assert_eq!(Request::decode(&encoded), Some(request));
    }
}
