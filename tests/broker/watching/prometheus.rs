use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Cluster, Event, Keying, Pipeline, Process, eventually, free_port, http_get, scratch_dir, wait_for,
};

const CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config");

struct Prometheus {
    _process: Process,
    api: String,
}

impl Prometheus {
    fn scraping(target: &str) -> Self {
        let dir = scratch_dir("prometheus");
        let settings = json!({
            "global": { "scrape_interval": "500ms", "evaluation_interval": "500ms" },
            "rule_files": [format!("{CONFIG}/alerts.yml")],
            "scrape_configs": [{ "job_name": "gate", "static_configs": [{ "targets": [target] }] }],
        });
        std::fs::write(dir.join("prometheus.yml"), settings.to_string()).unwrap();
        let address = format!("127.0.0.1:{}", free_port());
        let flags =
            ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address", &address];
        let process = Process::spawn(Command::new("prometheus").args(flags).current_dir(dir));
        Self { _process: process, api: format!("http://{address}/api/v1") }
    }

    fn get(&self, path: &str) -> Option<Value> {
        let reply = http_get(&format!("{}/{path}", self.api)).filter(|reply| reply.status != 503)?;
        assert_eq!(reply.status, 200, "{}", reply.body);
        Some(serde_json::from_str::<Value>(&reply.body).unwrap()["data"].take())
    }

    fn finds(&self, query: &str) -> bool {
        let escaped = percent_encoding::utf8_percent_encode(query, percent_encoding::NON_ALPHANUMERIC);
        let found = self.get(&format!("query?query={escaped}"));
        found.is_some_and(|found| items(&found["result"]).any(|series| series["value"][1] != "NaN"))
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Each `dedup_gate_name{labels}` in a query. An alert itself finds nothing while all is well.
fn selectors(query: &str) -> impl Iterator<Item = &str> {
    let words = query.split([' ', '(', ')', '[']);
    words.filter(|word| word.starts_with("dedup_gate_"))
}

#[test]
fn every_dashboard_and_alert_query_finds_its_series() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    let gate = pipeline.instance().start();
    let prometheus = Prometheus::scraping(&gate.address);
    eventually("the first scrape", || prometheus.finds("up == 1"));

    let conflicting = [Event::new(1, 10, 1), Event::new(1, 10, 2)];
    pipeline.send(conflicting.into_iter().chain([Event::broken(2)]), Keying::Subject);
    for alert in ["DedupGateDeadLetters", "DedupGateSameTimeConflicts"] {
        eventually(alert, || {
            prometheus.finds(&format!("ALERTS{{alertname='{alert}', alertstate='firing'}}"))
        });
    }

    let dashboard = std::fs::read_to_string(format!("{CONFIG}/dashboard.json")).unwrap();
    let dashboard = dashboard.replace("$component", &pipeline.component).replace("$__rate_interval", "5m");
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let rules = wait_for("the rules", || prometheus.get("rules"));
    let of_panels = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let of_panels: Vec<_> = of_panels.map(|target| target["expr"].as_str().unwrap()).collect();
    let of_alerts =
        items(&rules["groups"][0]["rules"]).flat_map(|rule| selectors(rule["query"].as_str().unwrap()));
    let of_alerts: Vec<_> = of_alerts.collect();
    assert!(of_panels.len() >= 16 && of_alerts.len() >= 9);
    for query in of_panels.into_iter().chain(of_alerts) {
        eventually(query, || prometheus.finds(query));
    }
}
