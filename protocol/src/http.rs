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
    /// The body has a content or transfer coding, although none was accepted.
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
        // Some servers end a body with a line break that its length leaves out.
        if held == 0
            && self.overhead < MAX_HEAD_BYTES
            && let [b'\r' | b'\n', rest @ ..] = *input
        {
            (*input, self.overhead) = (rest, self.overhead + 1);
            return Ok(None);
        }
        if held > 0 {
            self.partial.extend_from_slice(input);
        }
        let bytes = if held > 0 { &self.partial[..] } else { *input };
        let room = MAX_HEAD_BYTES - self.overhead;
        if !b"HTTP/1.".starts_with(&bytes[..bytes.len().min(7).min(room)]) {
            return Err(malformed("the reply is not HTTP/1.1; if the port speaks TLS, use https://"));
        }
        let end = blank_line_end(bytes, held.saturating_sub(2));
        if end.unwrap_or(bytes.len()) > room {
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
                Ok(httparse::Status::Complete((_, 0))) if line[0].is_ascii_hexdigit() => State::Trailers,
                Ok(httparse::Status::Complete((_, size))) if size > 0 => State::ChunkData(size),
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
    let mut config = httparse::ParserConfig::default();
    config.allow_obsolete_multiline_headers_in_responses(true).allow_spaces_after_header_name_in_responses(true);
    match config.parse_response_with_uninit_headers(&mut response, bytes, &mut headers) {
        Ok(httparse::Status::Complete(_)) => {}
        Ok(httparse::Status::Partial) => return Err(malformed("the reply's head is incomplete")),
        Err(httparse::Error::TooManyHeaders) => {
            return Err(Failure::new(FailureKind::ReplyTooLarge, format!("the reply has over {MAX_HEADERS} headers")));
        }
        Err(error) => return Err(malformed(format!("the reply's head is not valid HTTP: {error}"))),
    }
    let mut head = Head { status: response.code.unwrap_or(0), ..Head::default() };
    let (mut chunked, mut length, mut bad_length) = (false, None, false);
    let mut persistent = response.version != Some(0);
    for header in response.headers.iter() {
        let named = |name: &str| header.name.eq_ignore_ascii_case(name);
        let items = || header.value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
        let lists = |token: &[u8]| items().any(|item| item.eq_ignore_ascii_case(token));
        let hint = |key: &[u8]| {
            items().find_map(|item| {
                let (name, value) = item.split_at_checked(key.len())?;
                number(value).filter(|_| name.eq_ignore_ascii_case(key))
            })
        };
        if named("transfer-encoding") || named("content-encoding") {
            let plain = |coding: &[u8]| {
                [&b""[..], b"chunked", b"identity"].iter().any(|name| coding.eq_ignore_ascii_case(name))
            };
            head.compressed |= !items().all(plain);
            chunked |= named("transfer-encoding") && lists(b"chunked");
        } else if named("content-length") {
            for value in items().map(number::<u64>) {
                bad_length |= value.is_none() || length.is_some_and(|earlier| Some(earlier) != value);
                length = value;
            }
        } else if named("connection") {
            head.closes |= lists(b"close");
            persistent |= lists(b"keep-alive");
        } else if named("keep-alive") {
            head.idle_seconds = hint(b"timeout=").or(head.idle_seconds);
            head.max_requests = hint(b"max=").or(head.max_requests);
        }
    }
    let body = match length {
        _ if matches!(head.status, ..200 | 204 | 304) => State::Sized(0),
        _ if chunked => State::ChunkSize,
        _ if bad_length => return Err(malformed("the reply's content-length is not one number")),
        Some(length) => State::Sized(length),
        None => State::UntilClose,
    };
    // With two framings, a proxy on the way may disagree on where the next reply starts.
    let ambiguous = chunked && (length.is_some() || bad_length);
    head.closes |= !persistent || ambiguous || body == State::UntilClose;
    Ok((head, body))
}

fn number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    digits.first().filter(|first| first.is_ascii_digit())?;
    std::str::from_utf8(digits).ok()?.parse().ok()
}
