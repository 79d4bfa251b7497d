//! Encodes records into batches.

use std::io::Write;

use bytes::{Bytes, BytesMut};
use kafka_protocol::compression::{Compressor, Gzip, Snappy, Zstd};
use kafka_protocol::records::Compression;
use lz4::liblz4::BlockChecksum;
use lz4::{BlockMode, ContentChecksum};

use crate::wire::Error;
use crate::wire::batch::{BatchHeader, HEADER_BYTES, LARGE_RECORD_BYTES, ProducerStamp};

/// More than a record's lengths and deltas take. A header's take no more than its `size` counts.
const FRAMING_BYTES: usize = 36;
/// A smaller batch is not worth compressing.
const MIN_COMPRESSED_BYTES: usize = 4096;

pub struct ProducerRecord<'a, H> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: H,
    pub timestamp_ms: i64,
    /// See [`crate::wire::HEADER_OVERHEAD_BYTES`].
    pub size: usize,
}

/// A record's headers as names and values, in the caller's own form.
pub trait HeaderIter<'a>: Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + Clone {}

impl<'a, T: Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + Clone> HeaderIter<'a> for T {}

#[derive(Default)]
pub struct Encoder {
    plain: Vec<u8>,
}

impl Encoder {
    /// Encodes the first of `records`, and as many more as fit `max_bytes` uncompressed. Says how many.
    pub fn encode<'a>(
        &mut self,
        records: &[ProducerRecord<'a, impl HeaderIter<'a>>],
        stamp: ProducerStamp,
        attributes: i16,
        codec: Compression,
        max_bytes: usize,
    ) -> Result<(Bytes, usize), Error> {
        let first_ms = records.first().map_or(-1, |record| record.timestamp_ms);
        let (mut count, mut latest_ms) = (0, first_ms);
        self.plain.clear();
        for record in records {
            if count > 0 && HEADER_BYTES + self.plain.len() + FRAMING_BYTES + record.size > max_bytes {
                break;
            }
            put_record(&mut self.plain, record, record.timestamp_ms.wrapping_sub(first_ms), count.into());
            (count, latest_ms) = (count + 1, latest_ms.max(record.timestamp_ms));
        }
        let is_small = HEADER_BYTES + self.plain.len() <= MIN_COMPRESSED_BYTES.min(max_bytes);
        let (mut batch, codec) = self.compress(if is_small { Compression::None } else { codec })?;
        if self.plain.len() > LARGE_RECORD_BYTES {
            self.plain = Vec::new();
        }
        let header = BatchHeader {
            first_offset: 0,
            leader_epoch: -1,
            attributes: attributes | codec as i16,
            last_offset_delta: count - 1,
            first_ms,
            latest_ms,
            stamp,
            count,
        };
        header.write(&mut batch);
        Ok((batch.into(), count as usize))
    }

    /// Room for the header, then the records. They stay plain where the codec would make them longer.
    fn compress(&self, codec: Compression) -> Result<(Vec<u8>, Compression), Error> {
        let mut batch = vec![0; HEADER_BYTES];
        let fill = |buffer: &mut BytesMut| {
            buffer.extend_from_slice(&self.plain);
            Ok(())
        };
        match codec {
            Compression::None => {}
            Compression::Gzip => Gzip::compress(&mut batch, fill).map_err(Error::local)?,
            Compression::Snappy => Snappy::compress(&mut batch, fill).map_err(Error::local)?,
            Compression::Zstd => Zstd::compress(&mut batch, fill).map_err(Error::local)?,
            Compression::Lz4 => {
                batch.reserve(self.plain.len() / 2);
                let mut encoder = (lz4::EncoderBuilder::new().block_mode(BlockMode::Independent))
                    .checksum(ContentChecksum::NoChecksum)
                    .block_checksum(BlockChecksum::NoBlockChecksum)
                    .auto_flush(true)
                    .build(&mut batch)
                    .map_err(Error::local)?;
                encoder.write_all(&self.plain).and_then(|()| encoder.finish().1).map_err(Error::local)?;
            }
        }
        if codec != Compression::None && batch.len() - HEADER_BYTES < self.plain.len() {
            return Ok((batch, codec));
        }
        batch.truncate(HEADER_BYTES);
        batch.extend_from_slice(&self.plain);
        Ok((batch, Compression::None))
    }
}

