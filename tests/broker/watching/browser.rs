//! Headless Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{PATIENCE, eventually, scratch_dir};

const FLAGS: [&str; 9] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    tab: Option<Value>,
}

impl Browser {
    /// `CHROMIUM` names the program, where it is not `chromium`.
    pub fn open(url: &str) -> Self {
        let profile = scratch_dir("chromium");
        let is_root = profile.metadata().unwrap().uid() == 0;
        let mut process = Command::new("sh")
            .args(["-c", r#"exec timeout "$0" "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 >/dev/null 2>&1"#])
            .arg(PATIENCE.as_secs().to_string())
            .args(FLAGS)
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { process, replies, tab: None };
        let target = browser.call("Target.createTarget", json!({ "url": url }))["targetId"].take();
        let mut attached =
            browser.call("Target.attachToTarget", json!({ "targetId": target, "flatten": true }));
        browser.tab = Some(attached["sessionId"].take());
        browser
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let parameters = json!({ "expression": script, "returnByValue": true });
        self.call("Runtime.evaluate", parameters)["result"]["value"].take()
    }

    /// Waits until the element shows `text`.
    #[track_caller]
    pub fn sees(&mut self, selector: &str, text: &str) {
        eventually(&format!("{text:?} in {selector}"), || {
            let shown = self.evaluate(&format!("document.querySelector({selector:?})?.innerText"));
            shown.as_str().is_some_and(|shown| shown.contains(text))
        });
    }

    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.evaluate(&format!(
            "field = document.querySelector({selector:?}); field.focus(); field.select()"
        ));
        self.call("Input.insertText", json!({ "text": text }));
    }

    pub fn click(&mut self, selector: &str) {
        self.evaluate(&format!("document.querySelector({selector:?}).click()"));
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        let mut request = json!({ "id": 1, "method": method, "params": parameters });
        if let Some(tab) = &self.tab {
            request["sessionId"] = tab.clone();
        }
        write!(self.process.stdin.as_mut().unwrap(), "{request}\0").expect("Chromium is installed");
        loop {
            let mut message = Vec::new();
            self.replies.read_until(0, &mut message).unwrap();
            assert_eq!(message.pop(), Some(0), "Chromium is not installed, or has ended");
            let mut message: Value = serde_json::from_slice(&message).unwrap();
            if message["id"] == 1 {
                assert_ne!(message["error"]["code"], -32601, "Chromium has no method {method}");
                return message["result"].take();
            }
        }
    }
}

impl Drop for Browser {
    /// Waiting closes the pipe, which ends Chromium.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
