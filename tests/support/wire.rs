//! Requests written by hand, for bytes that rdkafka's types cannot hold.

use std::io::Write;
use std::net::TcpStream;

use super::Cluster;
use super::proxy::read_frame;

impl Cluster {
    /// Sends a whole request to a single broker.
    pub fn ask_raw(&self, request: &[u8]) -> Vec<u8> {
        let mut stream = TcpStream::connect(self.brokers()).expect("a connection");
        stream.write_all(request).expect("the request is sent");
        read_frame(&stream).expect("a response")
    }

    /// Writes one keyless record with one header to partition 0.
    pub fn produce_raw(&self, topic: &str, value: &[u8], header_name: &[u8], timestamp_ms: i64) {
        let (attributes_and_deltas, null_key) = ([0, 0, 0], varint(-1));
        let header = [varint(1), with_length(header_name), with_length(b"value")].concat();
        let record =
            with_length(&[&attributes_and_deltas[..], &null_key, &with_length(value), &header].concat());
        let response = self.ask_raw(&produce_request(topic, &batch_of(&record, timestamp_ms)));
        // After the length, correlation id, topic count, topic name, partition count and partition.
        let error_code = &response[4 + 4 + 4 + 2 + topic.len() + 4 + 4..][..2];
        assert_eq!(error_code, [0, 0], "the broker refused the record");
    }

    /// The first segment of partition 0.
    pub fn log(&self, topic: &str) -> Vec<u8> {
        std::fs::read(self.log_dir(0).join(format!("{topic}-0/{:020}.log", 0))).expect("the log segment")
    }
}

/// Version 3, with no client id, no transactional id and `acks=all`.
fn produce_request(topic: &str, batch: &[u8]) -> Vec<u8> {
    let short = |numbers: &[i16]| numbers.iter().flat_map(|number| number.to_be_bytes()).collect::<Vec<_>>();
    let int = |numbers: &[i32]| numbers.iter().flat_map(|number| number.to_be_bytes()).collect::<Vec<_>>();
    let header = [short(&[0, 3]), int(&[1]), short(&[-1])].concat();
    let acks_timeout_and_topic_count = [short(&[-1, -1]), int(&[30_000, 1])].concat();
    let partition = [short(&[topic.len() as i16]), topic.into(), int(&[1, 0]), with_size(batch)].concat();
    with_size(&[header, acks_timeout_and_topic_count, partition].concat())
}

fn batch_of(record: &[u8], timestamp_ms: i64) -> Vec<u8> {
    let time = timestamp_ms.to_be_bytes();
    let (attributes_and_last_delta, no_producer, count) = ([0; 6], [0xff; 14], 1_i32.to_be_bytes());
    let checked = [&attributes_and_last_delta[..], &time, &time, &no_producer, &count, record].concat();
    let (base_offset, no_leader_epoch, magic) = ([0; 8], [0xff; 4], [2]);
    let body = [&no_leader_epoch[..], &magic, &crc32c(&checked).to_be_bytes(), &checked].concat();
    [&base_offset[..], &with_size(&body)].concat()
}

fn with_size(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as i32).to_be_bytes(), bytes].concat()
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&varint(bytes.len() as i64), bytes].concat()
}

fn varint(number: i64) -> Vec<u8> {
    let (mut rest, mut bytes) = ((number << 1 ^ number >> 63) as u64, Vec::new());
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
    bytes
}

fn crc32c(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0x82f6_3b78);
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift))
}
