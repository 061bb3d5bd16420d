//! HTTP/1.1 response framing (RFC 9112): where the head, the body and the reply end.

use std::mem::MaybeUninit;

use crate::{Failure, FailureKind};

/// The most that a reply's heads (1xx ones included), or its trailers, may hold.
pub const MAX_HEAD_BYTES: usize = 256 << 10;
pub const MAX_HEADERS: usize = 512;

/// What a load generator needs of a response head.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub status: u16,
    /// The connection cannot carry another request.
    pub closes: bool,
    /// From `Keep-Alive: timeout=`: seconds after which the server drops an idle connection.
    pub idle_seconds: Option<u32>,
    /// From `Keep-Alive: max=`.
    pub max_requests: Option<u32>,
    /// The body has a content coding, although none was accepted.
    pub compressed: bool,
}

impl Head {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Part<'a> {
    Head(Head),
    Body(&'a [u8]),
    End,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Head,
    Sized(u64),
    UntilClose,
    ChunkSize,
    ChunkData(u64),
    ChunkEnd,
    Trailers,
    Done,
}

/// Parses one response, skipping any 1xx before it.
#[derive(Debug, Default)]
pub struct ResponseParser {
    state: State,
    /// The start of a head or line whose end has not arrived.
    partial: Vec<u8>,
    /// Bytes of heads and trailers so far, which an endless run of either must not escape.
    overhead: usize,
}

impl ResponseParser {
    /// Takes the next part from the front of `input`. `None` asks for more input, or follows [`Part::End`].
    #[inline]
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Result<Option<Part<'a>>, Failure> {
        loop {
            match self.state {
                State::Done => return Ok(None),
                State::Sized(0) => {
                    self.state = State::Done;
                    return Ok(Some(Part::End));
                }
                _ if input.is_empty() => return Ok(None),
                State::Head => {
                    if let Some(head) = self.take_head(input)? {
                        return Ok(Some(Part::Head(head)));
                    }
                }
                State::UntilClose => return Ok(Some(Part::Body(std::mem::take(input)))),
                State::Sized(left) | State::ChunkData(left) => {
                    let (body, rest) = input.split_at(left.min(input.len() as u64) as usize);
                    *input = rest;
                    self.state = match (self.state, left - body.len() as u64) {
                        (State::Sized(_), left) => State::Sized(left),
                        (_, 0) => State::ChunkEnd,
                        (_, left) => State::ChunkData(left),
                    };
                    return Ok(Some(Part::Body(body)));
                }
                State::ChunkSize | State::ChunkEnd | State::Trailers => self.take_framing_line(input)?,
            }
        }
    }

    /// Whether the end of the connection would be the proper end of this body.
    pub fn ends_by_close(&self) -> bool {
        self.state == State::UntilClose
    }

    fn take_head(&mut self, input: &mut &[u8]) -> Result<Option<Head>, Failure> {
        let held = self.partial.len();
        if held > 0 {
            self.partial.extend_from_slice(input);
        }
        let bytes = if held > 0 { &self.partial[..] } else { *input };
        if !b"HTTP/1.".starts_with(&bytes[..bytes.len().min(7)]) {
            return Err(malformed("the reply is not HTTP/1.1; if the port speaks TLS, use https://"));
        }
        let end = blank_line_end(bytes, held.saturating_sub(2));
        if self.overhead + end.unwrap_or(bytes.len()) > MAX_HEAD_BYTES {
            return Err(Failure::too_large("the reply's head", MAX_HEAD_BYTES));
        }
        let Some(end) = end else {
            let rest = std::mem::take(input);
            if held == 0 {
                self.partial.extend_from_slice(rest);
            }
            return Ok(None);
        };
        let (head, body) = parse_head(&bytes[..end])?;
        *input = &input[end - held..];
        self.partial.clear();
        if head.status < 200 {
            self.overhead += end;
            return Ok(None);
        }
        (self.state, self.overhead) = (body, 0);
        Ok(Some(head))
    }

