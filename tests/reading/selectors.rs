use serde_json::json;

use crate::support::{Gate, Sample, TIME_NS, binary, compile, plain, structured, with_data};

fn id(selector: &str, sample: &Sample) -> String {
    Gate::new(json!({"id": [selector]})).id(sample)
}

#[test]
fn each_kind_of_selector_finds_its_text() {
    let data = r#"{"order":{"number":4.20e1,"a/b~":"x\u0041","lines":[0,{"ok":true}]},"":"blank"}"#;
    let envelope = structured(&format!(r#""tenantId":7,"id":"e1","data":{data}"#));
    let headers = binary(data).header("ce_tenantid", "7").header("ce_id", "e1");
    for sample in [envelope, headers] {
        let sample = Sample { timestamp_ms: 5, ..sample.key("k").header("X-Id", "1").header("x-id", "2") };
        for (selector, expected) in [
            ("id", "e1"),
            ("tenantid", "7"),
            ("data:/order/number", "42"),
            ("data:/order/a~1b~0", "xA"),
            ("data:/order/lines/1/ok", "true"),
            ("data:/", "blank"),
            ("key", "k"),
            ("header:X-ID", "2"),
            ("timestamp", "5"),
        ] {
            assert_eq!(id(selector, &sample), expected);
        }
    }
}

#[test]
fn pointers_reach_into_any_carrier_of_json() {
    for sample in [
        structured(r#""data_base64":"eyJuIjo3fQ==""#),
        structured(r#""data":"{\"n\":7}","datacontenttype":"text/plain""#),
        binary(b"\0\0\0\0\x01{\"n\":7}").labelled("application/json"),
        binary("\u{feff} {\"n\":7}"),
    ] {
        assert_eq!(id("data:/n", &sample), "7");
    }
}

#[test]
fn a_pointer_follows_the_last_of_a_repeated_name() {
    assert_eq!(id("data:/a/b", &with_data(r#"{"a":{"b":1},"a":{"b":2,"b":3}}"#)), "3");
    Gate::new(json!({"id": ["data:/a/b"]})).refuses(
        &with_data(r#"{"a":{"b":1},"a":{}}"#),
        "missing-field",
        "",
    );
}

#[test]
fn a_composite_id_is_a_json_array_of_strings() {
    let mut gate = Gate::new(json!({"id": ["data:/0", "data:/1"]}));
    assert_eq!(gate.id(&with_data(r#"["INV-1",2.0]"#)), r#"["INV-1","2"]"#);
    for parts in [["a\",\"b", "c"], ["a", "b\",\"c"], ["a\\", ""], ["\n", "é"]] {
        let id = gate.id(&with_data(&json!(parts).to_string()));
        assert_eq!(serde_json::from_str::<[String; 2]>(&id).unwrap(), parts);
    }
}

#[test]
fn an_object_as_an_id_counts_by_meaning() {
    let of = |data| id("data", &with_data(data));
    assert_eq!(of(r#"{"a":1,"b":2}"#), of(r#"{"b":2.0, "a":1}"#));
    assert_ne!(of(r#"{"a":1,"b":2}"#), of(r#"{"a":1,"b":3}"#));
}

#[test]
fn a_selector_that_finds_nothing_is_named() {
    let sample = with_data(r#"{"none":null,"blank":"","list":[1]}"#);
    let selectors = [
        "data:/x",
        "data:/none",
        "data:/list/1",
        "data:/list/00",
        "data:/list/*",
        "tenant",
        "key",
        "header:h",
    ];
    for selector in selectors {
        for settings in
            [json!({"id": ["subject", selector]}), json!({"time": selector}), json!({"hash_from": selector})]
        {
            Gate::new(settings).refuses(&sample, "missing-field", selector);
        }
    }
    Gate::new(json!({"id": ["data:/blank"]})).refuses(&sample, "missing-field", "data:/blank (in rule.id)");
    Gate::new(json!({"hash_from": "data:/blank"})).refuses(&sample, "missing-field", "rule.hash_from");
    Gate::new(json!({"id": ["data:/x"]})).refuses(&binary("<x/>"), "not-json", "data:/x");
}

#[test]
fn in_content_absent_is_a_value_of_its_own() {
    let mut gate = Gate::new(json!({"content": ["data:/a", "data:/b", "region"]}));
    gate.sorts_into(&[
        &[with_data(r#"{"a":1}"#), binary(r#"{"c":5,"a":1.0}"#).header("ce_type", "other")],
        &[with_data(r#"{"b":1}"#)],
        &[with_data(r#"{"a":"1"}"#)],
        &[with_data(r#"{"a":1,"b":null}"#)],
        &[with_data(r#"{"a":1,"b":""}"#)],
        &[with_data("{}"), structured("")],
        &[structured(r#""region":10"#), binary("").header("ce_region", "10")],
        &[structured(r#""dataref":"a""#)],
        &[structured(r#""dataref":"b""#)],
    ]);
    gate.refuses(&binary("<a>1</a>"), "not-json", "data:/a");
}

#[test]
fn excluded_fields_do_not_count() {
    let exclude = ["data:/sent", "data:/meta/try", "data:/lines/*/at", "data:/lines/0/note"];
    Gate::new(json!({"exclude": exclude})).sorts_into(&[
        &[
            with_data(r#"{"n":1,"meta":{},"lines":[{"q":1},{"q":2}]}"#),
            binary(r#"{"sent":[{}],"s\u0065nt":2,"n":1,"meta":{"try":3},"lines":[{"at":1,"q":1,"note":1},{"q":2,"at":2}]}"#),
            binary(b"\0\0\0\0\x01{\"sent\":1,\"n\":1,\"meta\":{},\"lines\":[{\"q\":1},{\"q\":2}]}"),
        ],
        &[with_data(r#"{"n":1,"meta":{"sent":1},"lines":[{"q":1},{"q":2}]}"#)],
        &[with_data(r#"{"n":1,"meta":{},"lines":[{"q":1},{"q":2,"note":1}]}"#)],
        &[binary("text")],
        &[binary("other text")],
    ]);
}

#[test]
fn an_excluded_field_may_lie_in_chosen_content_and_give_the_time() {
    let time = json!({"time": "data:/o/at", "time_format": "unix-ns", "exclude": ["data:/o/at"]});
    for content in ["data", "data:/o"] {
        let mut settings = time.clone();
        settings["content"] = json!([content]);
        let mut gate = Gate::new(settings);
        let order = |at, total| with_data(&format!(r#"{{"o":{{"at":{at},"total":{total}}}}}"#));
        assert_eq!(gate.time(&order(7, 1)), 7);
        gate.sorts_into(&[&[order(7, 1), order(8, 1)], &[order(8, 2)]]);
    }
}

#[test]
fn hash_from_stands_for_all_content() {
    Gate::new(json!({"hash_from": "etag"})).sorts_into(&[
        &[
            structured(r#""etag":"a","data_base64":"!""#),
            binary("2").header("ce_etag", "a").header("ce_type", "u"),
        ],
        &[structured(r#""etag":"b""#)],
    ]);
}

#[test]
fn plain_json_records_need_no_cloudevent() {
    let order = |rest: &str| plain(format!(r#"{{"number":7,"at":"2026-03-14T09:20:01Z",{rest}}}"#));
    let rule = json!({"id": ["value:/number"], "time": "value:/at", "content": ["value"], "exclude": ["value:/try"]});
    let mut gate = Gate::new(rule);
    assert_eq!((gate.id(&order(r#""n":1"#)).as_str(), gate.time(&order(r#""n":1"#))), ("7", TIME_NS));
    gate.sorts_into(&[&[order(r#""n":1"#), order(r#""try":2,"n":1.0"#)], &[order(r#""n":2"#)]]);

    let mut default_content = Gate::new(json!({"id": ["value:/number"], "time": "value:/at"}));
    default_content.sorts_into(&[
        &[order(r#""data":1,"n":1"#), order(r#""n":1,"data":1"#)],
        &[order(r#""data":1,"n":2"#)],
    ]);
    Gate::new(json!({"id": ["data:/number"]})).refuses(
        &order(r#""n":1"#),
        "not-a-cloudevent",
        "data:/number",
    );
}

#[test]
fn wrong_settings_are_named() {
    for (settings, says) in [
        (json!({"id": []}), "rule.id: give at least one"),
        (json!({"id": ["data.order"]}), "rule.id: \"data.order\" is not a selector"),
        (json!({"id": ["header:"]}), "header:NAME"),
        (
            json!({"time": "data:at", "mode": "first-seen"}),
            "rule.time: \"data:at\" is not a selector: a JSON Pointer starts",
        ),
        (json!({"content": ["data:/a~2"]}), "~0"),
        (json!({"content": []}), "rule.content"),
        (json!({"hash_from": ""}), "rule.hash_from"),
        (json!({"exclude": ["time"]}), "must be a data: or value: pointer"),
        (json!({"exclude": ["value:/at"]}), "no effect"),
        (json!({"content": ["data:/a/b"], "exclude": ["data:/a"]}), "leaves out all"),
        (json!({"max_future": "soon"}), "rule.max_future"),
    ] {
        let error = compile(settings).unwrap_err();
        assert!(error.contains(says), "{error}");
    }
}
