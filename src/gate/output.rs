//! Where a forwarded record goes, and whether the output topic takes it.

use crate::engine::{Layout, Subscription, Topic};
use crate::event::Record;
use crate::rule::{Invalid, Placement, murmur2_partition};

/// Allows for the time that a record takes to reach the broker.
const TRANSIT_MS: i64 = 60_000;

#[inline]
pub fn output_partition(
    layout: &Layout,
    placement: Placement,
    record: &Record,
    id: &[u8],
    input_partition: u32,
) -> u32 {
    let partitions = layout.of(Topic::Output).partitions;
    match record.key {
        // Inputs with different partition counts have one key on different partitions. In the output it needs one.
        Some(key) if layout.keeps_partitions && layout.subscription != Subscription::Input => {
            placement.home(key, partitions).unwrap_or(input_partition % partitions)
        }
        Some(_) if layout.keeps_partitions => input_partition % partitions,
        key => murmur2_partition(key.unwrap_or(id), partitions),
    }
}

/// Why the broker would refuse this record as output, if that can be told without sending it.
#[inline]
pub fn output_refuses(layout: &Layout, record: &Record, now_ms: i64) -> Option<Invalid> {
    let output = layout.of(Topic::Output);
    let ahead_ms = if record.timestamp_ms == -1 { 0 } else { record.timestamp_ms.saturating_sub(now_ms) };
    let timestamp = |side: &str| {
        let message = format!(
            "The record's timestamp is too far from now for the output topic. \
                 Raise its message.timestamp.{side}.max.ms, then replay"
        );
        Some(Invalid { code: "timestamp-refused", message })
    };
    if !output.fits(record) {
        Some(too_large(record, Topic::Output))
    } else if output.compacted && record.key.is_none() {
        let message = "The record has no key, and the output topic is compacted. \
                           Set its cleanup.policy to delete, then replay";
        Some(Invalid { code: "key-required", message: message.into() })
    } else if ahead_ms > output.max_ahead_ms {
        timestamp("after")
    } else if ahead_ms < TRANSIT_MS.min(output.max_behind_ms / 2) - output.max_behind_ms {
        timestamp("before")
    } else {
        None
    }
}

pub fn too_large(record: &Record, topic: Topic) -> Invalid {
    let message = format!(
        "The record's {} bytes do not fit the {} topic. Raise its max.message.bytes, then replay",
        record.size(),
        topic.name()
    );
    Invalid { code: "too-large", message }
}
