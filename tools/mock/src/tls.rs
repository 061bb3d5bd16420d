//! TLS as a filter on bytes. The link owns the socket.

use std::{
    io::{self, ErrorKind, Read, Write},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, ensure};
use rustls::{
    RootCertStore, ServerConfig, ServerConnection,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};

use crate::Options;

/// `None` when the server is to speak plain HTTP.
pub(crate) fn configure(options: &Options) -> anyhow::Result<Option<Arc<ServerConfig>>> {
    let (Some(chain), Some(key)) = (&options.tls_cert, &options.tls_key) else { return Ok(None) };
    let chain = certificates(chain).with_context(|| format!("cannot use --tls-cert {}", chain.display()))?;
    let key = PrivateKeyDer::from_pem_file(key).with_context(|| format!("cannot use --tls-key {}", key.display()))?;

    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = match &options.tls_client_ca {
        Some(path) => {
            let roots = roots(path).with_context(|| format!("cannot use --tls-client-ca {}", path.display()))?;
            WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider)).build()?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)
        .context("cannot use --tls-key with --tls-cert")?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Some(config.into()))
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_file_iter(path)?.collect::<Result<Vec<_>, _>>()?;
    ensure!(!certificates.is_empty(), "it holds no PEM certificate");
    Ok(certificates)
}

fn roots(path: &Path) -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    certificates(path)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
    Ok(roots)
}

pub(crate) struct Tls(Box<ServerConnection>);

impl Tls {
    pub fn new(config: Arc<ServerConfig>) -> io::Result<Self> {
        let mut connection = ServerConnection::new(config).map_err(io::Error::other)?;
        // The link waits for the socket, so rustls need not push back as well.
        connection.set_buffer_limit(None);
        Ok(Self(Box::new(connection)))
    }

    /// Appends to `text` whatever `records` complete.
    pub fn decrypt(&mut self, mut records: &[u8], text: &mut Vec<u8>) -> io::Result<()> {
        while !records.is_empty() && self.0.read_tls(&mut records)? > 0 {
            self.0.process_new_packets().map_err(io::Error::other)?;
            match self.0.reader().read_to_end(text) {
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Replaces the text in `buffer` with its records, after any handshake message or alert that is owed.
    pub fn encrypt(&mut self, buffer: &mut Vec<u8>) -> io::Result<()> {
        self.0.writer().write_all(buffer)?;
        buffer.clear();
        while self.0.wants_write() {
            self.0.write_tls(buffer)?;
        }
        Ok(())
    }

    pub fn say_goodbye(&mut self) {
        self.0.send_close_notify();
    }
}
