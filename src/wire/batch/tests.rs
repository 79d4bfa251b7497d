use std::io::{Read, Write};

use bytes::Bytes;
use fastrand::Rng;

use super::snappy::LongBlock;
use super::*;

const LIMITS: RecordLimits =
    RecordLimits { bytes: 300, headers: 8, replacement_header: None, kept_headers: 6 };

type OwnedHeaders = Vec<(Vec<u8>, Option<Vec<u8>>)>;

impl HeaderBuffer for OwnedHeaders {
    fn clear(&mut self) {
        Vec::clear(self);
    }

    fn push(&mut self, name: &[u8], value: Option<&[u8]>) {
        Vec::push(self, (name.into(), value.map(Vec::from)));
    }
}

#[derive(Clone, Default, PartialEq)]
struct OwnedRecord {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: OwnedHeaders,
}

impl OwnedRecord {
    fn size(&self) -> u64 {
        let length = |field: &Option<Vec<u8>>| field.as_ref().map_or(0, Vec::len);
        let headers: usize = self.headers.iter().map(|(name, value)| 8 + name.len() + length(value)).sum();
        (length(&self.key) + length(&self.value) + headers) as u64
    }
}

/// Each record's offset, with the record or the size at which it was skipped.
type DecodedRecords = Vec<(i64, Result<OwnedRecord, u64>)>;

fn read(codec: i16, count: i32, bytes: Vec<u8>, limits: &RecordLimits) -> io::Result<DecodedRecords> {
    let (mut decoder, mut all) = (RecordDecoder::<OwnedHeaders>::default(), Vec::new());
    let batch = BatchHeader { attributes: codec, count, last_offset_delta: count - 1, ..Default::default() };
    decoder.open(batch, bytes.into())?;
    while decoder.has_more() {
        decoder.next(limits, |it| {
            let (key, value) = (it.key.map(Vec::from), it.value.map(Vec::from));
            let record = OwnedRecord { key, value, headers: it.headers.clone() };
            all.push((it.offset, it.skipped_size.map_or(Ok(record), Err)));
        })?;
    }
    Ok(all)
}

fn put_unsigned(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    put_unsigned(out, field.map_or(1, |bytes| 2 * bytes.len() as u64));
    out.extend_from_slice(field.unwrap_or_default());
}

fn put_record(out: &mut Vec<u8>, offset: i64, record: &OwnedRecord) {
    let mut body = vec![0, 0];
    put_unsigned(&mut body, 2 * offset as u64);
    put_field(&mut body, record.key.as_deref());
    put_field(&mut body, record.value.as_deref());
    put_unsigned(&mut body, 2 * record.headers.len() as u64);
    for (name, value) in &record.headers {
        put_field(&mut body, Some(name));
        put_field(&mut body, value.as_deref());
    }
    put_field(out, Some(&body));
}

fn some_batch(random: &mut Rng) -> (Vec<u8>, DecodedRecords) {
    let field = |random: &mut Rng| {
        let most = [1, 10, 10, 100, 400, 100_000][random.usize(..6)];
        random.bool().then(|| vec![random.u8(..); random.usize(..most)])
    };
    let (mut bytes, mut expected) = (Vec::new(), Vec::new());
    for offset in 0..random.i64(1..8) {
        let (key, value) = (field(random), field(random));
        let count = [0, 0, 1, 2, 8, 9][random.usize(..6)];
        let headers = (0..count).map(|_| (b"name".into(), field(random).filter(|_| count < 8))).collect();
        let record = OwnedRecord { key, value, headers };
        put_record(&mut bytes, offset, &record);
        let size = record.size();
        let fits = size <= LIMITS.bytes as u64 && count <= LIMITS.headers;
        expected.push((offset, if fits { Ok(record) } else { Err(size) }));
    }
    (bytes, expected)
}

