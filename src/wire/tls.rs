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

use super::Error;
use crate::kafka::ConnectionConfig;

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
    pub fn new(connection: &ConnectionConfig) -> Result<Option<Self>, Error> {
        let is_wanted = connection.is_one_of("security.protocol", &["SSL", "SASL_SSL"]);
        is_wanted.then(|| Self::load(connection).map_err(Error::local)).transpose()
    }

    fn load(connection: &ConnectionConfig) -> anyhow::Result<Self> {
        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        trust(&mut builder, connection).context("the authorities for TLS")?;
        identify(&mut builder, connection).context("the client certificate")?;
        if let Some(suites) = connection.property("ssl.cipher.suites") {
            builder.set_cipher_list(suites)?;
        }
        if connection.is_one_of("enable.ssl.certificate.verification", &["false", "f", "0"]) {
            builder.set_verify(SslVerifyMode::NONE);
        }
        let checks_host = !connection.is_one_of("ssl.endpoint.identification.algorithm", &["none"]);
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
pub fn judge_handshake(connection: &ConnectionConfig, error: Error) -> Error {
    // OpenSSL's alerts reach this far as text only.
    const REFUSALS: [&str; 4] =
        ["alert bad certificate", "alert certificate", "alert unknown ca", "alert unsupported certificate"];
    let (text, sources) =
        (error.to_string(), ["ssl.certificate.location", "ssl.certificate.pem", "ssl.keystore.location"]);
    if REFUSALS.iter().any(|alert| text.contains(alert)) && !connection.may_renew(&sources) {
        return Error::incurable(format!(
            "{text}. Set ssl.certificate.location and ssl.key.location to a certificate that the broker trusts"
        ));
    }
    error
}

/// Authorities that the user names take the place of the system's.
fn trust(builder: &mut SslConnectorBuilder, connection: &ConnectionConfig) -> anyhow::Result<()> {
    let location = connection.property("ssl.ca.location").filter(|location| *location != "probe");
    let pem = connection.property("ssl.ca.pem");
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

fn identify(builder: &mut SslConnectorBuilder, connection: &ConnectionConfig) -> anyhow::Result<()> {
    let password = |name| connection.property(name).unwrap_or_default();
    let (chain, key) = if let Some(path) = connection.property("ssl.keystore.location") {
        let store = Pkcs12::from_der(&fs::read(path)?)?.parse2(password("ssl.keystore.password"))?;
        (store.cert.into_iter().chain(store.ca.into_iter().flatten()).collect(), store.pkey)
    } else {
        let key = connection.pem("ssl.key")?;
        let decrypt =
            |key| PKey::private_key_from_pem_passphrase(key, password("ssl.key.password").as_bytes());
        (
            X509::stack_from_pem(&connection.pem("ssl.certificate")?.unwrap_or_default())?,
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
        // A file that is being written.
        (None, _) if connection.property("ssl.certificate.location").is_some() => {
            bail!("its file holds none")
        }
        _ => {}
    }
    Ok(chain.try_for_each(|issuer| builder.add_extra_chain_cert(issuer))?)
}
