//! Sends spans over OTLP, as the standard `OTEL_*` variables ask.

use std::sync::atomic::{AtomicBool, Ordering};

use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::{Protocol, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, SpanData, SpanExporter, SpanProcessor,
};

use crate::observe::Identity;

/// A whole batch's spans arrive at once, so the SDK's 2,048 would drop most under load.
const QUEUED_SPANS: usize = 16_384;

/// `None` when the variables ask for no traces.
pub fn processor(identity: &Identity) -> Result<Option<BatchSpanProcessor>, String> {
    let Some(protocol) = wanted_protocol()? else { return Ok(None) };
    let otlp = opentelemetry_otlp::SpanExporter::builder().with_http().with_protocol(protocol).build();
    let otlp = otlp.map_err(|error| format!("The OTEL_EXPORTER_OTLP_* variables are wrong: {error}"))?;
    let mut batching = BatchConfigBuilder::default();
    if variable("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
        batching = batching.with_max_queue_size(QUEUED_SPANS);
    }
    let exporter = LoggingExporter { otlp, failing: AtomicBool::new(false) };
    let mut processor = BatchSpanProcessor::builder(exporter).with_batch_config(batching.build()).build();
    processor.set_resource(&resource(identity));
    Ok(Some(processor))
}

fn wanted_protocol() -> Result<Option<Protocol>, String> {
    let for_traces = |name: &str| {
        variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
            .or(variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let endpoint = for_traces("ENDPOINT");
    let wanted = match variable("OTEL_TRACES_EXPORTER").as_deref() {
        _ if variable("OTEL_SDK_DISABLED").as_deref() == Some("true") => false,
        None => endpoint.is_some(),
        Some("none") => false,
        Some("otlp") => true,
        Some(_) => return Err("OTEL_TRACES_EXPORTER must be `otlp` or `none`".into()),
    };
    if !wanted {
        return Ok(None);
    }
    if endpoint.is_some_and(|endpoint| !endpoint.starts_with("http://")) {
        return Err("The OTLP endpoint must start with http://. For TLS, send to a collector nearby".into());
    }
    match for_traces("PROTOCOL").as_deref() {
        None | Some("http/protobuf") => Ok(Some(Protocol::HttpBinary)),
        Some("http/json") => Ok(Some(Protocol::HttpJson)),
        Some(_) => {
            Err("The OTLP protocol must be `http/protobuf` or `http/json`, usually on port 4318".into())
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty()).map(|value| value.to_lowercase())
}

/// The service is named after the component, unless the `OTEL_*` variables name it.
fn resource(identity: &Identity) -> Resource {
    let detected = Resource::builder().build();
    let defaults = [
        ("service.name", Some(identity.component.as_str())),
        ("service.namespace", identity.namespace.as_deref()),
        ("service.version", Some(env!("CARGO_PKG_VERSION"))),
    ];
    let is_unset =
        |key| detected.get(&Key::new(key)).is_none_or(|name| name.as_str().starts_with("unknown_service"));
    let attributes = (defaults.into_iter().filter(|&(key, _)| is_unset(key)))
        .filter_map(|(key, value)| Some(KeyValue::new(key, value?.to_owned())));
    Resource::builder().with_attributes(attributes).build()
}

/// Logs when exports start and stop failing. The SDK itself logs nothing.
#[derive(Debug)]
struct LoggingExporter {
    otlp: opentelemetry_otlp::SpanExporter,
    failing: AtomicBool,
}

impl SpanExporter for LoggingExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.otlp.export(batch).await;
        // The error is left out: it may quote a URL with credentials.
        match (self.failing.swap(result.is_err(), Ordering::Relaxed), result.is_err()) {
            (false, true) => {
                tracing::warn!(
                    "Cannot export traces to the OTLP endpoint. They are dropped until it works again"
                )
            }
            (true, false) => tracing::info!("Exporting traces works again"),
            _ => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}
