use serde_json::{Value, json};

use super::event;
use crate::stub::Stub;
use crate::support::{Cluster, Instance, Keying, Pipeline, Process, Workload, free_port};

const PARENT: &str = "00f067aa0ba902b7";
const OK: u64 = 1;
const ERROR: u64 = 2;

fn trace_id(number: u8) -> String {
    format!("{number:032x}")
}

fn traceparent(number: u8, flags: &str) -> String {
    format!("00-{}-{PARENT}-{flags}", trace_id(number))
}

fn attribute<'a>(holder: &'a Value, key: &str) -> &'a Value {
    let found = holder["attributes"].as_array().unwrap().iter().find(|attribute| attribute["key"] == key);
    &found.expect(key)["value"]["stringValue"]
}

/// Decides all of the input and stops, which sends the last spans.
fn run(pipeline: &Pipeline, instance: Instance, endpoint: &str) -> String {
    let mut gate = instance.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint).start();
    pipeline.settle();
    gate.stop().assert(0, &[]).stderr
}

#[test]
fn a_trace_continues_the_events_own_and_tells_the_decision() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    pipeline.send_records([
        event(json!({ "traceparent": traceparent(1, "01") })),
        event(json!({})).with_header("traceparent", traceparent(2, "01")),
        event(json!({ "traceparent": traceparent(3, "01"), "time": "never" })),
        event(json!({ "traceparent": traceparent(4, "00") })),
        event(json!({ "traceparent": "garbage" })),
    ]);
    let receiver = Stub::start("{}".into());
    run(&pipeline, pipeline.instance().env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"), &receiver.url);

    let mut spans = Vec::new();
    for request in receiver.requests() {
        let sent = serde_json::from_slice::<Value>(&request.body).unwrap()["resourceSpans"][0].take();
        assert_eq!(attribute(&sent["resource"], "service.name"), &pipeline.component);
        spans.extend(sent["scopeSpans"][0]["spans"].as_array().unwrap().clone());
    }
    let find = |number, name: &str| {
        spans.iter().find(|span| span["traceId"] == trace_id(number) && span["name"] == name)
    };
    let (pipeline_name, send_name) =
        (format!("Pipeline.{}", pipeline.component), format!("send {}", pipeline.output));
    for (number, result, reason, status) in [
        (1, "success", "NoPreviousData", OK),
        (2, "cancelled", "SameData", OK),
        (3, "failure", "Invalid", ERROR),
    ] {
        let (root, check) =
            (find(number, &pipeline_name).unwrap(), find(number, "Step.IdempotencyCheck").unwrap());
        assert_eq!((&root["parentSpanId"], &root["status"]["code"]), (&json!(PARENT), &json!(status)));
        assert_eq!(attribute(root, "cloudevents.event_subject"), "order-1");
        assert_eq!(check["parentSpanId"], root["spanId"]);
        assert_eq!(
            [attribute(check, "step.result"), attribute(check, "dedup_gate.reason")],
            [result, reason]
        );
        let send_parent = find(number, &send_name).map(|send| &send["parentSpanId"]);
        assert_eq!(send_parent, (result == "success").then_some(&root["spanId"]));
    }
    assert_eq!(find(4, &pipeline_name), None, "its producer did not sample it");
    assert_eq!(
        spans.iter().filter(|span| span["parentSpanId"] == "").count(),
        1,
        "garbage starts a new trace"
    );
    assert_eq!(spans.len(), 3 + 2 + 2 + 2);
}

#[test]
fn traces_go_as_protobuf_with_the_standard_variables() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    pipeline.send_records([event(json!({}))]);
    let receiver = Stub::start("{}".into());
    let instance = (pipeline.instance().set("log.level=debug"))
        .env("OTEL_SERVICE_NAME", "named-by-variable")
        .env("OTEL_EXPORTER_OTLP_HEADERS", "api-key=hunter2");
    assert!(!run(&pipeline, instance, &receiver.url).contains("hunter2"));

    let request = receiver.requests().remove(0);
    assert_eq!(request.path, "/v1/traces");
    assert_eq!(
        [&request.headers["content-type"], &request.headers["api-key"]],
        ["application/x-protobuf", "hunter2"]
    );
    let body = String::from_utf8_lossy(&request.body);
    assert!(body.contains("Step.IdempotencyCheck") && body.contains("named-by-variable"));
}

#[test]
fn traces_can_be_switched_off() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let receiver = Stub::start("{}".into());
    for (name, value) in [("OTEL_SDK_DISABLED", "true"), ("OTEL_TRACES_SAMPLER", "always_off")] {
        pipeline.send_records([event(json!({}))]);
        run(&pipeline, pipeline.instance().env(name, value), &receiver.url);
    }
    assert!(receiver.requests().is_empty());
}

#[test]
fn a_missing_receiver_stops_no_event() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    pipeline.send(Workload::standard(1).take(10_000), Keying::Subject);
    let endpoint = format!("http://127.0.0.1:{}", free_port());
    let mut gate = pipeline.instance().env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint).start();
    pipeline.assert_exact();
    gate.wait_for_log("Cannot export traces");
    assert_eq!(gate.stop().assert(0, &[]).stderr.matches("Cannot export traces").count(), 1);
}

#[test]
fn a_protocol_that_the_gate_lacks_is_a_usage_error() {
    let instance = (Pipeline::new(Cluster::shared(), 1).instance())
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &Stub::start("{}".into()).url)
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    Process::run(&instance.command(&["run"])).assert(2, &["http/protobuf", "4318"]);
}
