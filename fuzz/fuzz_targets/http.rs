//! The input is everything that a connection delivers.

#![no_main]

use loadstone_fuzz::{assert_cuts_change_nothing, piece_sizes};
use loadstone_protocol::Failure;
use loadstone_protocol::http::{Head, Part, ResponseParser};

/// Small enough for inputs to pass it.
const MAX_BODY_BYTES: usize = 2048;

#[derive(Debug, Default, PartialEq)]
struct Parsed {
    head: Option<Head>,
    body: Vec<u8>,
    ended: bool,
    unread: usize,
    failure: Option<Failure>,
}

fn parse(wire: &[u8], piece_size: usize) -> Parsed {
    let (mut parser, mut parsed) = (ResponseParser::default(), Parsed::default());
    for mut piece in wire.chunks(piece_size) {
        while let Some(part) = parser.next(&mut piece).transpose() {
            match part {
                Ok(Part::Head(head)) => assert_eq!(parsed.head.replace(head), None, "a reply has one head"),
                Ok(Part::Body(bytes)) => parsed.body.extend_from_slice(bytes),
                Ok(Part::End) => parsed.ended = true,
                Err(failure) => return Parsed { failure: Some(failure), ..parsed },
            }
        }
        assert!(parsed.ended || piece.is_empty(), "the parser asks for more with input left");
        parsed.unread += piece.len();
    }
    parsed
}

libfuzzer_sys::fuzz_target!(|wire: &[u8]| {
    let whole = parse(wire, usize::MAX);
    for size in piece_sizes(wire) {
        assert_eq!(parse(wire, size), whole, "in pieces of {size}");
    }
    assert_cuts_change_nothing(wire, MAX_BODY_BYTES);
});
