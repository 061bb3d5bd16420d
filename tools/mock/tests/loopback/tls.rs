use std::{fs, sync::Arc};

use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::client::{COMPLETIONS, Client, completion, on_both_drivers};

#[test]
fn only_a_client_with_a_trusted_certificate_is_served() {
    // One self-signed certificate plays the server, the client and the authority of both.
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| folder.path().join(name).display().to_string());
    fs::write(&cert, identity.cert.pem()).unwrap();
    fs::write(&key, identity.signing_key.serialize_pem()).unwrap();

    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone()).unwrap();
    let config = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let private_key = identity.signing_key.serialize_der().try_into().unwrap();
    let known = config.clone().with_client_auth_cert(vec![identity.cert.der().clone()], private_key).unwrap();
    let anonymous = config.with_no_client_auth();

    on_both_drivers(&format!("--itl 100us --tls-cert {cert} --tls-key {key} --tls-client-ca {cert}"), |mock| {
        let connect = |config: &ClientConfig| {
            let tls = ClientConnection::new(Arc::new(config.clone()), "localhost".try_into().unwrap()).unwrap();
            Client::over(StreamOwned::new(tls, mock.socket()))
        };
        let (mut client, mut request) = (connect(&known), completion(3));
        for words in [1, 200_000] {
            request["prompt"] = "word ".repeat(words).into();
            assert_eq!(client.send(COMPLETIONS, &request).reply().unwrap().events().len(), 4);
        }
        assert!(connect(&anonymous).send(COMPLETIONS, &completion(1)).reply().is_err());
    });
}
