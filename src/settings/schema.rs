//! The `schema.*` settings: where the schema registry is, and how to log in.

use std::fmt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Error, SecretSetting};
use crate::registry::{Registry, RegistryConfig, RegistryLogin, RenewableSecret};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SchemaSettings {
    pub registry: Option<RegistryUrl>,
    pub username: Option<String>,
    pub password: Option<SecretSetting>,
    /// A bearer token.
    pub token: Option<SecretSetting>,
    /// Trusted besides the system's authorities.
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

impl SchemaSettings {
    /// `None` when no registry is set. It connects to nothing yet.
    pub fn registry(&self) -> Result<Option<Registry>, Error> {
        let Some(RegistryUrl { url, login }) = &self.registry else { return Ok(None) };
        let renewable = |secret: &SecretSetting| RenewableSecret {
            text: secret.text().clone(),
            file: secret.file().cloned(),
        };
        let login = match (&self.token, self.username.as_ref().zip(self.password.as_ref()), login) {
            (Some(token), ..) => RegistryLogin::Bearer(renewable(token)),
            (None, Some((username, password)), _) => {
                RegistryLogin::Basic(username.clone(), renewable(password))
            }
            (None, None, Some((username, password))) => {
                RegistryLogin::Basic(username.clone(), RenewableSecret { text: password.clone(), file: None })
            }
            (None, None, None) => RegistryLogin::None,
        };
        let identity_files = self.cert_file.clone().zip(self.key_file.clone());
        let config =
            RegistryConfig { url: url.clone(), login, ca_file: self.ca_file.clone(), identity_files };
        Registry::new(config).map(Some).map_err(Error)
    }

    /// A key, whether its limit holds, and that limit.
    pub(super) fn limits(&self) -> [(&'static str, bool, &'static str); 6] {
        let has_login_in_url = self.registry.as_ref().is_some_and(|registry| registry.login.is_some());
        let logins = [has_login_in_url, self.username.is_some(), self.token.is_some()];
        let has_tls_files = self.ca_file.is_some() || self.cert_file.is_some();
        let token = self.token.as_ref().map(|token| token.text().expose_secret());
        [
            (
                "schema.registry",
                self.registry.is_some() || !(logins.contains(&true) || has_tls_files),
                "it is required with the other `schema` settings",
            ),
            (
                "schema.registry",
                logins.iter().filter(|&&is_given| is_given).count() <= 1,
                "give one login: in the URL, or `schema.username`, or `schema.token`",
            ),
            (
                "schema.registry",
                !has_tls_files
                    || self.registry.as_ref().is_none_or(|registry| registry.url.scheme() == "https"),
                "use an https URL, or the certificate files would have no effect",
            ),
            (
                "schema.password",
                self.password.is_some() == self.username.is_some(),
                "set both it and `schema.username`",
            ),
            (
                "schema.key_file",
                self.key_file.is_some() == self.cert_file.is_some(),
                "set both it and `schema.cert_file`",
            ),
            (
                "schema.token",
                token.is_none_or(|token| token.bytes().all(|byte| byte.is_ascii_graphic())),
                "it travels in a header, so use ASCII without spaces",
            ),
        ]
    }
}

/// Kafka's clients take `https://USER:PASSWORD@HOST`. That login is kept apart here, and never shown.
#[derive(Clone)]
pub struct RegistryUrl {
    url: Url,
    login: Option<(String, SecretString)>,
}

impl RegistryUrl {
    fn parse(text: &str) -> Option<Self> {
        let mut url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        // A password with an unescaped `/`, `?` or `#` would end up in these, and so in messages.
        if url.query().is_some() || url.fragment().is_some() || url.path().contains(['@', ',']) {
            return None;
        }
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = (!url.username().is_empty() || url.password().is_some())
            .then(|| (decode(url.username()), decode(url.password().unwrap_or_default()).into()));
        url.set_password(None).and(url.set_username("")).ok()?;
        Some(Self { url, login })
    }
}

impl<'de> Deserialize<'de> for RegistryUrl {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(from)?).ok_or_else(|| {
            D::Error::custom("expected one URL such as http://registry:8081. Percent-encode a password in it")
        })
    }
}

impl Serialize for RegistryUrl {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{self:?}"))
    }
}

impl fmt::Debug for RegistryUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let separator = if self.login.is_some() { "://<hidden>@" } else { "://" };
        formatter.write_str(&self.url.as_str().trim_end_matches('/').replacen("://", separator, 1))
    }
}
