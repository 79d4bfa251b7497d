//! Settings from the file, the environment and flags.

use serde_json::json;

use crate::{effective, file, show};

#[test]
fn each_source_overrides_the_ones_before_it() {
    let path = file("component = 'file'");
    let intropy = ("INTROPY_COMPONENT_NAME", "intropy");
    let both = [intropy, ("DEDUP_GATE_COMPONENT", "variable")];
    let component = |flags: &[&str], variables| {
        effective(&[&["-c", &path], flags].concat(), variables)["component"].clone()
    };
    assert_eq!(component(&[], &[]), "file");
    assert_eq!(component(&[], &[("DEDUP_GATE_COMPONENT", "")]), "file");
    assert_eq!(component(&[], &both[..1]), "intropy");
    assert_eq!(component(&[], &both), "variable");
    assert_eq!(component(&["--set", "component=set"], &both), "set");
    assert_eq!(component(&["--component", "flag", "--set", "component=set"], &both), "flag");
}

#[test]
fn variables_reach_tables_and_name_the_file() {
    let path = file("[state]\nmemory = '1GiB'\nretention = '1d'");
    let variables = [
        ("DEDUP_GATE_CONFIG", path.as_str()),
        ("DEDUP_GATE_STATE__RETENTION", "90d"),
        ("DEDUP_GATE_STATE__STANDBY", "True"),
        ("DEDUP_GATE_OUTPUT__KEEP_IGNORED", "all"),
        ("INTROPY_SERVICE_NAMESPACE", "Sales"),
    ];
    let settings = effective(&[], &variables);
    let state = json!({"dir": "./state", "memory": "1GiB", "retention": "90d", "placement": "murmur2", "standby": true});
    assert_eq!(settings["state"], state);
    assert_eq!(
        (&settings["output"]["keep_ignored"], &settings["namespace"]),
        (&json!("all"), &json!("Sales"))
    );
}