    #[inline]
    fn take_framing_line(&mut self, input: &mut &[u8]) -> Result<(), Failure> {
        // These lines are a few bytes long: a plain scan beats memchr's set-up.
        let end = input.iter().position(|byte| *byte == b'\n');
        let (mut line, rest) = input.split_at(end.map_or(input.len(), |end| end + 1));
        *input = rest;
        if self.overhead + self.partial.len() + line.len() > MAX_HEAD_BYTES {
            return Err(Failure::too_large("a chunk header or trailer", MAX_HEAD_BYTES));
        }
        if end.is_none() || !self.partial.is_empty() {
            self.partial.extend_from_slice(line);
            line = &self.partial;
        }
        if end.is_none() {
            return Ok(());
        }
        let blank = matches!(line, b"\r\n" | b"\n");
        self.state = match self.state {
            State::ChunkEnd if blank => State::ChunkSize,
            State::ChunkEnd => return Err(malformed("a chunk is longer than its size says")),
            State::Trailers if blank => State::Sized(0),
            State::Trailers => {
                self.overhead += line.len();
                State::Trailers
            }
            _ => match httparse::parse_chunk_size(line) {
                Ok(httparse::Status::Complete((_, 0))) if !blank => State::Trailers,
                Ok(httparse::Status::Complete((_, size))) if !blank => State::ChunkData(size),
                _ => return Err(malformed("a chunk size is not a hexadecimal number")),
            },
        };
        self.partial.clear();
        Ok(())
    }
}

fn malformed(message: impl Into<String>) -> Failure {
    Failure::new(FailureKind::MalformedHttp, message)
}

/// The offset just past the first blank line that begins after `from`.
fn blank_line_end(bytes: &[u8], from: usize) -> Option<usize> {
    memchr::memchr_iter(b'\n', &bytes[from..]).map(|at| from + at + 1).find_map(|next| match bytes[next..] {
        [b'\n', ..] => Some(next + 1),
        [b'\r', b'\n', ..] => Some(next + 2),
        _ => None,
    })
}

fn parse_head(bytes: &[u8]) -> Result<(Head, State), Failure> {
    let mut headers = [const { MaybeUninit::uninit() }; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut []);
    match httparse::ParserConfig::default().parse_response_with_uninit_headers(&mut response, bytes, &mut headers) {
        Ok(httparse::Status::Complete(_)) => {}
        Ok(httparse::Status::Partial) => return Err(malformed("the reply's head is incomplete")),
        Err(httparse::Error::TooManyHeaders) => {
            return Err(Failure::new(FailureKind::ReplyTooLarge, format!("the reply has over {MAX_HEADERS} headers")));
        }
        Err(error) => return Err(malformed(format!("the reply's head is not valid HTTP: {error}"))),
    }
    let mut head = Head { status: response.code.unwrap_or(0), closes: response.version == Some(0), ..Head::default() };
    let (mut chunked, mut length) = (false, None);
    for header in response.headers.iter() {
        let named = |name: &str| header.name.eq_ignore_ascii_case(name);
        let items = || header.value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
        let lists = |token: &[u8]| items().any(|item| item.eq_ignore_ascii_case(token));
        let hint = |key: &[u8]| items().find_map(|item| number(item.strip_prefix(key)?));
        if named("transfer-encoding") {
            chunked |= lists(b"chunked");
        } else if named("content-length") {
            let value = number::<u64>(header.value.trim_ascii());
            if value.is_none() || length.is_some_and(|earlier| Some(earlier) != value) {
                return Err(malformed("the reply's content-length is not one number"));
            }
            length = value;
        } else if named("connection") {
            head.closes = lists(b"close") || (head.closes && !lists(b"keep-alive"));
        } else if named("keep-alive") {
            (head.idle_seconds, head.max_requests) = (hint(b"timeout="), hint(b"max="));
        } else if named("content-encoding") {
            head.compressed = !header.value.is_empty() && !lists(b"identity");
        }
    }
    let body = match length {
        _ if matches!(head.status, 204 | 304) => State::Sized(0),
        _ if chunked => State::ChunkSize,
        Some(length) => State::Sized(length),
        None => State::UntilClose,
    };
    head.closes |= body == State::UntilClose;
    Ok((head, body))
}

fn number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    std::str::from_utf8(digits).ok()?.parse().ok()
}
