//! A reply that goes on for ever fails at a stated size, and takes nothing else with it.

use loadstone_protocol::http::{MAX_HEAD_BYTES, MAX_HEADERS};
use loadstone_protocol::sse::MAX_EVENT_BYTES;
use loadstone_protocol::{Api, Expected, FailureKind, ReplyReader};

use crate::harness::{expected, read, read_with};
use crate::wire::*;

const OK: &str = "HTTP/1.1 200 OK\r\n";

/// Feeds `start` and then `filler` again and again. No more is held than is taken, so that bounds the memory.
#[track_caller]
fn assert_stops_at(limit: usize, what: &str, expected: Expected, start: &str, filler: &str) {
    let piece = filler.repeat(4096 / filler.len());
    let (mut reader, mut taken) = (ReplyReader::default(), 0);
    let endless = std::iter::repeat_n(piece.as_bytes(), 2 * limit / piece.len()).inspect(|piece| taken += piece.len());
    let outcome = read_with(&mut reader, expected, [start.as_bytes()].into_iter().chain(endless));
    let message = format!("{what} is over the limit of {} KiB", limit >> 10);
    assert_eq!((outcome.failure(), outcome.reusable), ((FailureKind::ReplyTooLarge, &message[..]), false));
    assert!(taken.abs_diff(limit) <= limit / 10, "stopped after {taken} bytes");

    let next = sized("200 OK", (token("a") + STOP).as_bytes());
    assert_eq!(read_with(&mut reader, expected, [&next[..]]).answer(), "a");
}

#[test]
fn an_endless_head_fails() {
    for (start, filler) in [(OK, "x"), (OK, "a: b\r\n"), ("", "HTTP/1.1 100 Continue\r\n\r\n"), ("", "\r\n")] {
        assert_stops_at(MAX_HEAD_BYTES, "the reply's head", expected(Api::Chat), start, filler);
    }
}

#[test]
fn an_endless_chunk_header_or_trailer_fails() {
    for (start, filler) in [("1;", "x"), ("0\r\n", "a: b\r\n")] {
        let start = format!("{OK}Transfer-Encoding: chunked\r\n\r\n{start}");
        assert_stops_at(MAX_HEAD_BYTES, "a chunk header or trailer", expected(Api::Chat), &start, filler);
    }
}

#[test]
fn an_endless_event_fails() {
    for filler in ["x".to_owned(), format!("{}\ndata: ", "x".repeat(1000))] {
        assert_stops_at(MAX_EVENT_BYTES, "an event", expected(Api::Chat), &format!("{OK}\r\ndata: "), &filler);
    }
}

#[test]
fn an_endless_body_fails() {
    let expected = Expected { max_body_bytes: 128 << 10, ..expected(Api::Chat) };
    let open = format!("{OK}\r\n");
    let bodies =
        [(&open[..], token("a")), (&open, " ".into()), (&open, "[".into()), ("HTTP/1.1 500 No\r\n\r\n", "x".into())];
    for (start, filler) in bodies {
        assert_stops_at(expected.max_body_bytes, "the reply (see --max-reply-mib)", expected, start, &filler);
    }
}

#[test]
fn the_body_limit_is_exact_and_keeps_what_fitted() {
    let body = token("a").repeat(3) + STOP;
    let wire = sized("200 OK", body.as_bytes());
    let within = |max_body_bytes| read(Expected { max_body_bytes, ..expected(Api::Chat) }, [&wire[..]]);
    assert_eq!(within(body.len()).answer(), "aaa");
    let over = within(body.len() - 1);
    assert_eq!((over.failure().0, over.reply.chunks), (FailureKind::ReplyTooLarge, 3));
}

#[test]
fn the_number_of_headers_is_limited() {
    let with = |headers| from_wire(Api::Chat, format!("{OK}{}\r\n{}{STOP}", "a: b\r\n".repeat(headers), token("a")));
    assert_eq!(with(MAX_HEADERS).answer(), "a");
    assert_eq!(with(MAX_HEADERS + 1).failure(), (FailureKind::ReplyTooLarge, "the reply has over 512 headers"));
}

fn read_whole(status: &str, body: &str) -> crate::harness::Outcome {
    read(expected(Api::Chat), [&sized(status, body.as_bytes())[..]])
}

#[test]
fn a_huge_error_is_quoted_in_part() {
    let words = "x".repeat(1 << 20);
    for (status, body) in [("500 No", words.clone()), ("200 OK", event(&format!(r#"{{"error":"{words}"}}"#)))] {
        assert_eq!(read_whole(status, &body).failure().1.len(), 64 << 10);
    }
}

#[test]
fn json_that_would_fill_the_stack_or_the_heap_fails() {
    let deep = r#"{"response":"#.repeat(10_000);
    assert_eq!(
        read(expected(Api::Responses), [&sized("200 OK", deep.as_bytes())[..]]).failure().0,
        FailureKind::MalformedReply
    );
    let wide = read_whole("200 OK", &format!(r#"{{"choices":[{}0]}}"#, "0,".repeat(200_000)));
    assert!(wide.failure().1.contains("a list has over 131072 items"));
}
