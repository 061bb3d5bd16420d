//! Secrets reach the server, and no file or message.

use crate::harness::{EVENTS, Ended, Invocation, Mock, Scripted, reply, run, small_run, stream};

/// A part of every secret in these tests.
const MARK: &str = "hunter2";
/// `user:hunter2-url` as Basic authentication sends it.
const ENCODED_LOGIN: &str = "dXNlcjpodW50ZXIyLXVybA";

#[track_caller]
fn assert_no_secret(ended: &Ended) {
    let files = std::fs::read_dir(ended.path("out")).into_iter().flatten().map(|file| file.unwrap().path());
    let texts = files.map(|path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned());
    for text in texts.chain([ended.output()]) {
        assert!(!text.contains(MARK) && !text.contains(ENCODED_LOGIN), "a secret is in:\n{text}");
    }
}

fn with_secrets(server: &Scripted, flags: &str) -> Invocation {
    let url = server.url.replace("://", "://user:hunter2-url@") + "/v1?token=hunter2-query";
    small_run(&url, &format!("--model any --concurrency 1 --requests 2 --save-replies {flags}")).args([
        "--header",
        "x-secret: hunter2-header",
        "--extra-body",
        r#"{"api_key": "hunter2-body"}"#,
    ])
}

#[test]
fn secrets_reach_the_server_and_nothing_else() {
    let server = Scripted::answering(|_| stream("", EVENTS));
    assert_no_secret(&with_secrets(&server, "--api-key hunter2-key --dry-run").exits(0));
    assert_no_secret(&with_secrets(&server, "--api-key hunter2-key").exits(0));
    let head = server.requests().pop().unwrap().head;
    for sent in ["Bearer hunter2-key", "?token=hunter2-query ", "x-secret: hunter2-header"] {
        assert!(head.contains(sent), "{sent} is not in {head}");
    }
    assert_no_secret(&with_secrets(&server, "").exits(0));
    assert!(server.requests().pop().unwrap().head.contains(ENCODED_LOGIN));
}

#[test]
fn a_secret_that_the_server_echoes_is_hidden() {
    type Echo = fn(&str) -> String;
    let echoes: [(Echo, i32); 5] = [
        (|head| reply(401, "", head), 3),
        (|head| stream("", &format!("data: {}\n\n", serde_json::json!({"error": {"message": head}}))), 3),
        (|head| stream("", &format!("data: {{{}\n\n", head.replace("\r\n", " "))), 3),
        (|head| head.to_owned(), 3),
        (|head| stream("", &EVENTS.replace("one two", &head.replace("\r\n", " "))), 0),
    ];
    for (echo, code) in echoes {
        let server = Scripted::answering(move |request| echo(&request.head));
        for flags in ["--api-key hunter2-key", "--no-probe"] {
            assert_no_secret(&with_secrets(&server, flags).exits(code));
        }
    }
}

#[test]
fn a_usage_error_shows_no_secret() {
    let server = Scripted::answering(|_| stream("", EVENTS));
    let mistakes: [&[&str]; 10] = [
        &["--api-key", "hunter2", "--rate", "fast"],
        &["--apikey", "hunter2"],
        &["--apikey=hunter2"],
        &["--api-key", "hunter2", "--api-key", "hunter2"],
        &["--api-key", "hunter2\nmore"],
        &["--header", "authorization Bearer hunter2"],
        &["--header", "authorization:", "Bearer", "hunter2"],
        &["--header", "x-key:", "hunter2"],
        &["--extra-body", r#"{"api_key": "hunter2""#],
        &["--proxy", "socks5://user:hunter2@127.0.0.1:0"],
    ];
    for mistake in mistakes {
        assert_no_secret(&server.run("--concurrency 1 --requests 1").args(mistake).exits(2));
    }
    assert_no_secret(&small_run("http://user:hunter2@127.0.0.1:port/?key=hunter2", "--rate 1").exits(2));
    for plan in ["api_key: hunter2\nratee: 1\n", "api_key: [hunter2\n", "headers: hunter2\n", "api_key: hunter2: x\n"] {
        assert_no_secret(&run(&server.url, "plan.yaml").file("plan.yaml", plan).exits(2));
    }
    assert_eq!(server.connections(), 0);
}

#[test]
fn the_saved_plan_replays_once_its_secret_is_given_again() {
    let mock = Mock::start("--api-key hunter2");
    let ended = small_run(&mock.url, "--concurrency 1 --requests 1 --api-key hunter2").exits(0);
    ended.then("run out/plan.yaml --out again").exits(2).says("LOADSTONE_API_KEY");
    ended.then("run out/plan.yaml --out again").env("LOADSTONE_API_KEY", "hunter2").exits(0);
}
