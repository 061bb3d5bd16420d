//! `--log`: a JSON line for each generation request.

use std::{cell::Cell, fs::File, io::Write, path::Path};

use anyhow::Context;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use crate::{clock::Nanos, http::Request};

pub(crate) struct Log {
    file: File,
    failed: Cell<bool>,
}

pub(crate) struct Entry<'a> {
    log: &'a Log,
    /// The request's half of the line is formatted up front, so that it does not delay the last token.
    line: Vec<u8>,
    token_ns: Vec<Nanos>,
}

impl Log {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let file = File::options().create(true).append(true).open(path);
        Ok(Self { file: file.with_context(|| format!("cannot open --log {}", path.display()))?, failed: false.into() })
    }

    pub fn begin(&self, request: &Request, arrived: Nanos) -> Entry<'_> {
        let (path, headers, body) = (json!(request.target), headers(request), one_line(request.body));
        let line = format!(r#"{{"arrived_ns":{arrived},"path":{path},"headers":{headers},"body":{body}"#);
        Entry { log: self, line: line.into_bytes(), token_ns: Vec::new() }
    }
}

impl Entry<'_> {
    pub fn sent(&mut self, tokens: u32, at: Nanos) {
        self.token_ns.extend(std::iter::repeat_n(at, tokens as usize));
    }

    /// `status` is `None` if no head was sent.
    pub fn write(mut self, status: Option<u16>) {
        let written = writeln!(self.line, r#","status":{},"token_ns":{:?}}}"#, json!(status), self.token_ns)
            .and_then(|()| (&self.log.file).write_all(&self.line));
        if let Err(error) = written
            && !self.log.failed.replace(true)
        {
            eprintln!("warning: --log is missing requests: {error}");
        }
    }
}

/// A repeated header keeps all its values, so that a client that sends one twice is found out.
fn headers(request: &Request) -> Value {
    let mut headers = Map::new();
    for header in request.headers {
        let (name, value) = (header.name.to_ascii_lowercase(), String::from_utf8_lossy(header.value));
        let joined = match headers.get(&name).and_then(Value::as_str) {
            Some(earlier) => format!("{earlier}, {value}"),
            None => value.into_owned(),
        };
        headers.insert(name, joined.into());
    }
    headers.into()
}

/// The body as it was sent, or as a string if it is not JSON. In JSON a raw line break is only spacing.
fn one_line(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);
    match serde_json::from_str::<IgnoredAny>(&text) {
        Ok(_) => text.replace(['\r', '\n'], " "),
        Err(_) => json!(text).to_string(),
    }
}
