//! What a broker's answer says of each partition.

use std::ops::Range;

use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{BrokerId, FetchRequest, FetchResponse, OffsetForLeaderEpochResponse};

use super::bookmark::Asked;
use super::epochs::{self, Questions};
use super::stretch::Stretch;
use crate::engine::{Partition, Topic};
use crate::wire::{Error, TopicNames};

pub type Replies = Vec<(Partition, Result<Reply, Error>)>;

pub enum Reply {
    Records(Records),
    /// A new leader still has all that was read.
    SameLog,
    AskInstead(BrokerId),
}

pub struct Records {
    pub stretch: Stretch,
    pub stable_offset: i64,
    pub high_watermark: i64,
}

pub fn to_fetch(
    answer: FetchResponse,
    request: &FetchRequest,
    asked: &Asked,
    names: &TopicNames,
) -> Result<Replies, Error> {
    Error::check(answer.error_code)?;
    let mut replies = Vec::new();
    for part in answer.responses {
        // Newer brokers answer with the id, and older ones with the name.
        let by_id = request.topics.iter().find(|it| it.topic_id == part.topic_id && part.topic.is_empty());
        let name = by_id.map_or(&part.topic, |it| &it.topic);
        let topic = Topic::ALL.into_iter().find(|&topic| names[topic as usize] == *name);
        replies.extend(part.partitions.into_iter().filter_map(|data| {
            let (&place, bookmark) = asked.get_key_value(&topic?.at(data.partition_index as u32))?;
            Some((place, reply(place, bookmark.offset, data)))
        }));
    }
    Ok(replies)
}

pub fn to_epochs(
    answer: &OffsetForLeaderEpochResponse,
    questions: &Questions,
    names: &TopicNames,
) -> Replies {
    let verdicts = epochs::verdicts(questions, names, answer).into_iter();
    let replies = verdicts.map(|(place, verdict)| {
        let (asked, _) = questions[&place];
        let reply = verdict.and_then(|kept| {
            let is_truncated = kept.offset < asked.offset || (0..asked.epoch).contains(&kept.epoch);
            if is_truncated { Err(truncated(asked.offset)) } else { Ok(Reply::SameLog) }
        });
        (place, reply)
    });
    replies.collect()
}

/// They are never skipped: a broker that hides them looks the same as one whose remote storage is down.
pub fn withheld(offsets: Range<i64>) -> Error {
    Error::local(format!(
        "it has offsets {offsets:?}, and sends none of them. If they are in remote storage, look at that. \
         If they hold no records, reading goes on at the next write to the partition"
    ))
}

fn reply(place: Partition, offset: i64, data: PartitionData) -> Result<Reply, Error> {
    Error::check(data.error_code).map_err(|error| error.about(format!("offset {offset}")))?;
    if data.diverging_epoch.end_offset >= 0 {
        return Err(truncated(offset));
    }
    if data.preferred_read_replica.0 >= 0 {
        return Ok(Reply::AskInstead(data.preferred_read_replica));
    }
    let aborted = data.aborted_transactions.unwrap_or_default();
    Ok(Reply::Records(Records {
        stretch: Stretch::new(place, data.records.unwrap_or_default(), aborted)?,
        stable_offset: data.last_stable_offset,
        high_watermark: data.high_watermark,
    }))
}

fn truncated(offset: i64) -> Error {
    Error::local(format!(
        "the log was truncated: Kafka has lost records that were read before offset {offset}"
    ))
}
