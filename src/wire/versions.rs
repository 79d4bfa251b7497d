//! Whether the brokers are recent enough for the guarantees. They tell no release, only the versions
//! of each request that they know.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};

use super::Error;
use super::brokers::{Brokers, leaders_request};
use super::dialer::Dialer;
use super::link::Address;
use crate::kafka::ConnectionConfig;
use crate::kafka::connection::TIMEOUT;

/// A broker that is down must not keep the gate from starting.
const PATIENCE: Duration = Duration::from_secs(1);

const TRANSACTIONS: [ApiKey; 5] = [
    ApiKey::InitProducerId,
    ApiKey::AddPartitionsToTxn,
    ApiKey::AddOffsetsToTxn,
    ApiKey::TxnOffsetCommit,
    ApiKey::EndTxn,
];

/// What any broker must offer, Kafka or not.
const FLOORS: [(ApiKey, i16, &str); 5] = [
    (ApiKey::TxnOffsetCommit, 3, "cannot stop an evicted member's commit"),
    (ApiKey::OffsetFetch, 7, "cannot wait for stable offsets"),
    (ApiKey::Fetch, 4, "cannot leave out aborted records"),
    (ApiKey::Produce, 3, "cannot write in a transaction"),
    (ApiKey::DeleteRecords, 0, "cannot purge the reroute topic, or clear the state at a reset"),
];

/// Asks every broker that answers, since a cluster in mid-upgrade has several releases.
pub fn check_versions(connection: &ConnectionConfig) -> Result<(), Error> {
    let dialer = Arc::new(Dialer::new(connection)?);
    let cluster = Brokers::new(dialer.clone()).persist(TIMEOUT, |brokers| {
        judge(&brokers.ask_any(&ApiVersionsRequest::default())?)?;
        brokers.ask_any(&leaders_request([].into_iter()))
    })?;
    let check = |address: Address| {
        let link = dialer.renew(None, &address, PATIENCE);
        let offered = link.and_then(|mut link| link.ask(&ApiVersionsRequest::default()));
        offered.map_or(Ok(()), |offered| judge(&offered).map_err(|error| error.about(&address)))
    };
    thread::scope(|scope| {
        let addresses = cluster.brokers.into_iter().map(|it| Address { host: it.host, port: it.port as u16 });
        let checks: Vec<_> = addresses.map(|address| scope.spawn(|| check(address))).collect();
        checks.into_iter().filter_map(|check| check.join().ok()).collect()
    })
}

fn judge(offered: &ApiVersionsResponse) -> Result<(), Error> {
    Error::check(offered.error_code)?;
    let newest = |key| offered.api_keys.iter().find(|api| api.api_key == key as i16).map(|it| it.max_version);
    let refuse = |lack: String| {
        Err(Error::incurable(format!("the broker {lack}. The gate needs Kafka 3.6 or later, or its equal")))
    };
    if let Some(key) = TRANSACTIONS.into_iter().find(|&key| newest(key).is_none()) {
        return refuse(format!("has no transactions (it lacks {key:?}), and exactly once rests on them"));
    }
    if let Some((key, floor, lack)) = FLOORS.into_iter().find(|&(key, floor, _)| newest(key) < Some(floor)) {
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
