//! Reading records and deciding on them. Nothing here needs a broker.
#![allow(clippy::unwrap_used)]

mod alternatives;
mod carriers;
mod debezium;
mod decisions;
mod embedded;
mod hash;
mod keys;
mod limits;
mod local_times;
mod modes;
mod order;
mod placement;
mod producers;
mod recipes;
mod schemas;
mod sdk;
mod selectors;
mod spelling;
mod support;
mod times;
