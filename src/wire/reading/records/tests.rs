use std::io::{Read, Write};

use bytes::Bytes;
use fastrand::Rng;

use super::snappy::LongBlock;
use super::{Limits, Records};
use crate::event::{HeadersBuf, Record};
use crate::wire::batch::Header;

const LIMITS: Limits = Limits { bytes: 300, headers: 8, drops_headers: false };

/// Each record's offset and full size, and its packed bytes unless it was passed over.
type Seen = Vec<(i64, u64, Option<Vec<u8>>)>;

fn seen(offset: i64, record: &Record, is_whole: bool) -> (i64, u64, Option<Vec<u8>>) {
    let mut packed = Vec::new();
    record.pack(&mut packed);
    (offset, record.full_size(), is_whole.then_some(packed))
}

fn read(codec: i16, count: i32, bytes: Vec<u8>, limits: &Limits) -> std::io::Result<Seen> {
    let (mut records, mut all) = (Records::default(), Seen::new());
    let batch = Header { attributes: codec, count, last_offset_delta: count - 1, ..Header::default() };
    records.open(batch, bytes.into())?;
    while records.has_more() {
        records.next(limits, |offset, it| all.push(seen(offset, it, it.headers.stand_in_for().is_none())))?;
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

fn put_record(out: &mut Vec<u8>, offset: i64, record: &Record) {
    let mut body = vec![0, 0];
    put_unsigned(&mut body, 2 * offset as u64);
    [record.key, record.value].into_iter().for_each(|field| put_field(&mut body, field));
    put_unsigned(&mut body, 2 * record.headers.count() as u64);
    record.headers.flat_map(|it| [Some(it.name), it.value]).for_each(|field| put_field(&mut body, field));
    put_field(out, Some(&body));
}

fn some_batch(random: &mut Rng) -> (Vec<u8>, Seen) {
    let field = |random: &mut Rng| {
        let most = [1, 10, 10, 100, 400, 100_000][random.usize(..6)];
        random.bool().then(|| vec![random.u8(..); random.usize(..most)])
    };
    let (mut bytes, mut expected) = (Vec::new(), Seen::new());
    for offset in 0..random.i64(1..8) {
        let (key, value, mut headers) = (field(random), field(random), HeadersBuf::default());
        let count = [0, 0, 1, 2, 8, 9][random.usize(..6)];
        for _ in 0..count {
            headers.push(b"name", field(random).filter(|_| count < 8).as_deref());
        }
        let record = Record {
            key: key.as_deref(),
            value: value.as_deref(),
            headers: headers.as_headers(),
            timestamp_ms: 0,
        };
        put_record(&mut bytes, offset, &record);
        expected.push(seen(offset, &record, record.size() <= LIMITS.bytes && count <= LIMITS.headers));
    }
    (bytes, expected)
}

fn zstd_with_window(plain: &[u8], window_log: u32) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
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
fn each_record_is_read_whole_or_passed_over_with_its_size() {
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
            Ok(all) => assert!(all.iter().all(|(_, size, whole)| whole.is_none() || *size <= 300), "{seed}"),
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
        put_record(&mut plain, offset, &Record { value: Some(value), ..Record::default() });
    }
    let bytes = zstd_with_window(&plain, 27);
    assert!(bytes.len() < noise.len() * 3 / 2);
    let all = read(4, 3, bytes, &Limits { bytes: 1 << 20, ..LIMITS }).unwrap();
    assert!(all[0].2.is_some() && all[0].2 == all[2].2 && all[1] == (1, 40 << 20, None));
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
