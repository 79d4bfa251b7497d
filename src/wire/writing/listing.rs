//! Finding the transactional ids whose last transaction may be open, or lack a marker.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::messages::{DescribeTransactionsRequest, ListTransactionsRequest};

use super::repair::is_settled;
use crate::kafka::ConnectionConfig;
use crate::kafka::connection::TIMEOUT;
use crate::wire::Error;
use crate::wire::brokers::Brokers;
use crate::wire::dialer::Dialer;

/// Each id with the start of its last transaction, by the coordinator's clock.
type Unsettled = BTreeMap<String, i64>;

/// Those that start with `prefix`. Brokers list only the ids that this client may describe.
pub fn unsettled_ids(connection: &ConnectionConfig, prefix: &str) -> Result<Unsettled, Error> {
    Brokers::new(Arc::new(Dialer::new(connection)?)).persist(TIMEOUT, |brokers| {
        let mut unsettled = Unsettled::new();
        for broker in brokers.all()? {
            let described = brokers.with_broker(&broker, |link| {
                let request = ListTransactionsRequest::default();
                if !link.knows(&request) {
                    return Ok(Vec::new());
                }
                let listed = link.ask(&request)?;
                Error::check(listed.error_code)?;
                let ids = listed.transaction_states.into_iter().map(|it| it.transactional_id);
                let ids = ids.filter(|id| id.starts_with(prefix)).collect();
                Ok(link
                    .ask(&DescribeTransactionsRequest::default().with_transactional_ids(ids))?
                    .transaction_states)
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
