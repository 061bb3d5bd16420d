//! HTTPS: what is trusted, what is refused, and client certificates.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use crate::harness::{DRIVERS, Invocation, Mock, Scripted, errors, run, small_run};

/// A folder of `NAME.pem` and `NAME.key`: the self-signed `ca`, and `server`, `stranger` and `client` signed by it.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn issue() -> Certificates {
        let folder = TempDir::new().unwrap();
        let save = |name: &str, certificate: String, key: &KeyPair| {
            std::fs::write(folder.path().join(format!("{name}.pem")), certificate).unwrap();
            std::fs::write(folder.path().join(format!("{name}.key")), key.serialize_pem()).unwrap();
        };
        let described = |name: &str, hosts: &[&str]| {
            let mut params = CertificateParams::new(Vec::from_iter(hosts.iter().map(ToString::to_string))).unwrap();
            params.distinguished_name.push(DnType::CommonName, name);
            params
        };
        let mut params = described("ca", &["127.0.0.1"]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        save("ca", authority.pem(), authority.key());
        for (name, hosts) in [("server", &["127.0.0.1", "localhost"][..]), ("stranger", &["a.test"]), ("client", &[])] {
            let key = KeyPair::generate().unwrap();
            save(name, described(name, hosts).signed_by(&key, &authority).unwrap().pem(), &key);
        }
        Certificates(folder)
    }

    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }

    pub fn mock(&self, name: &str, flags: &str) -> Mock {
        let stem = self.path(name);
        Mock::start(&format!("--tls-cert {stem}.pem --tls-key {stem}.key {flags}"))
    }

    pub fn trusted(&self) -> String {
        format!("--ca-file {}", self.path("ca.pem"))
    }
}

fn four(mock: &Mock, flags: &str) -> Invocation {
    small_run(&mock.url, &format!("--concurrency 2 --requests 4 {flags}"))
}

#[test]
fn an_untrusted_certificate_is_refused_by_the_probe_and_by_the_load() {
    let (ours, others) = (Certificates::issue(), Certificates::issue());
    let mock = ours.mock("server", "");
    // Stands for the system's roots, which a bare machine may lack.
    four(&mock, "").env("SSL_CERT_FILE", &others.path("ca.pem")).exits(3).says("certificate").says("--ca-file");
    let trusted = others.mock("server", "");
    for driver in DRIVERS {
        let (good, bad) = (trusted.address().to_owned(), mock.address().to_owned());
        let server = Scripted::turning(move |peer| peer.relay(&good), move |peer| peer.relay(&bad));
        let flags =
            format!("--no-probe --model mock --concurrency 2 --requests 2 --driver {driver} {}", others.trusted());
        assert_eq!(errors(&small_run(&server.url.replace("http", "https"), &flags).exits(3).stage()), [("tls", 2)]);
    }
    assert_eq!(mock.requests().len(), 0);
}

#[test]
fn a_certificate_is_trusted_through_the_ca_file_or_the_system() {
    let certificates = Certificates::issue();
    let mock = certificates.mock("server", "--ttft 10ms --max-requests 2");
    for driver in DRIVERS {
        let flags = format!("--rate 200 --requests 30 --driver {driver} {}", certificates.trusted());
        let all = small_run(&mock.url, &flags).exits(0).served(30).all;
        assert_eq!(all.tokens.output, 120);
        assert!(all.ms.ttft.unwrap().min >= 10.0);
    }
    four(&mock, "").env("SSL_CERT_FILE", &certificates.path("ca.pem")).exits(0).served(4);
}

#[test]
fn a_self_signed_ca_certificate_serves_if_it_is_the_one_trusted_and_has_the_name() {
    let (ours, others) = (Certificates::issue(), Certificates::issue());
    let mock = ours.mock("ca", "");
    four(&mock, &ours.trusted()).exits(0).served(4);
    four(&mock, &others.trusted()).exits(3).says("certificate");
    let by_name = format!("https://localhost:{}", mock.port());
    small_run(&by_name, &format!("--concurrency 1 --requests 1 {}", ours.trusted())).exits(3).says("localhost");
}

#[test]
fn a_certificate_for_another_name_passes_only_with_insecure() {
    let certificates = Certificates::issue();
    let mock = certificates.mock("stranger", "");
    four(&mock, &certificates.trusted()).exits(3).says("a.test");
    four(&mock, "--insecure").exits(0).served(4);
}

#[test]
fn a_client_certificate_is_presented_when_given() {
    let certificates = Certificates::issue();
    let mock = certificates.mock("server", &format!("--tls-client-ca {}", certificates.path("ca.pem")));
    let (trusted, client) = (certificates.trusted(), certificates.path("client"));
    for driver in DRIVERS {
        let flags = format!("{trusted} --client-cert {client}.pem --client-key {client}.key --driver {driver}");
        four(&mock, &flags).exits(0).served(4);
    }
    four(&mock, &trusted).exits(3).says("--client-cert");
    let wrong_key = certificates.path("server.key");
    four(&mock, &format!("{trusted} --client-cert {client}.pem --client-key {wrong_key}"))
        .exits(2)
        .says("--client-key");
    four(&mock, "--ca-file junk").file("junk", "not PEM").exits(2).says("--ca-file");
}

#[test]
fn a_large_request_and_a_long_reply_cross_tls_whole() {
    let certificates = Certificates::issue();
    let mock = certificates.mock("server", "--itl 0");
    for driver in DRIVERS {
        let load = "--no-probe --model mock --scenario D(1000000,3000) --concurrency 1 --requests 1";
        let tokens = run(&mock.url, &format!("{load} --insecure --driver {driver}")).exits(0).served(1).all.tokens;
        assert_eq!((tokens.input, tokens.output), (1_000_000, 3000));
    }
}

#[test]
fn a_handshake_that_never_ends_fails_by_the_connect_timeout() {
    let silent = Scripted::start(|peer| peer.drain());
    let flags = "--insecure --concurrency 1 --requests 1 --connect-timeout 100ms";
    small_run(&silent.url.replace("http", "https"), flags).exits(3).says("connect_timeout");
}
