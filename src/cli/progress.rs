//! Progress bars on standard error. They draw only on a terminal, and clear themselves when dropped.

use std::ops::Range;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn records(label: &'static str, total: Option<u64>) -> ProgressBar {
    bar(label, total, "{human_pos}", "{human_len} records")
}

/// For a scan of these stretches of offsets.
pub fn over<P>(label: &'static str, stretches: &[(P, Range<i64>)]) -> ProgressBar {
    records(
        label,
        Some(stretches.iter().map(|(_, stretch)| (stretch.end - stretch.start).max(0) as u64).sum()),
    )
}

pub fn bytes(label: &'static str, total: Option<u64>) -> ProgressBar {
    bar(label, total, "{bytes}", "{total_bytes}")
}

fn bar(label: &'static str, total: Option<u64>, done: &str, all: &str) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => {
            (ProgressBar::new(total), format!("{{msg}} {{wide_bar}} {done} of {all}, {{eta}} left"))
        }
        None => (ProgressBar::no_length(), format!("{{spinner}} {{msg}} {done}")),
    };
    let style = ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style).with_message(label).with_finish(ProgressFinish::AndClear)
}