fn zstd_with_window(plain: &[u8], window_log: u32) -> Vec<u8> {
    let mut encoder = ::zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(window_log).unwrap();
    encoder.long_distance_matching(plain.len() > 1 << 24).unwrap();
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn compress(plain: &[u8], random: &mut Rng) -> (i16, Vec<u8>) {
    let snappy = |plain| snap::raw::Encoder::new().compress_vec(plain).unwrap();
    let (first, second) = plain.split_at(random.usize(..plain.len()));
    match random.u8(..7) {
        0 => (0, plain.into()),
        1 => {
            let mut bytes = Vec::new();
            flate2::read::GzEncoder::new(plain, flate2::Compression::fast()).read_to_end(&mut bytes).unwrap();
            (1, bytes)
        }
        2 => (2, snappy(plain)),
        3 => {
            let blocks =
                [first, second].map(snappy).map(|it| [&(it.len() as u32).to_be_bytes(), &*it].concat());
            (2, [b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01", &*blocks.concat()].concat())
        }
        4 => {
            let mut encoder = lz4::EncoderBuilder::new().build(Vec::new()).unwrap();
            encoder.write_all(plain).unwrap();
            (3, encoder.finish().0)
        }
        5 => (4, zstd_with_window(plain, 20)),
        _ => (4, [zstd_with_window(first, 27), zstd_with_window(second, 20)].concat()),
    }
}

#[test]
fn each_record_is_read_whole_or_skipped_with_its_size() {
    for seed in 0..500 {
        let random = &mut Rng::with_seed(seed);
        let (plain, expected) = some_batch(random);
        let (codec, bytes) = compress(&plain, random);
        assert!(read(codec, expected.len() as i32, bytes, &LIMITS).unwrap() == expected, "seed {seed}");
    }
}

#[test]
fn a_mangled_batch_gives_an_error_or_records_within_the_limits() {
    let mut errors = 0;
    for seed in 0..1000 {
        let random = &mut Rng::with_seed(seed);
        let (mut plain, expected) = some_batch(random);
        let mangle = |bytes: &mut Vec<u8>, random: &mut Rng| {
            let at = random.usize(..bytes.len().min(24));
            bytes.splice(at..=at, vec![random.u8(..); random.usize(1..6)]);
        };
        if seed % 2 == 0 {
            mangle(&mut plain, random);
        }
        let (codec, mut bytes) = compress(&plain, random);
        if seed % 2 == 1 {
            mangle(&mut bytes, random);
        }
        match read(codec, expected.len() as i32, bytes, &LIMITS) {
            Ok(all) => {
                assert!(all.iter().flat_map(|(_, record)| record).all(|it| it.size() <= 300), "{seed}")
            }
            Err(_) => errors += 1,
        }
    }
    assert!((500..1000).contains(&errors), "{errors}");
}

#[test]
fn a_zstd_frame_that_does_reach_far_back_is_read_all_the_same() {
    let mut noise = vec![0; 200_000];
    Rng::with_seed(1).fill(&mut noise);
    let (zeros, mut plain) = (vec![0; 40 << 20], Vec::new());
    for (offset, value) in (0..).zip([&noise, &zeros, &noise]) {
        put_record(&mut plain, offset, &OwnedRecord { value: Some(value.clone()), ..Default::default() });
    }
    let bytes = zstd_with_window(&plain, 27);
    assert!(bytes.len() < noise.len() * 3 / 2);
    let all = read(4, 3, bytes, &RecordLimits { bytes: 1 << 20, ..LIMITS }).unwrap();
    assert!(all[0].1.is_ok() && all[0].1 == all[2].1 && all[1] == (1, Err(40 << 20)));
}

#[test]
fn a_long_snappy_block_is_read_as_the_library_reads_it_however_far_it_reaches_back() {
    for seed in 0..30 {
        let (mut random, mut elements, mut size) = (Rng::with_seed(seed), Vec::new(), 0);
        while size < 30_000 {
            let length = random.usize(1..=60);
            if size == 0 || random.bool() {
                elements.push((length as u8 - 1) << 2);
                elements.extend((0..length).map(|_| random.u8(..)));
            } else {
                let reach = [8, 2100, size][random.usize(..3)].min(size);
                elements.push((length as u8 - 1) << 2 | 3);
                elements.extend((random.usize(1..=reach) as u32).to_le_bytes());
            }
            size += length;
        }
        let (mut block, mut plain) = (Vec::new(), Vec::new());
        put_unsigned(&mut block, size as u64);
        block.extend(elements);
        let (mut stream, mut piece) = (LongBlock::new(Bytes::from(block.clone()), 1024).unwrap(), [0; 100]);
        while let count @ 1.. = stream.read(&mut piece).unwrap() {
            plain.extend_from_slice(&piece[..count]);
        }
        assert!(plain == snap::raw::Decoder::new().decompress_vec(&block).unwrap(), "seed {seed}");
    }
}

#[test]
fn a_batch_is_read_only_whole_and_undamaged() {
    let stamp = ProducerStamp { producer_id: 7, epoch: 8, sequence: 9 };
    let (first_ms, latest_ms, attributes, last_offset_delta) = (5, 6, CONTROL, 3);
    let header = BatchHeader {
        first_offset: 1,
        leader_epoch: 2,
        attributes,
        last_offset_delta,
        first_ms,
        latest_ms,
        stamp,
        count: 4,
    };
    let mut batch = [1; 100];
    header.write(&mut batch);
    assert_eq!(BatchHeader::read(&[batch, batch].concat()).unwrap(), Some((header, 100)));
    assert!((0..100).all(|end| BatchHeader::read(&batch[..end]).unwrap().is_none()));
    for at in VERSION_AT..100 {
        let mut changed = batch;
        changed[at] ^= 3;
        let cause = if at == VERSION_AT { "record format 1" } else { "damaged" };
        assert!(BatchHeader::read(&changed).unwrap_err().to_string().contains(cause));
    }
}
