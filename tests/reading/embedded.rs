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
    for text in [r#"{"n":1,"m":{"k":"#, r#"{"n":1} and more"#, &"[".repeat(600), "7", "plain", ""] {
        let data = wrapped(text);
        assert_eq!(Gate::new(json!({"exclude": ["data:/body/n"]})).hash(&binary(&data)), as_text(&data));
    }
}

#[test]
fn a_pointer_finds_nothing_in_plain_text() {
    for text in ["7", "plain", ""] {
        let sample = binary(wrapped(text));
        Gate::new(json!({"id": ["data:/body/n"]})).refuses(&sample, "missing-field", "");
        Gate::new(json!({"content": ["data:/body/n"]})).sorts_into(&[&[sample, binary("{}")]]);
    }
}

#[test]
fn a_pointer_into_a_string_of_broken_json_makes_a_dead_letter() {
    let broken = r#"{"n":1,"r":NaN}"#;
    let too_quoted = quoted(&quoted(r#"{"n":1}"#));
    for text in [broken, &quoted(broken), &too_quoted, "\u{feff} {'n': 1}", r#"{"n":1} and more"#, "[1,"] {
        for (pointer, data) in [
            ("data:/n", quoted(text)),
            ("data:/body/n", wrapped(text)),
            ("data:/body/body/n", wrapped(&wrapped(text))),
        ] {
            for settings in
                [json!({"content": [pointer]}), json!({"hash_from": pointer}), json!({"id": [pointer]})]
            {
                for sample in [with_data(&data), binary(&data)] {
                    Gate::new(settings.clone()).refuses(
                        &sample,
                        "not-json",
                        "a string that is not valid JSON",
                    );
                }
            }
        }
    }
    let replaced = format!(r#"{{"body":{},"body":{{}}}}"#, quoted(broken));
    Gate::new(json!({"content": ["data:/body/n"]})).sorts_into(&[&[binary(replaced), binary("{}")]]);
}

#[test]
fn a_string_may_start_with_a_byte_order_mark() {
    let marked = |json: &str| format!("\u{feff}{json}");
    Gate::new(json!({"content": ["data:/body/n"]})).sorts_into(&[
        &[r#"{"n":1}"#.into(), marked(r#"{"n":1}"#), quoted(&marked(r#"{"n":1}"#))]
            .map(|text| binary(wrapped(&text))),
        &[binary(wrapped(&marked(r#"{"n":2}"#)))],
    ]);
}

#[test]
fn the_limit_on_depth_holds_within_a_string() {
    let deep = format!("{}{}", "[".repeat(512), "]".repeat(512));
    Gate::new(json!({"id": ["data:/body/0"]})).refuses(&binary(wrapped(&deep)), "too-deep", "512");
}
