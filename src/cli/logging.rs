//! The log on standard error.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use super::output::printable;
use crate::settings::{LogFormat, LogLevel, LogSettings};

static JSON: AtomicBool = AtomicBool::new(false);

pub fn start(settings: &LogSettings) {
    let level = match settings.level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    // At their lower levels, libraries print requests, which may hold credentials.
    let filter = Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        .with_target(env!("CARGO_CRATE_NAME"), level)
        .with_target("librdkafka", level);
    let layer = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let layer = match settings.format {
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
        LogFormat::Text => layer.fmt_fields(fmt::format::debug_fn(write_field).delimited(" ")).boxed(),
    };
    JSON.store(settings.format == LogFormat::Json, Ordering::Relaxed);
    tracing_subscriber::registry().with(layer).with(filter).init();
}

/// Escapes every field, so that no id can forge a line of the log.
fn write_field(
    writer: &mut fmt::format::Writer,
    field: &tracing::field::Field,
    value: &dyn std::fmt::Debug,
) -> std::fmt::Result {
    if field.name() != "message" {
        write!(writer, "{field}=")?;
    }
    writer.write_str(&printable(&format!("{value:?}")))
}

/// Says why the command failed. It also works before [`start`].
pub fn last_words(message: &str) {
    if JSON.load(Ordering::Relaxed) {
        tracing::error!("{message}");
    } else {
        let lines: Vec<_> = message.split('\n').map(printable).collect();
        // Without standard error, the exit code is all that is left to say it.
        let _ = writeln!(io::stderr(), "error: {}", lines.join("\n  "));
    }
}
