//! What lies between TCP and HTTP: nothing, or TLS, perhaps through a proxy's tunnel. Bytes in, bytes out.

use std::io::{BufRead, Write};

use loadstone_protocol::http::{Part, ResponseParser};
use loadstone_protocol::{Failure, FailureKind};
use rustls::ClientConnection;
use rustls::pki_types::ServerName;

use crate::route::Route;

#[derive(Default)]
pub enum Wire {
    /// Also what every connection begins as.
    #[default]
    Plain,
    Tunnelling(Box<ResponseParser>),
    Tls(Box<ClientConnection>),
}

impl Wire {
    /// Takes one step in setting the connection up, with no input at first. Appends what to send to `out`,
    /// and returns whether requests can now be sent.
    pub fn negotiate(&mut self, route: &Route, mut input: &[u8], out: &mut Vec<u8>) -> Result<bool, Failure> {
        let Some(config) = &route.tls else { return Ok(true) };
        let begin_tls = || {
            let name = ServerName::try_from(route.endpoint.host.clone()).map_err(tls_failure)?;
            let mut session = ClientConnection::new(config.clone(), name).map_err(tls_failure)?;
            session.set_buffer_limit(None);
            Ok(Wire::Tls(Box::new(session)))
        };
        match self {
            Wire::Plain => match route.tunnel_request() {
                Some(request) => {
                    out.extend_from_slice(request.as_bytes());
                    *self = Wire::Tunnelling(Box::default());
                }
                None => *self = begin_tls()?,
            },
            Wire::Tunnelling(parser) => match parser.next(&mut input) {
                Ok(Some(Part::Head(head))) if head.is_success() => *self = begin_tls()?,
                Ok(Some(Part::Head(head))) => {
                    return Err(Failure::new(
                        FailureKind::Proxy,
                        format!("the proxy refused the tunnel with status {}", head.status),
                    ));
                }
                Err(failure) => return Err(Failure { kind: FailureKind::Proxy, ..failure }),
                Ok(_) => {}
            },
            Wire::Tls(_) => drop(self.open(input, &mut Vec::new())?),
        }
        let Wire::Tls(session) = self else { return Ok(false) };
        drain(session, out);
        Ok(!session.is_handshaking())
    }

    /// Turns a request into the bytes to send, in place.
    #[inline]
    pub fn seal(&mut self, request: &mut Vec<u8>) {
        // The session has no limit on its buffer, so it takes everything.
        if let Wire::Tls(session) = self
            && session.writer().write_all(request).is_ok()
        {
            request.clear();
            drain(session, request);
        }
    }

    /// The reply's bytes within `input`, and whether the peer has ended the session. `scratch` may hold them.
    #[inline]
    pub fn open<'a>(&mut self, mut input: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<(&'a [u8], bool), Failure> {
        let Wire::Tls(session) = self else { return Ok((input, false)) };
        scratch.clear();
        let mut ended = false;
        while !input.is_empty() && !ended {
            session.read_tls(&mut input).map_err(tls_failure)?;
            ended = session.process_new_packets().map_err(tls_failure)?.peer_has_closed();
            let mut reader = session.reader();
            while let Ok(text @ [_, ..]) = reader.fill_buf() {
                let len = text.len();
                scratch.extend_from_slice(text);
                reader.consume(len);
            }
        }
        Ok((scratch, ended))
    }
}

fn drain(session: &mut ClientConnection, out: &mut Vec<u8>) {
    while session.wants_write() && session.write_tls(out).is_ok() {}
}

pub fn closed_in_handshake() -> Failure {
    tls_failure("the connection was closed during its handshake")
}

fn tls_failure(cause: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Tls, cause.to_string())
}
