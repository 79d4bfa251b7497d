//! Finding the transactional ids whose last transaction may be open, or lack a marker.

use std::collections::BTreeMap;

use kafka_protocol::messages::{DescribeTransactionsRequest, ListTransactionsRequest};

use super::repair::is_settled;

use crate::wire::brokers::Brokers;
use crate::wire::{ConnectionConfig, Error, TIMEOUT};

/// Each id with the start of its last transaction, by the coordinator's clock.
type Unsettled = BTreeMap<String, i64>;

/// The unsettled ids that start with `prefix`. Brokers list only the ids that this client may describe.
pub fn unsettled_ids(config: &ConnectionConfig, prefix: &str) -> Result<Unsettled, Error> {
    Brokers::new(config)?.retry(TIMEOUT, |brokers| {
        let mut unsettled = Unsettled::new();
        for broker in brokers.all()? {
            let described = brokers.with_broker(&broker, |connection| {
                let request = ListTransactionsRequest::default();
                if !connection.supports(&request) {
                    return Ok(Vec::new());
                }
                let listed = connection.ask(&request)?;
                Error::check(listed.error_code)?;
                let ids = listed.transaction_states.into_iter().map(|it| it.transactional_id);
                let ids = ids.filter(|id| id.starts_with(prefix)).collect();
                let request = DescribeTransactionsRequest::default().with_transactional_ids(ids);
                Ok(connection.ask(&request)?.transaction_states)
            })?;
            for last in described {
                Error::check(last.error_code)?;
                if !is_settled(&last) {
                    unsettled.insert(last.transactional_id.to_string(), last.transaction_start_time_ms);
                }
            }
        }
        Ok(unsettled)
    })
}
