//! What each command does in Kafka, and in which order. Commands print nothing: they return their
//! results, and report progress to a callback.

pub mod adopt;
pub mod dead_letters;
pub mod inspect;
pub mod requests;
pub mod reset;
mod rewind;
mod unread;
pub mod validate;

/// How far the current step of a command has come.
#[derive(Clone, Copy)]
pub struct StepProgress {
    pub step: &'static str,
    pub count: u64,
    pub total: Option<u64>,
}

pub type OnProgress<'a> = &'a dyn Fn(StepProgress);

/// Returns a function that reports one more record of `step` at each call.
fn record_counter(on_progress: OnProgress, step: &'static str, total: Option<u64>) -> impl FnMut() {
    let mut count = 0;
    move || {
        count += 1;
        on_progress(StepProgress { step, count, total });
    }
}
