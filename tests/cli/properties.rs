//! librdkafka properties, and the secrets among them.

use serde_json::{Value, json};

use crate::{Variables, effective, file, show};

const SECRET: &str = "s3cr3t-hunter2";

fn properties(arguments: &[&str], variables: Variables) -> Value {
    effective(arguments, variables)["kafka"]["properties"].clone()
}

#[test]
fn dotted_names_work_in_every_source() {
    let expected = json!({"fetch.max.bytes": "2000000"});
    for toml in ["'fetch.max.bytes' = '2000000'", "fetch.max.bytes = 2_000_000"] {
        assert_eq!(properties(&["-c", &file(format!("[kafka.properties]\n{toml}"))], &[]), expected);
    }
    for name in ["FETCH_MAX_BYTES", "FETCH__MAX__BYTES"] {
        assert_eq!(
            properties(&[], &[(&format!("DEDUP_GATE_KAFKA__PROPERTIES__{name}"), "2000000")]),
            expected
        );
    }
    for name in ["fetch.max.bytes", "\"fetch.max.bytes\""] {
        assert_eq!(properties(&["--set", &format!("kafka.properties.{name}=2000000")], &[]), expected);
    }
    assert_eq!(properties(&["-X", "fetch.max.bytes=2000000"], &[]), expected);
    assert_eq!(
        properties(&[], &[("DEDUP_GATE_KAFKA__PROPERTIES__LOG_LEVEL", "3")]),
        json!({"log_level": "3"})
    );
}

#[test]
fn a_later_source_overrides_a_property_under_any_of_its_names() {
    let path = file("kafka.properties.compression.type = 'gzip'");
    let flags = ["-c", &path, "-X", "topic.compression.codec=zstd"];
    assert_eq!(properties(&flags, &[]), json!({"compression.type": "zstd"}));
}

#[test]
fn what_would_break_a_guarantee_is_refused_under_every_name() {
    for property in [
        "acks=1",
        "request.required.acks=0",
        "topic.acks=1",
        "topic.request.required.acks=1",
        "enable.idempotence=false",
        "message.send.max.retries=0",
        "isolation.level=read_uncommitted",
        "enable.auto.commit=true",
        "topic.auto.commit.enable=true",
        "auto.offset.reset=latest",
        "topic.auto.offset.reset=earliest",
        "group.id=other",
        "group.protocol=consumer",
        "transactional.id=shared",
        "metadata.broker.list=other:9092",
        "topic.blacklist=.*",
    ] {
        show(&["-X", property], &[]).assert(2, &[property.split('=').next().unwrap(), "refused"]);
    }
}

#[test]
fn what_the_gate_does_anyway_is_accepted_and_not_passed_on() {
    assert_eq!(properties(&["-X", "acks=all", "-X", "isolation.level=read_committed"], &[]), Value::Null);
}

#[test]
fn tuning_is_allowed() {
    for (name, value) in [
        ("session.timeout.ms", "6000"),
        ("heartbeat.interval.ms", "500"),
        ("transaction.timeout.ms", "20000"),
        ("topic.metadata.refresh.interval.ms", "1000"),
        ("client.id", "007"),
    ] {
        assert_eq!(properties(&["-X", &format!("{name}={value}")], &[]), json!({name: value}));
    }
}

#[test]
fn a_wrong_property_says_the_way_on() {
    for (property, advice) in [
        ("sasl.pasword=x", "Did you mean `sasl.password`"),
        ("session.timeout.ms=30s", "plain number"),
        ("session.timeout.ms=0", "range 1.."),
        ("security.protocol=TLS", "SASL_SSL"),
        ("security.protocol=SASL_SSL", "sasl.mechanism"),
        ("ssl.truststore.location=a.jks", "ssl.ca.location"),
        ("ssl.crl.location=revoked.pem", "docs/security.md"),
    ] {
        show(&["-X", property], &[]).assert(2, &[advice]);
    }
}

#[test]
fn no_secret_is_shown() {
    let secret_file = file(format!("{SECRET}\r\n"));
    let (given, from_file) = (format!("sasl.password={SECRET}"), format!("client.rack_file={secret_file}"));
    let variables = [
        ("DEDUP_GATE_HTTP__TOKEN_FILE", secret_file.as_str()),
        ("DEDUP_GATE_KAFKA__PROPERTIES__SSL_KEY_PASSWORD_FILE", &secret_file),
        ("DEDUP_GATE_KAFKA__PROPERTIES__SASL_OAUTHBEARER_CLIENT_SECRET", SECRET),
    ];
    for format in [&[][..], &["--json"]] {
        let shown =
            show(&[&["-X", &given, "-X", &from_file], format].concat(), &variables).assert(0, &[]).stdout;
        assert!(!shown.contains(SECRET) && shown.matches("<hidden>").count() == 5, "{shown}");
    }
}

#[test]
fn no_error_quotes_a_secret() {
    let in_file = |line: &str| ["-c".to_owned(), file(format!("[kafka.properties]\n{line}"))];
    let property = |text: &str| ["-X".to_owned(), text.to_owned()];
    for [flag, value] in [
        in_file(&format!("sasl.password = {SECRET}")),
        in_file(&format!("sasl.password = \"{SECRET}")),
        in_file(&format!("sasl.password = ['{SECRET}']")),
        in_file(&format!("sasl.password = 'a'\nsasl.password = '{SECRET}'")),
        property(&format!("sasl.password:{SECRET}")),
        property(&format!("sasl.password {SECRET}==")),
        property(&format!("sasl.pasword={SECRET}")),
        property(&format!("sasl.jaas.config=password={SECRET}")),
        property(&format!("security.protocol={SECRET}")),
        property(&format!("debug={SECRET}")),
        ["--set".to_owned(), format!("http.token={SECRET} ")],
    ] {
        let said = show(&[&flag, &value], &[]).assert(2, &["error: "]).stderr;
        assert!(!said.contains("s3cr3t") && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_secret_file_must_hold_something() {
    show(&["--set", &format!("http.token_file={}", file("\n"))], &[]).assert(2, &["is empty"]);
    show(&["-X", "sasl.password_file=missing"], &[])
        .assert(2, &["sasl.password_file", "Cannot read missing"]);
}
