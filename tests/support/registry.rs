//! A stub of a schema registry, and records that Confluent's serializers wrote for it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use openssl::ssl::SslAcceptor;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::Record;

static FIXTURES: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../reading/schemas/fixtures.json")).expect("the fixtures are JSON")
});

impl Record {
    /// One of the records that `tests/reading/schemas/make_fixtures.py` names.
    pub fn fixture(name: &str) -> Self {
        let fixture = FIXTURES["records"].get(name).expect("a fixture of that name");
        let bytes = |text: &Value| text.as_str().map(|text| BASE64.decode(text).expect("base64"));
        let headers = fixture["headers"].as_array().into_iter().flatten();
        Self {
            key: bytes(&fixture["key"]),
            value: bytes(&fixture["value"]),
            headers: headers
                .map(|pair| (pair[0].as_str().expect("a name").into(), bytes(&pair[1])))
                .collect(),
            ..Self::default()
        }
    }

    /// As a line of `dry-run`'s input.
    pub fn line(&self) -> String {
        let base64 = |bytes: &Option<Vec<u8>>| bytes.as_ref().map(|bytes| BASE64.encode(bytes));
        format!(
            "{}\n",
            json!({"key_base64": base64(&self.key), "value_base64": base64(&self.value), "headers": []})
        )
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Outage {
    #[default]
    None,
    HangsUp,
    /// It keeps each connection open until the outage ends.
    Silent,
    /// Every request gets this status, and a page that is not JSON.
    Status(u16),
}

#[derive(Default)]
pub struct RegistryState {
    /// Answers by path and query. It starts with those of the fixtures.
    pub routes: HashMap<String, Value>,
    /// Statuses and bodies by path, which take the place of any other answer.
    pub replies: HashMap<String, (u16, String)>,
    /// The `Authorization` header that it requires.
    pub login: Option<String>,
    pub outage: Outage,
    pub requests: Vec<String>,
}

pub struct StubRegistry {
    pub url: String,
    state: Arc<Mutex<RegistryState>>,
}

impl StubRegistry {
    pub fn start() -> Self {
        Self::with_tls(None)
    }

    pub fn with_tls(tls: Option<SslAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().expect("an address"));
        let routes = serde_json::from_value(FIXTURES["routes"].clone()).expect("routes");
        let state = Arc::new(Mutex::new(RegistryState { routes, ..RegistryState::default() }));
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                match &tls {
                    Some(tls) => tls.accept(stream).into_iter().for_each(|stream| serve(stream, &shared)),
                    None => serve(stream, &shared),
                }
            }
        });
        Self { url, state }
    }

    /// For `--set`.
    pub fn setting(&self) -> String {
        format!("schema.registry={}", self.url)
    }

    pub fn state(&self) -> MutexGuard<'_, RegistryState> {
        self.state.lock()
    }
}

fn serve(mut stream: impl Read + Write, state: &Mutex<RegistryState>) {
    let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return };
    let login = head.iter().find_map(|line| line.strip_prefix("authorization: "));
    state.lock().requests.push(path.into());
    while matches!(state.lock().outage, Outage::Silent) {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let state = state.lock();
    let error = |status, code: u32| (status, json!({"error_code": code, "message": "Not here"}).to_string());
    let (status, body) = match (state.outage, state.routes.get(path)) {
        (Outage::HangsUp, _) => return,
        (Outage::Status(status), _) => (status, "<html>".into()),
        _ if state.login.is_some() && state.login.as_deref() != login => error(401, 401),
        _ if state.replies.contains_key(path) => state.replies[path].clone(),
        (_, Some(answer)) => (200, answer.to_string()),
        _ if path.starts_with("/schemas/ids/") => error(404, 40403),
        _ if path.starts_with("/subjects/") => error(404, 40402),
        // As a registry from before GUIDs answers for one.
        _ => error(404, 404),
    };
    let reply =
        format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len());
    let _ = stream.write_all(reply.as_bytes());
}
