//! One trace for each sampled event.
//!
//! Spans are built by hand and exported after the commit. The SDK's tracer would also export the
//! spans of an aborted batch, whose events are then decided again.

mod export;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags};
use opentelemetry::{Context, InstrumentationScope, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{BatchSpanProcessor, Config, SamplingDecision, SpanData, SpanProcessor};

use super::Identity;
use crate::event::{Record, attribute};
use crate::gate::{NamedOrigin, Span};
use crate::rule::{Action, Reason};

const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ATTRIBUTE_CHARS: usize = 256;
/// The length that W3C Trace Context requires vendors to propagate. Each queued span holds a copy.
const MAX_TRACE_STATE_BYTES: usize = 512;

pub struct Traces(Arc<TraceOutput>);

struct TraceOutput {
    processor: BatchSpanProcessor,
    /// Holds the sampler that `OTEL_TRACES_SAMPLER` names.
    config: Config,
    identity: Identity,
}

impl Traces {
    /// `None` unless the `OTEL_*` variables ask for traces. The error says which of them is wrong.
    pub(super) fn from_environment(identity: &Identity) -> Result<Option<Self>, String> {
        let start =
            |processor| TraceOutput { processor, config: Config::default(), identity: identity.clone() };
        Ok(export::processor(identity)?.map(start).map(Arc::new).map(Self))
    }

    pub(super) fn span(
        &self,
        record: &Record,
        origin: &dyn Fn() -> NamedOrigin,
        reason: Reason,
    ) -> Option<Box<dyn Span>> {
        let TraceOutput { config, .. } = &*self.0;
        let parent = parent_of(record);
        let remote = parent.span().span_context().clone();
        let trace_id = if remote.is_valid() { remote.trace_id() } else { config.id_generator.new_trace_id() };
        let sampling =
            config.sampler.should_sample(Some(&parent), trace_id, "", &SpanKind::Consumer, &[], &[]);
        if sampling.decision != SamplingDecision::RecordAndSample {
            return None;
        }
        let span_id = config.id_generator.new_span_id();
        Some(Box::new(EventSpan {
            output: self.0.clone(),
            context: SpanContext::new(trace_id, span_id, TraceFlags::SAMPLED, false, sampling.trace_state),
            parent: remote.span_id(),
            decided_at: SystemTime::now(),
            reason,
            attributes: describe(record, origin()),
        }))
    }

    pub(super) fn finish(&self) {
        // The exporter logs its own failures, and a slow one must not delay the shutdown.
        let _ = self.0.processor.shutdown_with_timeout(SHUTDOWN_TIMEOUT);
    }
}

/// The event's own trace context, or else the one that a Kafka client put in the headers.
fn parent_of(record: &Record) -> Context {
    let extract = |read: &dyn Fn(&str) -> Option<String>| {
        let mut carrier = HashMap::from([("traceparent".to_owned(), read("traceparent")?)]);
        let state = read("tracestate").filter(|state| state.len() <= MAX_TRACE_STATE_BYTES);
        carrier.extend(state.map(|state| ("tracestate".to_owned(), state)));
        let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
        context.has_active_span().then_some(context)
    };
    extract(&|name| attribute(record, name))
        .or_else(|| extract(&|name| String::from_utf8(record.headers.get(name)?.into()).ok()))
        .unwrap_or_default()
}

fn describe(record: &Record, origin: NamedOrigin) -> Vec<KeyValue> {
    let of_event = [("cloudevents.event_id", "id"), ("cloudevents.event_subject", "subject")];
    let of_event = of_event.into_iter().filter_map(|(key, name)| {
        let text: String = attribute(record, name)?.chars().take(MAX_ATTRIBUTE_CHARS).collect();
        Some(KeyValue::new(key, text))
    });
    let position = [
        KeyValue::new("messaging.destination.partition.id", origin.partition.to_string()),
        KeyValue::new("messaging.kafka.offset", origin.offset),
    ];
    messaging("process", &origin.topic).into_iter().chain(position).chain(of_event).collect()
}

fn messaging(operation: &'static str, topic: &str) -> Vec<KeyValue> {
    vec![
        KeyValue::new("messaging.system", "kafka"),
        KeyValue::new("messaging.operation.name", operation),
        KeyValue::new("messaging.destination.name", topic.to_owned()),
    ]
}

/// A sampled event, from its decision until its batch commits.
struct EventSpan {
    output: Arc<TraceOutput>,
    context: SpanContext,
    parent: SpanId,
    decided_at: SystemTime,
    reason: Reason,
    attributes: Vec<KeyValue>,
}

impl Span for EventSpan {
    fn committed(self: Box<Self>) {
        let TraceOutput { processor, identity, .. } = &*self.output;
        let (action, now) = (self.reason.action(), SystemTime::now());
        let (result, status) = match action {
            Action::Proceed => ("success", Status::Ok),
            Action::Ignore => ("cancelled", Status::Ok),
            Action::DeadLetter => ("failure", Status::error("The record became a dead letter")),
        };
        let verdict = vec![
            KeyValue::new("step.result", result),
            KeyValue::new("dedup_gate.action", action.name()),
            KeyValue::new("dedup_gate.reason", self.reason.name()),
        ];
        let check = self.child("Step.IdempotencyCheck".into(), SpanKind::Internal, verdict, self.decided_at);
        processor.on_end(SpanData { status: status.clone(), ..check });
        if action == Action::Proceed {
            let topic = &identity.output_topic;
            processor.on_end(self.child(
                format!("send {topic}"),
                SpanKind::Producer,
                messaging("send", topic),
                now,
            ));
        }
        let pipeline =
            self.child(format!("Pipeline.{}", identity.component), SpanKind::Consumer, Vec::new(), now);
        processor.on_end(SpanData {
            span_context: self.context,
            parent_span_id: self.parent,
            parent_span_is_remote: self.parent != SpanId::INVALID,
            attributes: self.attributes,
            status,
            ..pipeline
        });
    }
}

impl EventSpan {
    fn child(
        &self,
        name: String,
        span_kind: SpanKind,
        attributes: Vec<KeyValue>,
        end_time: SystemTime,
    ) -> SpanData {
        let span_id = self.output.config.id_generator.new_span_id();
        let state = self.context.trace_state().clone();
        SpanData {
            span_context: SpanContext::new(
                self.context.trace_id(),
                span_id,
                TraceFlags::SAMPLED,
                false,
                state,
            ),
            parent_span_id: self.context.span_id(),
            parent_span_is_remote: false,
            span_kind,
            name: name.into(),
            start_time: self.decided_at,
            end_time,
            attributes,
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: Status::Ok,
            instrumentation_scope: InstrumentationScope::builder(env!("CARGO_PKG_NAME")).build(),
        }
    }
}