#[inline]
fn put_record<'a>(
    out: &mut Vec<u8>,
    record: &ProducerRecord<'a, impl HeaderIter<'a>>,
    timestamp_delta: i64,
    index: i64,
) {
    let (header_count, header_bytes) =
        record.headers.clone().fold((0, 0), |(count, bytes), (name, value)| {
            (count + 1, bytes + field_bytes(Some(name)) + field_bytes(value))
        });
    let numbers = varint_bytes(timestamp_delta) + varint_bytes(index) + varint_bytes(header_count);
    let length = 1 + numbers + field_bytes(record.key) + field_bytes(record.value) + header_bytes;
    put_varint(out, length as i64);
    let attributes = 0;
    out.push(attributes);
    put_varint(out, timestamp_delta);
    put_varint(out, index);
    put_field(out, record.key);
    put_field(out, record.value);
    put_varint(out, header_count);
    for (name, value) in record.headers.clone() {
        put_field(out, Some(name));
        put_field(out, value);
    }
}

#[inline]
fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    put_varint(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(field.unwrap_or_default());
}

#[inline]
fn field_bytes(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| varint_bytes(bytes.len() as i64) + bytes.len())
}

#[inline]
fn put_varint(out: &mut Vec<u8>, number: i64) {
    let mut rest = zigzag(number);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

#[inline]
fn varint_bytes(number: i64) -> usize {
    (zigzag(number) | 1).ilog2() as usize / 7 + 1
}

#[inline]
fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}

#[cfg(test)]
mod tests {
    use kafka_protocol::records::RecordBatchDecoder;

    use super::*;

    use crate::wire::batch::TRANSACTIONAL;

    #[test]
    fn another_decoder_reads_every_record_back_from_batches_within_the_limit() {
        const LIMIT: usize = 40_000;
        let mut random = fastrand::Rng::with_seed(1);
        let bytes = [b'x'; 20_000];
        let headers = [(&b"null"[..], None), (b"long", Some(&bytes[..200]))];
        let mut record = || {
            let mut field =
                || Some(&bytes[..random.usize(..bytes.len()) >> random.u8(..16)]).filter(|_| random.bool());
            let (key, value) = (field(), field());
            let headers = &headers[..2 * random.usize(..2)];
            let size = key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len) + headers.len() * 112;
            let timestamp_ms = (random.i64(0..) >> random.u8(1..64)) - 1;
            ProducerRecord { key, value, headers: headers.iter().copied(), timestamp_ms, size }
        };
        let (records, mut encoder) = (Vec::from_iter((0..500).map(|_| record())), Encoder::default());
        let mut rest = records.as_slice();
        while !rest.is_empty() {
            let stamp = ProducerStamp { producer_id: 7, epoch: 3, sequence: 11 };
            let (mut batch, count) =
                encoder.encode(rest, stamp, TRANSACTIONAL, Compression::None, LIMIT).unwrap();
            assert!(batch.len() <= LIMIT || count == 1);
            let read = RecordBatchDecoder::decode(&mut batch).unwrap().records;
            assert_eq!(read.len(), count);
            for ((read, record), sequence) in read.iter().zip(rest.split_off(..count).unwrap()).zip(11..) {
                let headers = read.headers.iter().map(|(name, value)| (name.as_bytes(), value.as_deref()));
                assert!(headers.eq(record.headers.clone()));
                assert_eq!((read.key.as_deref(), read.value.as_deref()), (record.key, record.value));
                assert_eq!(read.timestamp, record.timestamp_ms);
                assert_eq!((read.producer_id, read.producer_epoch, read.sequence), (7, 3, sequence));
                assert!(read.transactional);
            }
        }
    }
}
