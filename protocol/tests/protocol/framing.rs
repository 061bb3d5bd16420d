//! Where an HTTP reply ends, and whether its connection can carry another.

use loadstone_protocol::FailureKind::*;
use loadstone_protocol::{Api, ReplyReader};

use crate::harness::{Outcome, expected, read_with};
use crate::wire::*;

const BODY: &str = r#"{"choices":[{"text":"a"}]}"#;

/// In `template`, `|` ends a line, `$` is a valid body, and `#` and `%` are its length in decimal and hexadecimal.
#[track_caller]
fn reply(template: &str) -> Outcome {
    let lengths = template.replace('#', &BODY.len().to_string()).replace('%', &format!("{:X}", BODY.len()));
    from_wire(Api::Completions, lengths.replace('|', "\r\n").replace('$', BODY))
}

#[test]
fn valid_framings_leave_the_connection_reusable() {
    let templates = [
        "HTTP/1.1 200 OK|Content-Length: #||$",
        "HTTP/1.1 200|CONTENT-LENGTH:# ||$",
        "HTTP/1.1 200 OK\nContent-Length: #\n\n$",
        "|HTTP/1.1 200 OK|Content-Length: #||$",
        "HTTP/1.1 200 OK|Content-Length: #, #|Content-Length: #||$",
        "HTTP/1.1 200 OK|X-Folded: a| b|Content-Encoding: identity|Content-Length : #||$",
        "HTTP/1.1 100 Continue||HTTP/1.1 103 Early Hints|Link: </a>|Content-Length: 9||HTTP/1.1 200 OK|Content-Length: #||$",
        "HTTP/1.0 200 OK|Connection: Keep-Alive|Content-Length: #||$",
        "HTTP/1.1 200 OK|Transfer-Encoding: Chunked||00%;name=\"v\"|$|0;last||",
        "HTTP/1.1 200 OK|Transfer-Encoding: chunked||% |$|0|X-Sum: 1|X-Time: 2||",
    ];
    for template in templates {
        let outcome = reply(template);
        assert_eq!((outcome.end, outcome.reply.answer, outcome.reusable), (Ok(()), b"a".to_vec(), true), "{template}");
    }
}

#[test]
fn some_good_replies_use_their_connection_up() {
    let templates = [
        "HTTP/1.1 200 OK||$",
        "HTTP/1.1 200 OK|Connection: keep-alive||$",
        "HTTP/1.0 200 OK|Content-Length: #||$",
        "HTTP/1.1 200 OK|Connection: upgrade, Close|Content-Length: #||$",
        "HTTP/1.1 200 OK|Connection: close|Connection: keep-alive|Content-Length: #||$",
        "HTTP/1.1 200 OK|Content-Length: 3|Transfer-Encoding: chunked||%|$|0||",
        "HTTP/1.1 200 OK|Content-Length: -1|Transfer-Encoding: chunked||%|$|0||",
        "HTTP/1.1 200 OK|Content-Length: #||$HTTP/1.1 408 Timeout||",
        "HTTP/1.1 200 OK|Transfer-Encoding: chunked||%|$|0||x",
    ];
    for template in templates {
        let outcome = reply(template);
        assert_eq!((outcome.end, outcome.reply.answer, outcome.reusable), (Ok(()), b"a".to_vec(), false), "{template}");
    }
}

#[test]
fn keep_alive_hints_are_read() {
    let hints = [
        ("timeout=5, max=100", (Some(5), Some(100))),
        ("Max=3|Keep-Alive: Timeout=2", (Some(2), Some(3))),
        ("timeout=soon", (None, None)),
    ];
    for (value, hints) in hints {
        let head = reply(&format!("HTTP/1.1 200 OK|Keep-Alive: {value}|Content-Length: #||$")).head.unwrap();
        assert_eq!((head.idle_seconds, head.max_requests), hints, "{value}");
    }
}

#[test]
fn broken_framing_is_named() {
    let heads =
        ["Content-Length: #|Content-Length: 1", "Content-Length: #, 1", "Content-Length: +#", "Content-Length:"]
            .map(|header| (format!("HTTP/1.1 200 OK|{header}||$"), "not one number"));
    let sizes = ["zz", "", " ", ";a", "-1", "1FFFFFFFFFFFFFFFF"]
        .map(|size| (format!("HTTP/1.1 200 OK|Transfer-Encoding: chunked||%|$|{size}||"), "not a hexadecimal number"));
    let others = [
        ("HTTP/1.1 200 OK|Transfer-Encoding: chunked||1|$|0||", "longer than its size"),
        ("HTTP/1.1 OK||", "not valid HTTP"),
        ("\x15\x03\x03", "use https://"),
    ]
    .map(|(template, cause)| (template.to_owned(), cause));
    for (template, cause) in heads.into_iter().chain(sizes).chain(others) {
        let outcome = reply(&template);
        let (kind, message) = outcome.failure();
        assert!(kind == MalformedHttp && message.contains(cause) && !outcome.reusable, "{template}: {outcome:?}");
    }
}

#[test]
fn a_compressed_reply_is_named() {
    let codings = [
        "Content-Encoding: gzip",
        "Content-Encoding: br|Content-Encoding: identity",
        "Transfer-Encoding: gzip, chunked",
    ];
    for coding in codings {
        let message = "the reply is compressed although the request accepts no encoding";
        assert_eq!(reply(&format!("HTTP/1.1 200 OK|{coding}||")).failure(), (MalformedReply, message));
    }
}

#[test]
fn no_content_ends_at_its_head() {
    let outcome = reply("HTTP/1.1 204 No Content||");
    assert_eq!((outcome.failure().0, outcome.reusable), (EmptyReply, true));
}

#[test]
fn a_lost_connection_is_judged_by_what_had_arrived() {
    assert_eq!(reply("").failure(), (ConnectionClosed, "the server hung up"));
    for template in ["HTTP/1.1 2", "HTTP/1.1 100 Continue||", "HTTP/1.1 200 OK|Content-Length: 99||$"] {
        assert_eq!(reply(template).failure(), (Truncated, "the reply is incomplete: the server hung up"), "{template}");
    }
    assert_eq!(reply("HTTP/1.1 502 No|Content-Length: 99||bad gate").failure(), (Http, "bad gate"));

    let without_last_chunk =
        |body: String| from_wire(Api::Chat, chunked([body.as_bytes()]).strip_suffix(b"0\r\n\r\n").unwrap());
    assert_eq!(without_last_chunk(token("a")).failure(), (Truncated, "the reply is incomplete: the server hung up"));
    let finished = without_last_chunk(token("a") + STOP);
    assert_eq!((finished.end, finished.reusable), (Ok(()), false));
}

#[test]
fn a_reader_carries_nothing_from_one_reply_to_the_next() {
    let mut reader = ReplyReader::default();
    for name in fixture_names() {
        let (api, body) = fixture(&name);
        let wire = sized("200 OK", &body);
        for wire in [&wire[..wire.len() * 2 / 3], &wire] {
            assert_eq!(read_with(&mut reader, expected(api), [wire]), from_wire(api, wire), "{name}");
        }
    }
}
