//! Builds what a server sends, and states what it should come to.

use std::path::{Path, PathBuf};

use loadstone_protocol::{Api, FailureKind, Reply, ReplyReader};
use strum::VariantArray;

use crate::harness::{OPEN_HEAD, Outcome, expected, read};

pub const DONE: &str = "data: [DONE]\n\n";
pub const STOP: &str = "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\n";

pub fn event(data: &str) -> String {
    format!("data: {data}\n\n")
}

pub fn delta(delta: &str) -> String {
    event(&format!(r#"{{"choices":[{{"index":0,"delta":{delta},"finish_reason":null}}]}}"#))
}

pub fn token(escaped: &str) -> String {
    delta(&format!(r#"{{"content":"{escaped}"}}"#))
}

pub fn sized(status: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

pub fn chunked<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut wire = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n".to_vec();
    for chunk in chunks.into_iter().filter(|chunk| !chunk.is_empty()).chain([&[][..]]) {
        wire.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    wire
}

/// Reads `wire` whole, having checked that reading it byte by byte gives the same.
#[track_caller]
pub fn from_wire(api: Api, wire: impl AsRef<[u8]>) -> Outcome {
    let whole = read(expected(api), [wire.as_ref()]);
    assert_eq!(read(expected(api), wire.as_ref().chunks(1)), whole);
    whole
}

#[track_caller]
pub fn from_body(api: Api, body: impl AsRef<[u8]>) -> Outcome {
    from_wire(api, sized("200 OK", body.as_ref()))
}

#[track_caller]
pub fn chat(parts: &[&str]) -> Outcome {
    from_body(Api::Chat, parts.concat())
}

/// A reader that has had the head of a chat reply.
pub fn open_chat() -> ReplyReader {
    let mut reader = ReplyReader::default();
    reader.begin(expected(Api::Chat));
    assert_eq!(reader.feed(OPEN_HEAD).end, None);
    reader
}

/// The chunks that each read adds to a chat reply.
pub fn chunks_per_read(reads: &[&str]) -> Vec<u32> {
    let mut reader = open_chat();
    let progress = reads.iter().map(|read| reader.feed(read.as_bytes()));
    progress.inspect(|progress| assert_eq!(progress.end, None)).map(|progress| progress.chunks).collect()
}

impl Outcome {
    /// The answer of a reply that must have succeeded.
    #[track_caller]
    pub fn answer(&self) -> String {
        assert_eq!(self.end, Ok(()));
        Reply::unescape(&self.reply.answer)
    }

    #[track_caller]
    pub fn failure(&self) -> (FailureKind, &str) {
        let failure = self.end.as_ref().expect_err("the reply passed as a success");
        (failure.kind, &failure.message)
    }
}

fn fixtures_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// `name` is a path below the fixtures' folder, which starts with the API's name.
pub fn fixture(name: &str) -> (Api, Vec<u8>) {
    let api = Api::VARIANTS.iter().find(|api| name.starts_with(&format!("{api}/"))).unwrap();
    (*api, std::fs::read(fixtures_folder().join(name)).unwrap())
}

pub fn fixture_names() -> Vec<String> {
    let files = |api: &Api| {
        let entries = std::fs::read_dir(fixtures_folder().join(api.to_string())).unwrap();
        entries.map(|entry| format!("{api}/{}", entry.unwrap().file_name().display())).collect::<Vec<_>>()
    };
    let mut names: Vec<String> = Api::VARIANTS.iter().flat_map(files).collect();
    names.sort();
    names
}
