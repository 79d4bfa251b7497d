//! The value of a record in the reroute topic: something for a shard's owner to do.
//!
//! ```text
//! version | kind | input partition | input offset | the packed record
//!    1       1           4               8          bytes, little-endian
//! ```
//!
//! The group's offsets say what is done, but they can be lost while done records are not yet purged.
//! So the transaction that acts on a command's request also leaves a **receipt** in its partition: all
//! before this offset is done. It is a request to forget no id, which every release can read.

use crate::engine::{Batch, Chunk, Fetched, Partition, Topic};

use super::Origin;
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
    pub fn forget(id: &'a [u8]) -> Self {
        Self {
            kind: Kind::Forget,
            origin: Origin::default(),
            record: Record { key: Some(id), ..Record::default() },
        }
    }

    /// Says that all before `offset` of `place` is done. It belongs in that same place.
    pub fn receipt(place: Partition, offset: i64) -> Self {
        Self {
            kind: Kind::Forget,
            origin: Origin { partition: place.number, offset },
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
        buffer.extend_from_slice(&self.origin.partition.to_le_bytes());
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
            origin: Origin { partition: u32::from_le_bytes(*partition), offset: i64::from_le_bytes(*offset) },
            record: Record::unpack(&mut rest)?,
        })
    }
}

/// For a `run` of one partition's records that `batch` has acted on. Events need none: the state drops repeats.
#[inline]
pub(super) fn add_receipt(chunk: &Chunk, run: &[Fetched], batch: &mut Batch) {
    let is_from_command = |fetched| {
        Request::decode(&chunk.record(fetched)).is_some_and(|it| it.kind != Kind::Event && !it.is_receipt())
    };
    if let Some(&Fetched { partition: place, offset, .. }) = run.last()
        && place.topic == Topic::Reroute
        && run.iter().any(is_from_command)
    {
        batch.write(place.topic, place.number, &Request::receipt(place, offset + 1).encode(&mut Vec::new()));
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
        let request = Request { kind: Kind::Resend, origin: Origin { partition: 3, offset: 4 }, record };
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
