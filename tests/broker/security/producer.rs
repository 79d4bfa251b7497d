//! The gate's producer has its own connections. In a gate, librdkafka's would be refused first.

use dedup_gate::engine::{Batch, Fault, Layout};
use dedup_gate::kafka::{Cluster, ConnectionConfig, Names, Writer};

use super::secured::{KEY_PASSWORD, PASSWORD, Secured, USER};

type Properties<'a> = &'a [(&'a str, &'a str)];

fn start_writer(brokers: &str, shared: Properties, own: Properties) -> Result<(), Fault> {
    let properties = shared.iter().chain(own).map(|&(name, value)| (name.into(), value.into())).collect();
    let cluster = Cluster::connect(ConnectionConfig::new(brokers, properties), Names::new("orders"))?;
    Writer::send(&cluster, &Layout::default(), &Batch::default())
}

#[track_caller]
fn assert_refused(outcome: Result<(), Fault>, cause: &str) {
    let text = outcome.unwrap_err().to_string();
    assert!(text.contains(cause) && !text.contains("hunter2"), "{text}");
}

#[test]
fn it_trusts_only_the_named_authority_and_the_brokers_own_name() {
    let secured = Secured::shared();
    let (authority, other) = (secured.file("ca.pem"), secured.file("gate.pem"));
    let tls = [("security.protocol", "ssl"), ("ssl.ca.location", authority.as_str())];
    let other_name = secured.tls.replace("127.0.0.1", "localhost");
    assert_refused(start_writer(&secured.tls, &tls[..1], &[]), "certificate verify failed");
    assert_refused(
        start_writer(&secured.tls, &tls, &[("ssl.ca.location", &other)]),
        "certificate verify failed",
    );
    assert_refused(start_writer(&other_name, &tls, &[]), "hostname mismatch");
    assert_refused(start_writer(&secured.tls, &tls, &[("ssl.cipher.suites", "unheard-of")]), "cipher");
    start_writer(&other_name, &tls, &[("ssl.endpoint.identification.algorithm", "none")]).unwrap();
    start_writer(&secured.tls, &tls[..1], &[("enable.ssl.certificate.verification", "false")]).unwrap();
}

#[test]
fn it_takes_its_certificate_as_text_or_from_a_keystore() {
    let secured = Secured::shared();
    let [authority, certificate, key] =
        ["ca.pem", "gate.pem", "gate.key"].map(|name| std::fs::read_to_string(secured.file(name)).unwrap());
    let (tls, keystore) =
        ([("security.protocol", "SSL"), ("ssl.ca.pem", &authority)], secured.file("gate.p12"));
    for own in [
        &[("ssl.certificate.pem", &*certificate), ("ssl.key.pem", &key), ("ssl.key.password", KEY_PASSWORD)]
            [..],
        &[("ssl.keystore.location", &keystore), ("ssl.keystore.password", KEY_PASSWORD)],
    ] {
        start_writer(&secured.mutual_tls, &tls, own).unwrap();
    }
}

#[test]
fn a_wrong_password_is_named_and_not_shown() {
    let secured = Secured::shared();
    let authority = secured.file("ca.pem");
    for mechanism in ["PLAIN", "SCRAM-SHA-512"] {
        let sasl = [
            ("security.protocol", "SASL_SSL"),
            ("ssl.ca.location", &authority),
            ("sasl.mechanism", mechanism),
            ("sasl.username", USER),
        ];
        start_writer(&secured.sasl, &sasl, &[("sasl.password", PASSWORD)]).unwrap();
        assert_refused(
            start_writer(&secured.sasl, &sasl, &[("sasl.password", "hunter2")]),
            "Authentication failed",
        );
    }
}
