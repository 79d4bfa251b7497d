//! Reading records and deciding on them. Nothing here needs a broker.
#![allow(clippy::unwrap_used)]

mod carriers;
mod decisions;
mod hash;
mod limits;
mod modes;
mod placement;
mod producers;
mod recipes;
mod sdk;
mod selectors;
mod spelling;
mod support;
mod times;
