//! Whether the brokers are recent enough for the guarantees. Brokers do not tell their release, only the
//! versions of each request that they support.

use std::thread;
use std::time::Duration;

use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};

use super::brokers::Brokers;
use super::connection::Address;
use super::{ConnectionConfig, Error, TIMEOUT};

/// A broker that is down must not keep the gate from starting.
const BROKER_TIMEOUT: Duration = Duration::from_secs(1);

const TRANSACTIONS: [ApiKey; 5] = [
    ApiKey::InitProducerId,
    ApiKey::AddPartitionsToTxn,
    ApiKey::AddOffsetsToTxn,
    ApiKey::TxnOffsetCommit,
    ApiKey::EndTxn,
];

/// What any broker must offer, Kafka or not.
const MIN_VERSIONS: [(ApiKey, i16, &str); 5] = [
    (ApiKey::TxnOffsetCommit, 3, "cannot stop an evicted member's commit"),
    (ApiKey::OffsetFetch, 7, "cannot wait for stable offsets"),
    (ApiKey::Fetch, 4, "cannot leave out aborted records"),
    (ApiKey::Produce, 3, "cannot write in a transaction"),
    (ApiKey::DeleteRecords, 0, "cannot purge the reroute topic, or clear the state at a reset"),
];

/// Asks every broker that answers, since a cluster in mid-upgrade has several releases.
pub fn check_versions(config: &ConnectionConfig) -> Result<(), Error> {
    let addresses = Brokers::new(config)?.retry(TIMEOUT, |brokers| {
        check_offered(&brokers.ask_any(&ApiVersionsRequest::default())?)?;
        brokers.all()
    })?;
    let check = |address: Address| {
        let connection = config.connect(None, &address, BROKER_TIMEOUT);
        let offered = connection.and_then(|mut connection| connection.ask(&ApiVersionsRequest::default()));
        offered.map_or(Ok(()), |offered| check_offered(&offered).map_err(|error| error.context(&address)))
    };
    thread::scope(|scope| {
        let checks: Vec<_> = addresses.into_iter().map(|address| scope.spawn(|| check(address))).collect();
        checks.into_iter().filter_map(|check| check.join().ok()).collect()
    })
}

fn check_offered(offered: &ApiVersionsResponse) -> Result<(), Error> {
    Error::check(offered.error_code)?;
    let newest = |key| offered.api_keys.iter().find(|api| api.api_key == key as i16).map(|it| it.max_version);
    let refuse = |lack: String| {
        Err(Error::fatal(format!(
            "the broker {lack}. The gate needs Kafka 3.6 or later, or a compatible broker"
        )))
    };
    if let Some(key) = TRANSACTIONS.into_iter().find(|&key| newest(key).is_none()) {
        return refuse(format!("has no transactions (it lacks {key:?}), and exactly once rests on them"));
    }
    if let Some((key, floor, lack)) =
        MIN_VERSIONS.into_iter().find(|&(key, floor, _)| newest(key) < Some(floor))
    {
        return refuse(format!("{lack} (it lacks {key:?} v{floor})"));
    }
    // Since 3.6, Kafka's leaders verify each write by AddPartitionsToTxn v4. Redpanda has other means,
    // and a proxy may hide that version. So the broker must also look like Kafka 2.5 to 3.6, with its
    // versions of Produce and its several log directories.
    let is_early_kafka =
        matches!(newest(ApiKey::Produce), Some(8..=9)) && newest(ApiKey::AlterReplicaLogDirs).is_some();
    if is_early_kafka && newest(ApiKey::AddPartitionsToTxn) < Some(4) {
        return refuse("is Kafka 3.5 or older, which lets a late write into the next transaction".into());
    }
    Ok(())
}
