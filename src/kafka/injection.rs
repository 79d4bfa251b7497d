//! Lets tests strike at an exact step of a commit. Only debug builds have it.
//!
//! `DEDUP_FAULT=crash|freeze|fail:STEP[:N]` acts in the N-th transaction that holds records.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::gate::{Batch, Fault, Step};

/// With the output written last, the steps end at these points, in this order.
const POINTS: [&str; 5] =
    ["before-offsets", "after-offsets", "after-own-topics", "after-output", "after-commit"];

struct Plan {
    action: String,
    point: usize,
    transaction: u32,
}

static PLAN: LazyLock<Option<Plan>> = LazyLock::new(|| {
    let text = std::env::var("DEDUP_FAULT").ok()?;
    let mut parts = text.split(':');
    let (action, point) = (parts.next()?.to_owned(), parts.next()?);
    let transaction = parts.next().map_or(Some(1), |number| number.parse().ok())?;
    Some(Plan { action, point: POINTS.iter().position(|name| *name == point)?, transaction })
});

static TRANSACTIONS: AtomicU32 = AtomicU32::new(0);

pub fn after_step(batch: &mut Batch) -> Result<impl FnMut(Step) -> Result<(), Fault> + use<>, Fault> {
    let is_chosen = |plan: &&Plan| {
        batch.weight() > 0 && TRANSACTIONS.fetch_add(1, Ordering::Relaxed) + 1 == plan.transaction
    };
    let plan = PLAN.as_ref().filter(is_chosen);
    batch.output_last |= plan.is_some();
    let strike = move |point| match plan.filter(|plan| plan.point == point).map(|plan| plan.action.as_str()) {
        Some("crash") => std::process::abort(),
        Some("freeze") => {
            super::native::freeze();
            Ok(())
        }
        Some(_) => Err(Fault::Kafka(format!("injected failure {}", POINTS[point]))),
        None => Ok(()),
    };
    strike(0)?;
    let mut point = 0;
    Ok(move |_| {
        point += 1;
        strike(point)
    })
}
