//! What both targets assert of a reply.

#[path = "../protocol/tests/protocol/harness.rs"]
pub mod harness;

use loadstone_protocol::{Api, Expected};
use serde_json::value::RawValue;
use strum::VariantArray;

/// Sizes to cut `input` into. They come from its own bytes, so that a plain reply is a valid seed.
pub fn piece_sizes(input: &[u8]) -> [usize; 2] {
    [1, 2 + input.iter().map(|byte| usize::from(*byte)).sum::<usize>() % 97]
}

/// Reads `wire` as a reply of each API, whole and in pieces.
pub fn assert_cuts_change_nothing(wire: &[u8], max_body_bytes: usize) {
    for api in Api::VARIANTS {
        let expected = Expected { max_body_bytes, ..harness::expected(*api) };
        let whole = harness::read(expected, [wire]);
        for size in piece_sizes(wire) {
            assert_eq!(harness::read(expected, wire.chunks(size)), whole, "{api} in pieces of {size}");
        }
        // The answer goes into the next request as it is.
        let literal = [b"\"", &whole.reply.answer[..], b"\""].concat();
        serde_json::from_slice::<&RawValue>(&literal).expect("the answer is escaped JSON text");
    }
}
