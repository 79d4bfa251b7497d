//! TLS, set up by the same properties as librdkafka's.

use std::net::TcpStream;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, bail};
use openssl::pkcs12::Pkcs12;
use openssl::pkey::PKey;
use openssl::ssl::{SslConnector, SslConnectorBuilder, SslMethod, SslStream, SslVerifyMode};
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;

use super::{ConnectionConfig, Error};

pub const PROPERTIES: [&str; 12] = [
    "enable.ssl.certificate.verification",
    "ssl.ca.location",
    "ssl.ca.pem",
    "ssl.certificate.location",
    "ssl.certificate.pem",
    "ssl.cipher.suites",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.location",
    "ssl.key.password",
    "ssl.key.pem",
    "ssl.keystore.location",
    "ssl.keystore.password",
];

pub struct Tls {
    connector: SslConnector,
    checks_host: bool,
}

impl Tls {
    /// `None` unless `security.protocol` asks for it.
    pub fn new(config: &ConnectionConfig) -> Result<Option<Self>, Error> {
        let is_wanted = config.is_one_of("security.protocol", &["SSL", "SASL_SSL"]);
        is_wanted.then(|| Self::load(config).map_err(Error::local)).transpose()
    }

    fn load(config: &ConnectionConfig) -> anyhow::Result<Self> {
        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        load_ca_certificates(&mut builder, config).context("the CA certificates")?;
        load_client_certificate(&mut builder, config).context("the client certificate")?;
        if let Some(suites) = config.property("ssl.cipher.suites") {
            builder.set_cipher_list(suites)?;
        }
        if config.is_one_of("enable.ssl.certificate.verification", &["false", "f", "0"]) {
            builder.set_verify(SslVerifyMode::NONE);
        }
        let checks_host = !config.is_one_of("ssl.endpoint.identification.algorithm", &["none"]);
        Ok(Self { connector: builder.build(), checks_host })
    }

    pub fn connect(&self, host: &str, socket: TcpStream) -> io::Result<SslStream<TcpStream>> {
        let session = self.connector.configure()?.verify_hostname(self.checks_host);
        // A certificate never has the dot that ends a fully qualified name.
        session
            .connect(host.trim_end_matches('.'), socket)
            .map_err(|error| io::Error::other(error.to_string()))
    }
}

/// A broker's refusal of the client certificate is final, unless a renewed file can bring another.
pub fn classify_handshake_error(config: &ConnectionConfig, error: Error) -> Error {
    // Only the text of OpenSSL's alert is left here.
    const REFUSALS: [&str; 4] =
        ["alert bad certificate", "alert certificate", "alert unknown ca", "alert unsupported certificate"];
    let (text, sources) =
        (error.to_string(), ["ssl.certificate.location", "ssl.certificate.pem", "ssl.keystore.location"]);
    if REFUSALS.iter().any(|alert| text.contains(alert)) && !config.may_renew(&sources) {
        return Error::fatal(format!(
            "{text}. Set ssl.certificate.location and ssl.key.location to a certificate that the broker trusts"
        ));
    }
    error
}

/// CA certificates that the user names replace the system's.
fn load_ca_certificates(builder: &mut SslConnectorBuilder, config: &ConnectionConfig) -> anyhow::Result<()> {
    let location = config.property("ssl.ca.location").filter(|location| *location != "probe");
    let pem = config.property("ssl.ca.pem");
    if location.is_some() || pem.is_some() {
        builder.set_cert_store(X509StoreBuilder::new()?.build());
    }
    match location.map(Path::new) {
        Some(folder) if folder.is_dir() => builder.load_verify_locations(None, Some(folder))?,
        Some(file) => builder.set_ca_file(file)?,
        None => {}
    }
    for authority in X509::stack_from_pem(pem.unwrap_or_default().as_bytes())? {
        builder.cert_store_mut().add_cert(authority)?;
    }
    Ok(())
}

fn load_client_certificate(
    builder: &mut SslConnectorBuilder,
    config: &ConnectionConfig,
) -> anyhow::Result<()> {
    let password = |name| config.property(name).unwrap_or_default();
    let (chain, key) = if let Some(path) = config.property("ssl.keystore.location") {
        let store = Pkcs12::from_der(&fs::read(path)?)?.parse2(password("ssl.keystore.password"))?;
        (store.cert.into_iter().chain(store.ca.into_iter().flatten()).collect(), store.pkey)
    } else {
        let key = config.pem("ssl.key")?;
        let decrypt =
            |key| PKey::private_key_from_pem_passphrase(key, password("ssl.key.password").as_bytes());
        (
            X509::stack_from_pem(&config.pem("ssl.certificate")?.unwrap_or_default())?,
            key.as_deref().map(decrypt).transpose()?,
        )
    };
    let mut chain = chain.into_iter();
    match (chain.next(), key) {
        (Some(own), Some(key)) => {
            builder.set_certificate(&own)?;
            builder.set_private_key(&key)?;
            builder.check_private_key()?;
        }
        // The file may be in the middle of being rewritten.
        (None, _) if config.property("ssl.certificate.location").is_some() => {
            bail!("its file holds no certificate")
        }
        _ => {}
    }
    Ok(chain.try_for_each(|issuer| builder.add_extra_chain_cert(issuer))?)
}
