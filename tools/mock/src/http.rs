//! HTTP/1.1 framing, without I/O: requests in; heads, chunks and server-sent events out.

use std::{fmt, io::Write};

use httparse::{Header, Status};
use serde_json::json;

pub(crate) const MAX_HEADERS: usize = 100;
pub(crate) const MAX_HEAD: usize = 1 << 20;
pub(crate) const MAX_BODY: usize = 256 << 20;

pub(crate) const JSON: &str = "application/json";
pub(crate) const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";
pub(crate) const LAST_CHUNK: &[u8] = b"0\r\n\r\n";

pub(crate) struct Request<'a> {
    pub method: &'a str,
    pub target: &'a str,
    pub headers: &'a [Header<'a>],
    pub body: &'a [u8],
    /// Of the head and body together.
    pub length: usize,
}

pub(crate) enum Parsed<'a> {
    Whole(Request<'a>),
    Partial { expects_continue: bool },
}

impl<'a> Request<'a> {
    pub fn parse(bytes: &'a [u8], headers: &'a mut [Header<'a>]) -> Result<Parsed<'a>, Refusal> {
        let mut head = httparse::Request::new(headers);
        let head_length = match head.parse(bytes) {
            Ok(Status::Complete(length)) => length,
            Ok(Status::Partial) if bytes.len() <= MAX_HEAD => return Ok(Parsed::Partial { expects_continue: false }),
            Ok(Status::Partial) => return Err(Refusal::new(431, "the request's head is too long")),
            Err(error) => return Err(Refusal::new(400, format!("malformed HTTP: {error}"))),
        };
        let (method, target) = (head.method.unwrap_or_default(), head.path.unwrap_or_default());
        let request = Self { method, target, headers: head.headers, body: &[], length: 0 };
        let length = head_length + request.body_length()?;
        Ok(match bytes.get(head_length..length) {
            Some(body) => Parsed::Whole(Self { body, length, ..request }),
            None => Parsed::Partial { expects_continue: request.says("expect", "100-continue") },
        })
    }

    fn body_length(&self) -> Result<usize, Refusal> {
        if self.header("transfer-encoding").is_some() {
            return Err(Refusal::new(411, "send the body with a content-length"));
        }
        match self.header("content-length").map_or(Ok(0), str::parse) {
            Ok(length @ ..=MAX_BODY) => Ok(length),
            Ok(_) => Err(Refusal::new(413, format!("the body is over {MAX_BODY} bytes"))),
            Err(_) => Err(Refusal::new(400, "content-length is not a number")),
        }
    }

    pub fn header(&self, name: &str) -> Option<&'a str> {
        let header = self.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
        str::from_utf8(header.value).ok()
    }

    pub fn says(&self, name: &str, value: &str) -> bool {
        self.header(name).is_some_and(|found| found.eq_ignore_ascii_case(value))
    }
}

/// A reply with an error status.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub status: u16,
    pub message: String,
}

impl Refusal {
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    /// In vLLM's shape.
    pub fn body(&self) -> String {
        let kind = format!("{}Error", reason(self.status).trim_end_matches("Error").replace(' ', ""));
        json!({"error": {"message": self.message, "type": kind, "param": null, "code": self.status}}).to_string()
    }

    pub fn write(&self, out: &mut Vec<u8>, closing: bool) {
        whole(out, self.status, JSON, &self.body(), closing);
    }
}

fn reason(status: u16) -> &'static str {
    http::StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason()).unwrap_or("Unknown")
}

pub(crate) fn put(out: &mut Vec<u8>, text: fmt::Arguments) {
    out.write_fmt(text).expect("writing to memory cannot fail");
}

fn end_head(out: &mut Vec<u8>, closing: bool) {
    out.extend_from_slice(if closing { b"connection: close\r\n\r\n" } else { b"\r\n" });
}

pub(crate) fn sized_head(out: &mut Vec<u8>, status: u16, content_type: &str, length: usize, closing: bool) {
    let reason = reason(status);
    put(out, format_args!("HTTP/1.1 {status} {reason}\r\ncontent-type: {content_type}\r\n"));
    put(out, format_args!("content-length: {length}\r\n"));
    end_head(out, closing);
}

pub(crate) fn whole(out: &mut Vec<u8>, status: u16, content_type: &str, body: &str, closing: bool) {
    sized_head(out, status, content_type, body.len(), closing);
    out.extend_from_slice(body.as_bytes());
}

pub(crate) fn stream_head(out: &mut Vec<u8>, closing: bool) {
    out.extend_from_slice(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream; charset=utf-8\r\n");
    out.extend_from_slice(b"transfer-encoding: chunked\r\n");
    end_head(out, closing);
}

/// One server-sent event in a chunk of its own.
pub(crate) fn event(out: &mut Vec<u8>, name: Option<&str>, data: impl fmt::Display) {
    let start = out.len();
    if let Some(name) = name {
        put(out, format_args!("event: {name}\n"));
    }
    put(out, format_args!("data: {data}\n\n"));
    // The size is known only now: write it after the event, then turn it to the front.
    let size = out.len() - start;
    put(out, format_args!("{size:x}\r\n"));
    out[start..].rotate_left(size);
    out.extend_from_slice(b"\r\n");
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The length and body of the request, once it is whole, or the status that refuses it.
    fn parse(wire: &[u8]) -> Result<Option<(usize, Vec<u8>)>, u16> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        match Request::parse(wire, &mut headers).map_err(|refusal| refusal.status)? {
            Parsed::Whole(request) => Ok(Some((request.length, request.body.to_vec()))),
            Parsed::Partial { .. } => Ok(None),
        }
    }

    #[test]
    fn a_request_is_whole_at_its_last_byte_and_takes_no_more() {
        let wire = b"POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}GET";
        let length = wire.len() - 3;
        for cut in 0..=wire.len() {
            assert_eq!(parse(&wire[..cut]), Ok((cut >= length).then(|| (length, b"{}".to_vec()))), "cut at {cut}");
        }
    }

    #[test]
    fn a_body_that_cannot_be_framed_is_refused() {
        for (header, status) in
            [("transfer-encoding: chunked", 411), ("content-length: 999999999999", 413), ("content-length: -1", 400)]
        {
            assert_eq!(parse(format!("POST / HTTP/1.1\r\n{header}\r\n\r\n").as_bytes()), Err(status));
        }
    }

    #[test]
    fn an_event_fills_one_chunk() {
        let mut out = b"before".to_vec();
        event(&mut out, Some("ping"), "{}");
        assert_eq!(out, b"before16\r\nevent: ping\ndata: {}\n\n\r\n");
    }
}
