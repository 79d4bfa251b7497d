//! A batch's records, from a byte for the codec, one for the count, and the compressed rest.
//! Skipping a record agrees with reading it, and streamed snappy with the library's.
#![no_main]

use std::io::Read;

use bytes::Bytes;
use dedup_gate_fuzz::batch::snappy::LongBlock;
use dedup_gate_fuzz::batch::{
    BatchHeader, HEADER_BYTES, HEADER_OVERHEAD_BYTES, HeaderBuffer, RecordDecoder, RecordLimits,
};

const TIGHT: RecordLimits = RecordLimits { bytes: 40, headers: 2, replacement_header: None, kept_headers: 6 };
const WIDE: RecordLimits = RecordLimits { bytes: 16 << 20, headers: 50_000, ..TIGHT };

#[derive(Default)]
struct HeaderSizes(Vec<usize>);

impl HeaderBuffer for HeaderSizes {
    fn clear(&mut self) {
        self.0.clear();
    }

    fn push(&mut self, name: &[u8], value: Option<&[u8]>) {
        self.0.push(HEADER_OVERHEAD_BYTES + name.len() + value.map_or(0, <[u8]>::len));
    }
}

/// Each record's offset, timestamp and size, up to the first error.
fn read(batch: &[u8], limits: &RecordLimits) -> Vec<(i64, i64, u64)> {
    let (mut decoder, mut all) = (RecordDecoder::<HeaderSizes>::default(), Vec::new());
    let Ok(Some((header, _))) = BatchHeader::read(batch) else { return all };
    let mut is_valid = decoder.open(header, Bytes::copy_from_slice(&batch[HEADER_BYTES..])).is_ok();
    while is_valid && decoder.has_more() {
        let decoded = decoder.next(limits, |record| {
            let fields = [record.key, record.value].into_iter().flatten().map(<[u8]>::len);
            let size = fields.chain(record.headers.0.iter().copied()).sum::<usize>();
            match record.skipped_size {
                Some(_) => assert_eq!((record.key, record.value), (None, None)),
                None => assert!(size <= limits.bytes && record.headers.0.len() <= limits.headers),
            }
            all.push((record.offset, record.timestamp_ms, record.skipped_size.unwrap_or(size as u64)));
        });
        is_valid = decoded.is_ok();
    }
    all
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = BatchHeader::read(input);
    let [codec, count, compressed @ ..] = input else { return };
    let mut batch = [&[0; HEADER_BYTES], compressed].concat();
    let (attributes, count) = (i16::from(*codec), i32::from(*count));
    BatchHeader { attributes, count, last_offset_delta: 300, ..BatchHeader::default() }.write(&mut batch);
    assert_eq!(read(&batch, &TIGHT), read(&batch, &WIDE));

    if snap::raw::decompress_len(compressed).is_ok_and(|length| length < 1 << 20)
        && let Ok(theirs) = snap::raw::Decoder::new().decompress_vec(compressed)
    {
        let mut ours = Vec::new();
        let mut block = LongBlock::new(Bytes::copy_from_slice(compressed), 1024).unwrap();
        block.read_to_end(&mut ours).unwrap();
        assert_eq!(ours, theirs);
    }
});
