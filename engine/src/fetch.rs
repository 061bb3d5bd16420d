//! One blocking request outside the load, over the same route and wire that the load takes.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use loadstone_plan::Nanos;
use loadstone_protocol::http::{Part, ResponseParser};
use loadstone_protocol::{Expected, Failure, FailureKind, Reply, ReplyReader};

use crate::driver::new_socket;
use crate::route::Route;
use crate::wire::{Wire, closed_in_handshake};

const MOST_BODY_BYTES: usize = 64 << 20;

pub struct Link {
    stream: TcpStream,
    wire: Wire,
    deadline: Instant,
}

impl Link {
    pub fn connect(route: &Route, limit: Nanos) -> Result<Link, Failure> {
        let deadline = Instant::now() + limit.into();
        let failure = |error: io::Error| match error.kind() {
            ErrorKind::TimedOut => {
                Failure::new(FailureKind::ConnectTimeout, format!("no connection to {} within {limit}", route.address))
            }
            _ => Failure::new(FailureKind::Connect, format!("cannot connect to {}: {error}", route.address)),
        };
        let socket = new_socket(route.address, route.sources.first().copied()).map_err(failure)?;
        socket.connect_timeout(&route.address.into(), limit.into()).map_err(failure)?;
        let mut link = Link { stream: socket.into(), wire: Wire::default(), deadline };
        let mut received = Vec::new();
        loop {
            let mut out = Vec::new();
            let ready = link.wire.negotiate(route, &received, &mut out)?;
            link.stream.write_all(&out).map_err(failure)?;
            if ready {
                return Ok(link);
            }
            received = link.read().map_err(failure)?;
            if received.is_empty() {
                return Err(closed_in_handshake());
            }
        }
    }

    /// Sends a request for generated output, and reads the reply as a worker would.
    pub fn generate(self, request: Vec<u8>, expected: Expected, limit: Nanos) -> Result<Reply, Failure> {
        let mut reader = ReplyReader::default();
        reader.begin(expected);
        self.exchange(request, limit, |bytes| match bytes {
            Ok(bytes) => {
                reader.feed(bytes).end.or_else(|| reader.reply().terminated.then(|| reader.close("").end).flatten())
            }
            Err(cause) => reader.close(cause).end,
        })?;
        Ok(reader.reply().clone())
    }

    /// Sends `head` as a request without a body. Returns the reply's status and body.
    pub fn get(self, head: &[u8], limit: Nanos) -> Result<(u16, Vec<u8>), Failure> {
        let (mut parser, mut status, mut body) = (ResponseParser::default(), 0, Vec::new());
        self.exchange([head, b"\r\n"].concat(), limit, |bytes| {
            let mut bytes = match bytes {
                Err(_) if parser.ends_by_close() => return Some(Ok(())),
                Err(cause) => return Some(Err(Failure::new(FailureKind::ConnectionClosed, cause))),
                Ok(bytes) => bytes,
            };
            loop {
                match parser.next(&mut bytes).transpose()? {
                    Ok(Part::Head(head)) => status = head.status,
                    Ok(Part::Body(more)) if body.len() < MOST_BODY_BYTES => body.extend_from_slice(more),
                    Ok(Part::Body(_)) => {
                        return Some(Err(Failure::new(FailureKind::ReplyTooLarge, "the reply is too large")));
                    }
                    Ok(Part::End) => return Some(Ok(())),
                    Err(failure) => return Some(Err(failure)),
                }
            }
        })?;
        Ok((status, body))
    }

    /// `take` is given each piece of the reply, or why there is no more, until it returns the outcome.
    fn exchange(
        mut self,
        mut request: Vec<u8>,
        limit: Nanos,
        mut take: impl FnMut(Result<&[u8], &str>) -> Option<Result<(), Failure>>,
    ) -> Result<(), Failure> {
        self.deadline = Instant::now() + limit.into();
        self.wire.seal(&mut request);
        // A server may answer and close before it has read everything; the reading below tells.
        self.stream.set_write_timeout(Some(limit.into())).and_then(|()| self.stream.write_all(&request)).ok();
        let mut scratch = Vec::new();
        let cause = loop {
            let bytes = match self.read() {
                Err(error) if error.kind() == ErrorKind::TimedOut => {
                    return Err(Failure::new(FailureKind::TotalTimeout, format!("no whole reply within {limit}")));
                }
                Err(error) => break error.to_string(),
                Ok(bytes) => bytes,
            };
            let (text, ended) = self.wire.open(&bytes, &mut scratch)?;
            if let Some(outcome) = take(Ok(text)) {
                return outcome;
            }
            if bytes.is_empty() || ended {
                break "the server closed the connection".to_owned();
            }
        };
        take(Err(&cause)).unwrap_or_else(|| Err(Failure::new(FailureKind::ConnectionClosed, cause)))
    }

    /// Empty at the end of the connection.
    fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; 16 << 10];
        loop {
            let left = self.deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero());
            self.stream.set_read_timeout(Some(left.ok_or(ErrorKind::TimedOut)?))?;
            match self.stream.read(&mut bytes) {
                Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
                read => {
                    bytes.truncate(read?);
                    return Ok(bytes);
                }
            }
        }
    }
}
