use serde_json::json;

use super::browser::Browser;
use super::event;
use crate::support::{Cluster, Pipeline, eventually};

const MARKUP: &str = r#"<img src=x onerror="document.title='ran'"></dd>/å?#%"#;

#[test]
fn the_page_shows_the_gate_and_keeps_markup_as_text() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    let order = event(json!({ "subject": MARKUP }));
    pipeline.send_records([order.clone(), order.clone(), order, event(json!({ "time": "<img src=x>" }))]);
    let mut gate = pipeline.instance().set("http.token=open-sesame").start();
    pipeline.settle();

    let mut browser = Browser::open(&format!("http://{}/", gate.address));
    browser.sees("header", &pipeline.component);
    browser.sees("#readiness", "Ready");
    browser.sees("#proceed-detail", "1 NoPreviousData");
    browser.sees("#ignore-detail", "2 SameData");
    browser.sees("#shards li:nth-child(2)", "active · lag 0");
    eventually("a bar for each action", || {
        browser.evaluate("new Set([...document.querySelectorAll('rect')].map(bar => bar.classList[0])).size")
            == 3
    });

    browser.sees("#dead-letters", "needs the token");
    browser.type_into("#id", MARKUP);
    browser.click("button");
    browser.sees("#answer", "http.token");

    browser.type_into("#token", "open-sesame");
    browser.click("button");
    browser.sees("#answer", "2024-05-01T10:00:00Z");
    browser.sees("#answer", MARKUP);
    browser.sees("#dead-letters", "<img src=x>");
    assert_eq!(browser.evaluate("document.images.length"), 0);

    browser.type_into("#id", "never-sent");
    browser.click("button");
    browser.sees("#answer", "No record");

    gate.stop_cleanly();
    browser.sees("#readiness", "does not answer");
}
