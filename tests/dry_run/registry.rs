//! `dry-run` with a schema registry.

use std::process::Command;
use std::time::{Duration, Instant};

use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod, SslVerifyMode};
use serde_json::{Value, json};

use crate::column;
use crate::support::{Finished, Outage, Process, Record, StubRegistry, gate_command, scratch_dir};

const RULE: [&str; 4] = [
    "rule.id=value:/id",
    "rule.time=value:/at",
    "rule.content=value",
    r#"rule.exclude=["value:/at","value:/version"]"#,
];

fn fixtures(names: &[&str]) -> String {
    names.iter().map(|name| Record::fixture(name).line()).collect()
}

fn flags<'a>(settings: &[&'a str]) -> Vec<&'a str> {
    RULE.iter().chain(settings).flat_map(|setting| ["--set", setting]).collect()
}

fn of_one_order(settings: &[&str]) -> Finished {
    let path = scratch_dir("registry").join("events.jsonl");
    std::fs::write(&path, fixtures(&["avro"])).unwrap();
    Process::run(gate_command().arg("dry-run").arg(path).args(flags(settings)))
}

fn with_id(id: u32) -> String {
    Record::new([&[0][..], &id.to_be_bytes(), b"\x06o-7"].concat()).line()
}

#[test]
fn a_replay_in_a_new_schema_is_ignored_and_each_schema_is_fetched_once() {
    for stream in [
        ["avro", "avro-reference", "avro-paid", "avro-evolved"],
        ["protobuf", "protobuf-evolved", "protobuf-paid", "protobuf-note"],
    ] {
        let registry = StubRegistry::start();
        let reasons = column(fixtures(&stream).repeat(2), &flags(&[&registry.setting()]), "reason");
        let first = ["NoPreviousData", "SameData", "NewerData", "StaleData"];
        assert_eq!(reasons, json!([first, ["StaleData", "StaleData", "SameData", "StaleData"]].concat()));
        let requests = registry.state().requests.clone();
        assert_eq!(
            requests.iter().filter(|path| path.starts_with("/schemas/ids/")).count(),
            4,
            "{requests:?}"
        );
    }
}

#[test]
fn only_a_definite_answer_makes_a_record_invalid() {
    let registry = StubRegistry::start();
    let refers_to = |subject| json!({"schema": "\"Id\"", "references": [{"name": "Id", "subject": subject, "version": 1}]});
    let id_schema = r#"{"type":"record","name":"Id","fields":[{"name":"id","type":"string"}]}"#;
    registry.state().routes.extend([
        ("/schemas/ids/901".into(), json!({"schema": "{"})),
        ("/schemas/ids/902".into(), json!({"schema": " ".repeat(5 << 20)})),
        ("/schemas/ids/903".into(), refers_to("gone")),
        ("/schemas/ids/904".into(), refers_to("ids/old")),
        ("/subjects/ids%2Fold/versions/1?deleted=true".into(), json!({"schema": id_schema})),
    ]);
    let file = [900, 901, 902, 903, 904, u32::MAX].map(with_id).concat() + &Record::new([1; 20]).line();
    let codes = column(file, &flags(&[&registry.setting(), "rule.mode=first-seen"]), "code");
    let (unknown, invalid) = ("unknown-schema", "invalid-schema");
    assert_eq!(codes, json!([unknown, invalid, invalid, unknown, Value::Null, unknown, unknown]));
}

#[test]
fn a_registry_that_gives_no_answer_ends_the_run() {
    let registry = StubRegistry::start();
    for (outage, says) in [
        (Outage::HangsUp, "cannot reach the schema registry at http://127.0.0.1"),
        (Outage::Status(503), "answers 503"),
        (Outage::Status(403), "refuses the login"),
        (Outage::Status(404), "Check the URL in schema.registry"),
        (Outage::Status(200), "Check the URL in schema.registry"),
    ] {
        registry.state().outage = outage;
        assert_eq!(of_one_order(&[&registry.setting()]).assert(1, &["schema 3", says]).stdout, "");
    }
}

#[test]
fn a_registry_that_rejects_guids_does_not_stop_the_run() {
    let registry = StubRegistry::start();
    for status in [200, 400, 405, 422, 501] {
        let path = "/schemas/guids/01010101-0101-0101-0101-010101010101";
        registry.state().replies.insert(path.into(), (status, "<html>".into()));
        let codes = column(Record::new([1; 20]).line(), &flags(&[&registry.setting()]), "code");
        assert_eq!(codes, json!(["unknown-schema"]), "{status}");
    }
}

