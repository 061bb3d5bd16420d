//! HTTP/1.1 as servers really speak it: keep-alive, odd replies, and very large messages.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::harness::{DRIVERS, EVENTS, Mock, Scripted, Unserved, errors, reply, run, small_run, stream};

fn one_user(driver: &str, requests: u32) -> String {
    format!("--driver {driver} --concurrency 1 --requests {requests}")
}

fn most_requests_on_a_connection(server: &Scripted) -> u32 {
    let mut counts = BTreeMap::new();
    server.requests().iter().for_each(|request| *counts.entry(request.from).or_default() += 1);
    counts.into_values().max().unwrap()
}

#[test]
fn connections_are_reused() {
    for driver in DRIVERS {
        let server = Scripted::answering(|_| stream("", EVENTS));
        server.run(&format!("{} --keep-alive 100s", one_user(driver, 40))).exits(0).served(40);
        assert!(server.connections() <= 4, "{} connections", server.connections());
    }
}

#[test]
fn a_connection_is_not_used_again_once_the_server_has_said_so() {
    // The server would go on answering, so only the client's restraint can pass this.
    for driver in DRIVERS {
        for (header, most) in [("Connection: Close\r\n", 1), ("Keep-Alive: timeout=100, max=2\r\n", 2)] {
            let server = Scripted::answering(move |_| stream(header, EVENTS));
            assert_eq!(server.run(&one_user(driver, 9)).exits(0).served(9).replies.resent, 0);
            assert!(most_requests_on_a_connection(&server) <= most, "{header}");
        }
    }
}

#[test]
fn an_idle_connection_retires_before_the_time_that_the_server_hints() {
    let server = Scripted::answering(|_| stream("keep-alive: timeout=1\r\n", EVENTS));
    server.run("--concurrency 1 --requests 2 --think-time 1s --keep-alive 100s").exits(0).served(2);
    assert_eq!(most_requests_on_a_connection(&server), 1);
}

#[test]
fn a_server_that_closes_after_a_few_requests_or_when_idle_costs_no_request() {
    for driver in DRIVERS {
        let flags = format!("--scenario D(8,1) --driver {driver} --rate 200 --requests 40");
        run(&Mock::start("--max-requests 3").url, &flags).exits(0).served(40);
        let flags = format!("--scenario D(8,1) {} --think-time 300ms", one_user(driver, 3));
        run(&Mock::start("--idle-timeout 300ms").url, &flags).exits(0).served(3);
    }
}

/// Answers a connection's first request, says `last_words` to its second, and closes.
fn hanging_up(last_words: &'static str) -> Scripted {
    Scripted::start(move |peer| {
        peer.request()?;
        peer.send(&stream("", EVENTS))?;
        peer.request()?;
        peer.send(last_words)
    })
}

#[test]
fn a_request_that_meets_a_closing_connection_is_sent_again_once() {
    for driver in DRIVERS {
        let server = hanging_up("");
        let resent = server.run(&one_user(driver, 8)).exits(0).served(8).replies.resent;
        assert!(resent > 0);
        assert_eq!(server.requests().len() as u64, 8 + resent);
    }
}

#[test]
fn a_request_is_never_sent_again_after_a_byte_of_its_reply() {
    for driver in DRIVERS {
        let server = hanging_up("H");
        let stage = server.run(&one_user(driver, 8)).exits(3).stage();
        assert_eq!((stage.replies.resent, server.requests().len()), (0, 8));
    }
}

#[test]
fn interim_replies_are_skipped() {
    let interim = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n";
    let server = Scripted::answering(move |_| format!("{interim}{}", stream("", EVENTS)));
    for driver in DRIVERS {
        assert_eq!(server.run(&one_user(driver, 4)).exits(0).served(4).all.tokens.output, 16);
    }
}

#[test]
fn a_body_may_be_ended_by_closing_the_connection() {
    let server = Scripted::start(|peer| {
        peer.request()?;
        peer.send(&format!("HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n{}", EVENTS.trim_end()))
    });
    for driver in DRIVERS {
        let stage = server.run(&one_user(driver, 4)).exits(0).served(4);
        assert_eq!((stage.all.tokens.output, stage.replies.resent), (16, 0));
    }
}

#[test]
fn a_reply_that_is_not_http_is_a_counted_failure() {
    let server = Scripted::answering(|_| "SSH-2.0-OpenSSH\r\n\r\n".into());
    for driver in DRIVERS {
        assert_eq!(errors(&server.run(&one_user(driver, 2)).exits(3).stage()), [("malformed_http", 2)]);
    }
}

#[test]
fn a_server_whose_accept_queue_is_full_fails_by_the_connect_timeout() {
    for driver in DRIVERS {
        let port = Unserved::clogged();
        let flags =
            format!("--no-probe --model any --concurrency 2 --requests 2 --connect-timeout 300ms --driver {driver}");
        assert_eq!(errors(&small_run(&port.url, &flags).exits(3).stage()), [("connect_timeout", 2)]);
    }
}

/// About 12 MB, which is more than the kernel buffers on both sides.
const HUGE: &str = "--no-probe --model mock --scenario D(2000000,2)";

#[test]
fn a_request_of_many_megabytes_arrives_whole() {
    let mock = Mock::start("");
    for driver in DRIVERS {
        let stage = run(&mock.url, &format!("{HUGE} {}", one_user(driver, 1))).exits(0).served(1);
        assert_eq!(stage.all.tokens.input, 2_000_000);
    }
}

#[test]
fn a_reply_that_comes_before_the_request_is_fully_sent_is_the_result() {
    for driver in DRIVERS {
        for closes_at_once in [false, true] {
            let server = Scripted::start(move |peer| {
                peer.head()?;
                peer.send(&reply(413, "", "too large"))?;
                if closes_at_once { None } else { peer.drain() }
            });
            let stage = run(&server.url, &format!("{HUGE} {}", one_user(driver, 2))).exits(3).stage();
            assert_eq!(errors(&stage), [("http_413", 2)], "{driver}, closing at once: {closes_at_once}");
        }
    }
}

#[test]
fn an_endless_head_event_or_reply_fails_that_request_only() {
    const OPENING: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";
    let cases = [
        ("HTTP/1.1 200 OK\r\nx-filler: ".to_owned(), "a".repeat(1 << 16), "", "256 KiB"),
        (format!("{OPENING}data: "), "a".repeat(1 << 16), "", "16384 KiB"),
        (OPENING.to_owned(), format!(": {}\n\n", "a".repeat(1 << 16)), "--max-reply-mib 1", "1024 KiB"),
    ];
    for driver in DRIVERS {
        for (start, filler, flag, limit) in cases.clone() {
            let first = AtomicBool::new(true);
            let server = Scripted::start(move |peer| {
                while peer.request().map(|_| !first.swap(false, Ordering::SeqCst))? {
                    peer.send(&stream("", EVENTS))?;
                }
                peer.send(&start)?;
                loop {
                    peer.send(&filler)?;
                }
            });
            let stage = server.run(&format!("{} {flag}", one_user(driver, 12))).exits(0).says(limit).stage();
            assert_eq!((errors(&stage), stage.all.requests.succeeded), (vec![("reply_too_large", 1)], 11));
        }
    }
}
