//! Progress bars on standard error. They draw only on a terminal, and clear themselves when dropped.

use std::cell::RefCell;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::component::cluster::{Ranges, offset_count};
use crate::component::commands::StepProgress;

pub fn records(label: &'static str, total: Option<u64>) -> ProgressBar {
    bar(label, total, "{human_pos}", "{human_len} records")
}

/// A bar for a scan of these offsets.
pub fn over(label: &'static str, ranges: &Ranges) -> ProgressBar {
    records(label, Some(offset_count(ranges)))
}

/// A callback that shows a command's progress, with a new bar for each step.
pub fn steps() -> impl Fn(StepProgress) {
    let current = RefCell::new(None);
    move |StepProgress { step, count, total }| {
        let mut current = current.borrow_mut();
        current.take_if(|(shown, _)| *shown != step);
        let (_, bar) = current.get_or_insert_with(|| (step, records(step, total)));
        bar.set_position(count);
    }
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
