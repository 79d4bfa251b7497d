//! One request to the registry: TLS, the login, and what each status means.

use std::error::Error;
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use openssl::pkey::PKey;
use reqwest::blocking::Client;
use reqwest::header::ACCEPT;
use reqwest::{Certificate, Identity, StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::wire::secret_file::{read_secret, read_text};

const TIMEOUT: Duration = Duration::from_secs(10);
/// This much of a reply is enough to tell whether a registry wrote it.
const MAX_ERROR_BYTES: usize = 64 << 10;
/// The registry's `error_code` for an unknown id or GUID.
const SCHEMA_NOT_FOUND: u64 = 40403;

pub struct RegistryConfig {
    /// It holds no login, so it may be printed.
    pub url: Url,
    pub login: RegistryLogin,
    pub ca_file: Option<PathBuf>,
    /// The client's certificate and its key.
    pub identity_files: Option<(PathBuf, PathBuf)>,
}

pub enum RegistryLogin {
    None,
    Basic(String, RenewableSecret),
    Bearer(RenewableSecret),
}

pub struct RenewableSecret {
    pub text: SecretString,
    /// It is read for each request, so that a renewed secret needs no restart.
    pub file: Option<PathBuf>,
}

impl RenewableSecret {
    fn current(&self) -> Result<SecretString, String> {
        self.file.as_deref().map_or_else(|| Ok(self.text.clone()), |file| read_secret(file).map(Into::into))
    }
}

pub enum RegistryReply {
    Found(Vec<u8>),
    TooLarge,
    NoSuchSchema,
    /// The server does not serve this path as a registry would. It holds what to tell the operator.
    NoSuchRoute(String),
}

pub struct RegistryClient {
    http: Client,
    url: Url,
    login: RegistryLogin,
}

impl RegistryClient {
    pub fn new(
        RegistryConfig { url, login, ca_file, identity_files }: RegistryConfig,
    ) -> Result<Self, String> {
        let mut builder = Client::builder().timeout(TIMEOUT).user_agent("dedup-gate");
        if let Some(file) = ca_file {
            builder = builder
                .tls_certs_merge(authorities(&file).map_err(|why| format!("`schema.ca_file`: {why}"))?);
        }
        if let Some((certificate, key)) = identity_files {
            let identity = identity(&certificate, &key);
            builder = builder.identity(
                identity.map_err(|why| format!("`schema.cert_file` and `schema.key_file`: {why}"))?,
            );
        }
        let http = builder.build().map_err(|error| format!("`schema.registry`: {}", root_cause(&error)))?;
        Ok(Self { http, url, login })
    }

    /// The error says why there is no definite answer.
    pub fn get(&self, path: &[&str], query: Option<&str>, max_bytes: usize) -> Result<RegistryReply, String> {
        let mut url = self.url.clone();
        url.path_segments_mut().map_err(|()| format!("{self} takes no path"))?.pop_if_empty().extend(path);
        url.set_query(query);
        let request =
            self.http.get(url).header(ACCEPT, "application/vnd.schemaregistry.v1+json, application/json");
        let request = match &self.login {
            RegistryLogin::None => request,
            RegistryLogin::Basic(user, password) => {
                request.basic_auth(user, Some(password.current()?.expose_secret()))
            }
            RegistryLogin::Bearer(token) => request.bearer_auth(token.current()?.expose_secret()),
        };
        let unreachable = |error: &dyn Error| format!("cannot reach {self}: {}", root_cause(error));
        let response = request.send().map_err(|error| unreachable(&error))?;
        let status = response.status();
        let read = |max_bytes: usize| {
            let mut body = Vec::new();
            response
                .take(max_bytes as u64 + 1)
                .read_to_end(&mut body)
                .map_err(|error| unreachable(&error))?;
            Ok::<_, String>(body)
        };
        let not_a_registry = || RegistryReply::NoSuchRoute(self.not_a_registry());
        match status {
            StatusCode::OK => Ok(match read(max_bytes.max(MAX_ERROR_BYTES))? {
                body if !starts_like_a_schema(&body) => not_a_registry(),
                body if body.len() > max_bytes => RegistryReply::TooLarge,
                body => RegistryReply::Found(body),
            }),
            StatusCode::NOT_FOUND => {
                let error: Value = serde_json::from_slice(&read(MAX_ERROR_BYTES)?).unwrap_or_default();
                Ok(match (error["error_code"].as_u64(), path) {
                    (Some(SCHEMA_NOT_FOUND), _) | (Some(40400..40500), ["subjects", ..]) => {
                        RegistryReply::NoSuchSchema
                    }
                    _ => not_a_registry(),
                })
            }
            StatusCode::BAD_REQUEST
            | StatusCode::METHOD_NOT_ALLOWED
            | StatusCode::NOT_ACCEPTABLE
            | StatusCode::GONE
            | StatusCode::UNSUPPORTED_MEDIA_TYPE
            | StatusCode::UNPROCESSABLE_ENTITY
            | StatusCode::NOT_IMPLEMENTED => {
                Ok(RegistryReply::NoSuchRoute(format!("{self} answers {status}")))
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(format!(
                "{self} refuses the login ({status}). Check schema.username and schema.password, or schema.token"
            )),
            _ => Err(format!("{self} answers {status}")),
        }
    }

    pub fn not_a_registry(&self) -> String {
        format!("{self} does not answer as a schema registry does. Check the URL in schema.registry")
    }
}

/// A reply that is over the limit is cut short, so it cannot be parsed.
fn starts_like_a_schema(body: &[u8]) -> bool {
    body.trim_ascii_start().starts_with(b"{") && memchr::memmem::find(body, br#""schema""#).is_some()
}

impl fmt::Display for RegistryClient {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "the schema registry at {}", self.url.as_str().trim_end_matches('/'))
    }
}

fn authorities(file: &Path) -> Result<Vec<Certificate>, String> {
    let certificates = Certificate::from_pem_bundle(read_text(file)?.as_bytes()).ok();
    certificates
        .filter(|all| !all.is_empty())
        .ok_or_else(|| format!("{} holds no PEM certificate", file.display()))
}

fn identity(certificate: &Path, key: &Path) -> Result<Identity, String> {
    // reqwest takes only PKCS #8. The empty passphrase keeps OpenSSL from asking for one on the terminal.
    let pkcs8 = PKey::private_key_from_pem_passphrase(read_text(key)?.as_bytes(), b"")
        .and_then(|key| key.private_key_to_pem_pkcs8())
        .map_err(|_| format!("{} holds no unencrypted PEM private key", key.display()))?;
    Identity::from_pkcs8_pem(read_text(certificate)?.as_bytes(), &pkcs8)
        .map_err(|_| format!("{} holds no PEM certificate", certificate.display()))
}

/// The outer errors only say that a request failed.
fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
