//! Pointers that go on into a string that holds JSON.

use serde_json::json;

use crate::support::{Gate, binary, with_data};

fn quoted(json: &str) -> String {
    json!(json).to_string()
}

fn wrapped(json: &str) -> String {
    format!(r#"{{"a":0,"body":{},"z":0}}"#, quoted(json))
}

#[test]
fn a_pointer_goes_through_any_number_of_strings() {
    let order = r#" {"lines":[{"sku":"å\"1"}]}"#;
    for (pointer, data) in [
        ("data:/lines/0/sku", quoted(order)),
        ("data:/lines/0/sku", quoted(&quoted(order))),
        ("data:/body/lines/0/sku", wrapped(order)),
        ("data:/body/body/lines/0/sku", quoted(&wrapped(&wrapped(order)))),
        ("data:/body/1", wrapped(r#"[null,"å\"1"]"#)),
    ] {
        for sample in [with_data(&data), binary(&data)] {
            assert_eq!(Gate::new(json!({"id": [pointer]})).id(&sample), "å\"1", "{data}");
        }
    }
}

#[test]
fn a_string_that_a_pointer_goes_into_compares_by_meaning() {
    for content in ["data", "data:/body"] {
        for mut settings in [json!({"id": ["data:/body/n"]}), json!({"exclude": ["data:/body/sent"]})] {
            settings["content"] = json!([content]);
            Gate::new(settings).sorts_into(&[
                &[
                    binary(wrapped(r#"{"n":1,"m":2}"#)),
                    binary(wrapped(r#"{"m":2.0, "n":1}"#)),
                    binary(r#"{"a":0,"body":{"n":1,"m":2},"z":0}"#),
                ],
                &[binary(wrapped(r#"{"n":1,"m":3}"#))],
            ]);
        }
    }
    Gate::new(json!({"exclude": ["data:/body/sent"]}))
        .sorts_into(&[&[binary(wrapped(r#"{"sent":1}"#)), binary(wrapped(r#"{"sent":2}"#))]]);
}

#[test]
fn any_other_string_hashes_as_its_text() {
    let as_text = |data: &str| Gate::default().hash(&binary(data));
    assert_ne!(as_text(&wrapped(r#"{"n":1}"#)), as_text(&wrapped(r#"{"n": 1}"#)));
    for text in [r#"{"n":1,"m":{"k":"#, r#"{"n":1} and more"#, "7", "plain", ""] {
        let data = wrapped(text);
        assert_eq!(Gate::new(json!({"exclude": ["data:/body/n"]})).hash(&binary(&data)), as_text(&data));
        Gate::new(json!({"id": ["data:/body/n"]})).refuses(&binary(&data), "missing-field", "");
    }
}

#[test]
fn the_limit_on_depth_holds_within_a_string() {
    let deep = format!("{}{}", "[".repeat(512), "]".repeat(512));
    Gate::new(json!({"id": ["data:/body/0"]})).refuses(&binary(wrapped(&deep)), "too-deep", "512");
}
