//! The same data hashes alike however it travels.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::{Gate, Sample, binary, structured, with_data};

fn base64(data: impl AsRef<[u8]>, label: &str) -> Sample {
    structured(&format!(r#""data_base64":"{}","datacontenttype":"{label}""#, BASE64_STANDARD.encode(data)))
}

fn labelled(data: &str, label: &str) -> Sample {
    structured(&format!(r#""data":{data},"datacontenttype":"{label}""#))
}

#[test]
fn json_compares_by_meaning_unless_labelled_otherwise() {
    Gate::default().sorts_into(&[
        &[
            with_data(r#"{"a":1,"b":2}"#),
            binary(r#" {"b":2.0,"a":1} "#),
            binary("\u{feff}{\"b\":2,\"a\":1}").labelled("application/json; charset=utf-8"),
            binary(r#"{"b":2,"a":1}"#).labelled("\"application/json\""),
            binary(r#"{"b":2,"a":1}"#).labelled(""),
            base64(r#"{"b":2,"a":1}"#, "application/problem+json"),
            labelled(r#"{"b":2,"a":1}"#, "text/plain"),
        ],
        &[
            binary(r#"{"a":1,"b":2}"#).labelled("text/plain"),
            binary(r#"{"a":1,"b":2}"#).header("ce_datacontenttype", "text/plain"),
            labelled(r#""{\"a\":1,\"b\":2}""#, "text/plain"),
            base64(r#"{"a":1,"b":2}"#, "application/octet-stream"),
        ],
        &[binary(r#"{"b":2,"a":1}"#).labelled("application/x-ndjson")],
        &[binary("1"), with_data("1.0")],
        &[binary("1").labelled("text/plain"), with_data(r#""1""#)],
    ]);
}

#[test]
fn text_is_the_same_with_or_without_a_label() {
    Gate::default().sorts_into(&[
        &[
            binary("open"),
            binary("open").labelled("text/plain"),
            binary(r#""open""#).labelled("application/json"),
            with_data(r#""op\u0065n""#),
            labelled(r#""open""#, "text/plain"),
            base64("open", ""),
        ],
        &[binary("open").labelled("application/json"), base64("open", "application/json")],
        &[binary(r#""open""#).labelled("text/plain")],
        &[binary("open ")],
    ]);
}

#[test]
fn an_envelope_without_a_data_type_takes_the_records() {
    let text = structured(r#""data_base64":"MS4w""#).labelled("text/plain");
    Gate::default().sorts_into(&[&[text, binary("1.0").labelled("text/plain")], &[binary("1.0")]]);
}

#[test]
fn every_way_to_send_no_data_is_alike_and_a_dataref_stands_in_for_it() {
    Gate::default().sorts_into(&[
        &[
            structured(""),
            with_data("null"),
            structured(r#""data_base64":"""#),
            structured(r#""data":1,"data":null,"data_base64":null,"dataref":null"#),
            labelled(r#""""#, "text/plain"),
            binary(""),
            binary("").labelled("application/json"),
            binary(" null ").labelled("application/json"),
            Sample { value: None, ..binary("") },
        ],
        &[with_data(r#""""#), binary(r#""""#)],
        &[with_data("{}")],
        &[with_data("[]")],
        &[binary("null").labelled("text/plain")],
        &[structured(r#""dataref":"s3://a""#), binary("").header("ce_dataref", "s3://a")],
        &[structured(r#""dataref":"s3://b","data":null"#)],
        &[with_data(r#""s3://a""#), structured(r#""dataref":"s3://b","data":"s3://a""#)],
    ]);
}

#[test]
fn base64_may_be_escaped_wrapped_or_unpadded() {
    let encoded = |text| structured(&format!(r#""data_base64":"{text}""#));
    let mut gate = Gate::default();
    gate.sorts_into(&[&[
        binary([0xfb, 0xff, 0xfe, 0x01]),
        encoded("+//+AQ=="),
        encoded(r"\u002B\/\/\u002BAQ=="),
        encoded(r"+//+\r\nAQ=="),
        encoded("+//+AQ"),
        structured(r#""data":{"type":"Buffer"},"data_base64":"+//+AQ==""#),
        structured(r#""data":"+//+AQ==","datacontentencoding":"Base64","specversion":"0.3""#),
    ]]);
    gate.refuses(&encoded("not base64!"), "invalid-base64", "not base64!");
}

#[test]
fn the_type_does_not_run_into_the_data() {
    let event = |kind: &str, data: &str| binary(data).header("ce_type", kind);
    Gate::default().sorts_into(&[
        &[event("ab", "c")],
        &[event("a", "bc")],
        &[event("abc", "")],
        &[event("", "abc")],
    ]);
}
