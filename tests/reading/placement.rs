//! Homes are pinned to what real producers' partitioners gave for the same keys.

use dedup_gate::rule::Placement;

const KEYS: [&str; 7] = ["a", "ab", "abc", "abcd", "order/12345", "Zoë €ÿ", r#"["INV-1","paid"]"#];

/// A large prime, so that a match says much about the whole hash.
const PARTITIONS: u32 = 1_000_003;

fn homes(placement: Placement) -> [u32; 7] {
    KEYS.map(|key| placement.home(key.as_bytes(), PARTITIONS).unwrap())
}

/// From `Utils.toPositive(Utils.murmur2(key))` in kafka-clients 4.4.0.
#[test]
fn murmur2_is_javas() {
    assert_eq!(homes(Placement::Murmur2), [100772, 154486, 468670, 831631, 920238, 837163, 388343]);
}

/// From `rd_kafka_msg_partitioner_consistent` in librdkafka 2.0.2.
#[test]
fn crc32_is_librdkafkas() {
    assert_eq!(homes(Placement::Crc32), [344195, 395908, 565905, 760417, 871400, 992945, 917368]);
}

/// From `NewHashPartitioner` in Sarama 1.62.0.
#[test]
fn fnv1a_is_saramas() {
    assert_eq!(homes(Placement::Fnv1a), [963672, 268064, 919011, 419258, 391685, 761389, 206972]);
}