#[test]
fn a_list_may_be_toml_or_a_bare_string() {
    for (text, list) in
        [("data:/a,b", json!(["data:/a,b"])), (r#"["source", 'id']"#, json!(["source", "id"]))]
    {
        assert_eq!(effective(&["--set", &format!("rule.id={text}")], &[])["rule"]["id"], list);
        assert_eq!(effective(&[], &[("DEDUP_GATE_RULE__ID", text)])["rule"]["id"], list);
    }
    assert_eq!(effective(&["-c", &file("rule.id = 'key'")], &[])["rule"]["id"], json!(["key"]));
}

#[test]
fn text_that_looks_like_a_number_stays_text() {
    for text in ["007", "1e3", "0x1F", "1_000", "true", "2026-01-01"] {
        assert_eq!(effective(&["--set", &format!("component={text}")], &[])["component"], text);
        assert_eq!(effective(&[], &[("DEDUP_GATE_COMPONENT", text)])["component"], text);
    }
}

#[test]
fn an_unknown_key_suggests_the_right_one() {
    let path = file("component = 'a'\n\n[state]\nretension = '7d'");
    show(&["-c", &path], &[]).assert(2, &["`state.retension`", "line 4", "Did you mean `state.retention`"]);
    show(&[], &[("DEDUP_GATE_STATE_RETENTION", "7d")]).assert(2, &["DEDUP_GATE_STATE__RETENTION"]);
    for (wrong, right) in [
        ("brokers", "kafka.brokers"),
        ("input", "input.topic"),
        ("stat.dir", "state.dir"),
        ("rule.hash-from", "rule.hash_from"),
        ("kafka.sasl.username", "kafka.properties.sasl.username"),
    ] {
        show(&["--set", &format!("{wrong}=x")], &[]).assert(2, &[&format!("Did you mean `{right}`")]);
    }
    show(&["--set", "zzz=1"], &[]).assert(2, &["config show"]);
}

#[test]
fn variables_that_kubernetes_adds_for_a_service_are_left_alone() {
    let variables = [
        ("DEDUP_GATE_SERVICE_HOST", "10.0.0.7"),
        ("DEDUP_GATE_SERVICE_PORT_HTTP", "9464"),
        ("DEDUP_GATE_PORT", "tcp://10.0.0.7:9464"),
        ("DEDUP_GATE_ORDERS_SERVICE_HOST", "10.0.0.8"),
        ("DEDUP_GATE_ORDERS_PORT_9464_TCP_ADDR", "10.0.0.8"),
    ];
    assert_eq!(effective(&[], &variables), effective(&[], &[]));
}

#[test]
fn a_wrong_value_names_its_key_and_the_way_on() {
    for (setting, advice) in [
        ("component=or.ders", "letters"),
        ("threads=0", "from 1"),
        ("kafka.brokers=a:9092;b:9092", "HOST:PORT"),
        ("kafka.brokers=a:99999", "HOST:PORT"),
        ("input.topic=a,,b", "a topic's name"),
        ("input.topic=a,b,a", "must all differ"),
        ("output.topic=a,b", "a topic's name"),
        ("input.start=first", "`earliest` or `latest`"),
        ("output.topic=raw", "must all differ"),
        ("output.topic=dedup-gate.orders.changelog", "uses that topic itself"),
        ("output.incident_topic=incidents", "`namespace`"),
        ("rule.id=data:no-slash", "data:no-slash"),
        ("rule.time=['time']", "not a list"),
        ("rule.max_future=soon", "soon"),
        ("state.memory=15MiB", "16MiB"),
        ("state.retention=30", "30d"),
        ("state.retention=0s", "from 1ms"),
        ("state.retention=999999999y", "36500d"),
        ("state.standby=yes", "true or false"),
        ("http.listen=9464", "127.0.0.1:9464"),
        ("http.token=two words", "without spaces"),
    ] {
        let key = setting.split('=').next().unwrap();
        show(&["--set", "component=orders", "--set", "input.topic=raw", "--set", setting], &[])
            .assert(2, &[key, advice]);
    }
}

#[test]
fn brokers_take_the_forms_that_librdkafka_reads() {
    for brokers in ["kafka", "a:9092, b:9092", "[::1]:9092", "SASL_SSL://a.example.com:9093"] {
        assert_eq!(effective(&["-b", brokers], &[])["kafka"]["brokers"], json!([brokers]));
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let clean = "component = \"orders\"\n[rule]\nid = [\n  \"source\",\n  \"id\",\n]\n";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    assert_eq!(effective(&["-c", &file(windows)], &[]), effective(&["-c", &file(clean)], &[]));
    show(&["-c", &file(b"\xff\xfec\0")], &[]).assert(2, &["save it as UTF-8"]);
    show(&["-c", "missing.toml"], &[]).assert(2, &["Cannot read missing.toml"]);
}

#[test]
fn what_is_shown_loads_as_the_same_settings() {
    let flags = [
        "--set",
        "state={retention='36h', memory='1.5GB'}",
        "--state-dir",
        "a \"b\"\\\u{202e}\x7f",
        "-X",
        "linger.ms=7",
    ];
    let shown = show(&flags, &[]).assert(0, &[]).stdout;
    assert!(shown.contains("retention = \"36h\"  # --set"), "{shown}");
    assert_eq!(effective(&["-c", &file(shown)], &[]), effective(&flags, &[]));
}

#[test]
fn choices_ignore_case_and_an_empty_value_unsets() {
    let variables = [("DEDUP_GATE_LOG__LEVEL", "DEBUG"), ("DEDUP_GATE_NAMESPACE", "sales")];
    let settings = effective(&["--set", "namespace="], &variables);
    assert_eq!((&settings["log"]["level"], &settings["namespace"]), (&json!("debug"), &json!(null)));
}

#[test]
fn every_mistake_is_named_at_once_unless_it_is_overridden() {
    let path = file("threads = 'many'\nstate.memory = 'much'\nhttp.token_file = 'missing'");
    show(&["-c", &path], &[]).assert(2, &["line 1): expected", "line 2): expected", "line 3): Cannot read"]);
    show(&["-c", &path, "--set", "threads=2", "--set", "state.memory=1GiB", "--set", "http.token=a"], &[])
        .assert(0, &[]);
}

#[test]
fn only_a_secret_can_come_from_a_file() {
    for key in ["component_file", "state.retention_file", "kafka.oauth_token_command_file"] {
        show(&["--set", &format!("{key}={}", file("text"))], &[]).assert(2, &["Unknown setting", key]);
    }
}