#[test]
fn an_answer_that_is_not_about_the_schema_ends_the_run() {
    let registry = StubRegistry::start();
    for (status, body, says) in [
        (200, format!("<html>{}", " ".repeat(5 << 20)), "Check the URL"),
        (404, json!({"error_code": 40401}).to_string(), "Check the URL"),
        (400, String::new(), "answers 400"),
    ] {
        registry.state().replies.insert("/schemas/ids/3".into(), (status, body));
        of_one_order(&[&registry.setting()]).assert(1, &["schema 3", says]);
    }
}

#[test]
fn a_flood_of_unknown_ids_is_slowed_down_and_asked_for_once() {
    let (registry, start) = (StubRegistry::start(), Instant::now());
    let file = String::from_iter((2000..2100).map(with_id)).repeat(20);
    assert_eq!(column(file, &flags(&[&registry.setting()]), "code"), json!(vec!["unknown-schema"; 2000]));
    assert_eq!(registry.state().requests.len(), 100);
    assert!(start.elapsed() > Duration::from_millis(1900), "50 at once, and then 25 a second");
}

#[test]
fn each_login_is_sent_and_never_printed() {
    let registry = StubRegistry::start();
    let secret_file = scratch_dir("secret").join("secret");
    std::fs::write(&secret_file, "hunter/2\n").unwrap();
    let (url, in_url) = (registry.setting(), registry.setting().replace("://", "://gate:hunter%2F2@"));
    let token_file = format!("schema.token_file={}", secret_file.display());
    for (login, settings) in [
        ("Basic Z2F0ZTpodW50ZXIvMg==", &[&url, "schema.username=gate", "schema.password=hunter/2"][..]),
        ("Basic Z2F0ZTpodW50ZXIvMg==", &[&in_url]),
        ("Bearer hunter/2", &[&url, &token_file]),
    ] {
        registry.state().login = Some(login.into());
        assert!(of_one_order(settings).assert(0, &[]).stdout.contains("NoPreviousData"));
        registry.state().login = Some("another".into());
        let refused = of_one_order(settings).assert(1, &["refuses the login (401"]);
        let shown =
            Process::run(gate_command().args(["config", "show"]).args(flags(settings))).assert(0, &[]);
        assert!(!format!("{refused:?}{shown:?}").contains("hunter"), "{refused:?}{shown:?}");
    }
}

#[test]
fn wrong_settings_are_named() {
    const URL: &str = "schema.registry=https://127.0.0.1:1";
    for (settings, says) in [
        (&["schema.registry=registry:8081"][..], "expected one URL"),
        (&["schema.registry=http://gate:1/hunter@127.0.0.1:1"], "Percent-encode"),
        (&["schema.token=t"], "`schema.registry`: it is required"),
        (&[URL, "schema.username=u"], "schema.password"),
        (&[URL, "schema.username=u", "schema.password=p", "schema.token=t"], "give one login"),
        (&[URL, "schema.cert_file=c.pem"], "schema.key_file"),
        (&[URL, "schema.ca_file=missing.pem"], "missing.pem"),
        (&["schema.registry=http://127.0.0.1:1", "schema.ca_file=c.pem"], "https"),
    ] {
        assert!(!of_one_order(settings).assert(2, &[says]).stderr.contains("hunter"));
    }
}

#[test]
fn tls_checks_both_sides() {
    let dir = scratch_dir("certificates");
    for name in ["registry", "gate"] {
        let flags = format!(
            "req -x509 -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN={name} \
             -addext subjectAltName=IP:127.0.0.1 -out {name}.pem -keyout {name}.key"
        );
        Process::run(Command::new("openssl").args(flags.split_whitespace()).current_dir(&dir)).assert(0, &[]);
    }
    let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    tls.set_certificate_chain_file(dir.join("registry.pem")).unwrap();
    tls.set_private_key_file(dir.join("registry.key"), SslFiletype::PEM).unwrap();
    tls.set_ca_file(dir.join("gate.pem")).unwrap();
    tls.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
    let registry = StubRegistry::with_tls(Some(tls.build()));
    let [ca, cert, key] = [("ca", "registry.pem"), ("cert", "gate.pem"), ("key", "gate.key")]
        .map(|(setting, file)| format!("schema.{setting}_file={}", dir.join(file).display()));
    of_one_order(&[&registry.setting(), &ca, &cert, &key]).assert(0, &[]);
    of_one_order(&[&registry.setting(), &cert, &key]).assert(1, &["certificate verify failed"]);
    of_one_order(&[&registry.setting(), &ca]).assert(1, &["cannot reach"]);
}
