//! Lets tests strike at an exact step of a commit. Only debug builds have it.
//!
//! `DEDUP_FAULT=crash|freeze|fail:STEP[:N]` acts in the N-th transaction that holds records.
//! `DEDUP_FAULT=leave-abandoned` leaves other instances' transactions alone. Several are joined by commas.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::engine::{Batch, Fault, Step};

/// With the output written last, the steps end at these points, in this order.
const POINTS: [&str; 5] =
    ["before-offsets", "after-offsets", "after-own-topics", "after-output", "after-commit"];

struct Injection {
    action: String,
    point: usize,
    transaction: u32,
}

impl Injection {
    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(':');
        let (action, point) = (parts.next()?.to_owned(), parts.next()?);
        let transaction = parts.next().map_or(Some(1), |number| number.parse().ok())?;
        Some(Self { action, point: POINTS.iter().position(|name| *name == point)?, transaction })
    }
}

static PLANS: LazyLock<Vec<Injection>> = LazyLock::new(|| {
    std::env::var("DEDUP_FAULT").unwrap_or_default().split(',').filter_map(Injection::parse).collect()
});

static TRANSACTIONS: AtomicU32 = AtomicU32::new(0);

pub fn leaves_abandoned() -> bool {
    std::env::var("DEDUP_FAULT").is_ok_and(|faults| faults.contains("leave-abandoned"))
}

pub fn after_step(batch: &mut Batch) -> Result<impl FnMut(Step) -> Result<(), Fault> + use<>, Fault> {
    let number = (batch.weight() > 0).then(|| TRANSACTIONS.fetch_add(1, Ordering::Relaxed) + 1);
    let plans = move || PLANS.iter().filter(move |plan| Some(plan.transaction) == number);
    batch.output_last |= plans().next().is_some();
    let strike = move |point| match plans().find(|plan| plan.point == point).map(|plan| plan.action.as_str())
    {
        Some("crash") => std::process::abort(),
        Some("freeze") => {
            crate::kafka::native::freeze();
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
