//! Asking a gate over HTTP.

use std::sync::LazyLock;
use std::time::Duration;

use reqwest::blocking::Client;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

pub fn http_client() -> &'static Client {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| {
        let builder = Client::builder().no_proxy().pool_max_idle_per_host(0).timeout(Duration::from_secs(10));
        builder.build().expect("an HTTP client")
    });
    &CLIENT
}

/// `None` when nothing answers.
pub fn http_get(url: &str) -> Option<Reply> {
    let response = http_client().get(url).send().ok()?;
    Some(Reply { status: response.status().as_u16(), body: response.text().ok()? })
}

/// One scrape, in Prometheus's text format.
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series of `dedup_gate_<name>` that have all of `labels`.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let prefix = format!("dedup_gate_{name}{{");
        let series = self.0.lines().filter_map(|line| line.strip_prefix(&prefix)?.rsplit_once("} "));
        series
            .filter(|(found, _)| {
                labels.iter().all(|(name, value)| found.contains(&format!("{name}=\"{value}\"")))
            })
            .fold(0.0, |sum, (_, value)| sum + value.parse::<f64>().expect("a number"))
    }

    pub fn count(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        self.sum(name, labels) as u64
    }

    pub fn events(&self, reason: &str) -> u64 {
        self.count("events_total", &[("reason", reason)])
    }

    pub fn shards(&self, state: &str) -> u64 {
        self.count("shards", &[("state", state)])
    }
}
