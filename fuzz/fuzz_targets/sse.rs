//! The input is the body of a reply.

#![no_main]

use loadstone_fuzz::harness::{OPEN_HEAD, assert_shortcut_agrees};
use loadstone_fuzz::{assert_cuts_change_nothing, piece_sizes};
use loadstone_protocol::Api;
use loadstone_protocol::sse::{Event, EventSplitter};

fn split(body: &[u8], piece_size: usize) -> Vec<(Vec<u8>, bool)> {
    let (mut splitter, mut events) = (EventSplitter::default(), Vec::new());
    let mut keep = |event: Event<'_>| {
        events.push((event.data.to_vec(), event.is_error));
        Ok(())
    };
    let fed = body.chunks(piece_size).try_for_each(|piece| splitter.feed(piece, &mut keep));
    fed.and_then(|()| splitter.finish(&mut keep)).expect("inputs are far below the limit on an event");
    events
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let events = split(body, usize::MAX);
    for size in piece_sizes(body) {
        assert_eq!(split(body, size), events, "in pieces of {size}");
    }
    assert_cuts_change_nothing(&[OPEN_HEAD, body].concat(), usize::MAX);
    let lines: Vec<&[u8]> =
        events.iter().flat_map(|(data, _)| data.trim_ascii().split(|byte| *byte == b'\n')).collect();
    for api in [Api::Chat, Api::Responses, Api::Messages] {
        assert_shortcut_agrees(api, &lines);
    }
});
