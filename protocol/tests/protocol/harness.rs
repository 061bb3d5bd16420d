//! Feeds bytes to a reader as a connection would. The fuzz targets use it too.

use loadstone_protocol::http::Head;
use loadstone_protocol::{Api, Expected, Failure, Reply, ReplyReader};

/// The head of a reply whose body ends with the connection.
pub const OPEN_HEAD: &[u8] = b"HTTP/1.1 200 OK\r\n\r\n";

/// Everything that a caller can learn of one reply.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub end: Result<(), Failure>,
    pub reply: Reply,
    pub head: Option<Head>,
    pub events: u32,
    pub reusable: bool,
}

pub fn expected(api: Api) -> Expected {
    Expected { api, inputs: 2, max_body_bytes: 64 << 20 }
}

/// Feeds every piece, and then closes the connection if the reply has not ended.
pub fn read_with<'a>(
    reader: &mut ReplyReader,
    expected: Expected,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Outcome {
    reader.begin(expected);
    let (mut end, mut chunks, mut events) = (None, 0, 0);
    for piece in pieces.into_iter().map(Some).chain([None]) {
        let progress = match (piece, &end) {
            (Some(piece), None) => reader.feed(piece),
            // Bytes after a reply's end spoil its connection, whichever read they come in.
            (Some(piece), Some(_)) if reader.reusable() => reader.feed(piece),
            (None, None) => reader.close("the server hung up"),
            (_, Some(_)) => break,
        };
        (end, chunks, events) = (end.or(progress.end), chunks + progress.chunks, events + progress.events);
    }
    assert_eq!(chunks, reader.reply().chunks, "each chunk is reported once");
    let end = end.expect("closing ends a reply");
    Outcome { end, reply: reader.reply().clone(), head: reader.head(), events, reusable: reader.reusable() }
}

pub fn read<'a>(expected: Expected, pieces: impl IntoIterator<Item = &'a [u8]>) -> Outcome {
    read_with(&mut ReplyReader::default(), expected, pieces)
}

/// Checks that the shortcut for events of a known shape changes nothing, within a reply or in the next one.
/// Each of `events` is the data of one, without line breaks.
pub fn assert_shortcut_agrees(api: Api, events: &[&[u8]]) {
    let wire = |indent: &dyn Fn(usize) -> usize| {
        let framed =
            |(place, data): (usize, &&[u8])| [b"data: ", &b" ".repeat(indent(place))[..], data, b"\n\n"].concat();
        OPEN_HEAD.iter().copied().chain(events.iter().enumerate().flat_map(framed)).collect::<Vec<u8>>()
    };
    // No two events have the same indent, so none has the shape of another.
    let in_full = read(expected(api), [&wire(&|place| place)[..]]);
    let (plain, mut reader) = (wire(&|_| 0), ReplyReader::default());
    for _ in 0..2 {
        let outcome = read_with(&mut reader, expected(api), [&plain[..]]);
        assert_eq!(outcome.reply, in_full.reply);
        assert_eq!(
            outcome.end.err().map(|failure| failure.kind),
            in_full.end.as_ref().err().map(|failure| failure.kind)
        );
    }
}
