//! Replies that must not pass as a success.

use loadstone_protocol::Api;
use loadstone_protocol::FailureKind::*;
use strum::VariantArray;

use crate::wire::*;

const ERRORS: [&str; 8] = [
    r#"{"error":{"message":"boom","code":500}}"#,
    r#"{"error":"boom"}"#,
    r#"{"type":"overloaded_error","message":"boom"}"#,
    r#"{"error":true,"message":"boom"}"#,
    r#"{"object":"error","message":"boom"}"#,
    r#"{"type":"error","message":"boom"}"#,
    r#"{"detail":"boom"}"#,
    r#"{"code":503,"message":"boom"}"#,
];

/// Healthy chat streams, with `fault` at each place that it can come.
fn around(fault: &str) -> [String; 5] {
    let tokens = token("a").repeat(5);
    let (first, late) = (format!(":\n\n{fault}"), format!("{tokens}{STOP}"));
    [
        [&first, &late, DONE].concat(),
        [&tokens, fault, DONE].concat(),
        [&late, fault, DONE].concat(),
        [&late, DONE, fault].concat(),
        [&late, fault.trim_end()].concat(),
    ]
}

#[test]
fn an_error_fails_a_stream_wherever_it_comes() {
    let framed = [
        "event: error\ndata: boom\n\n",
        "data: boom\nevent:error \n\n",
        "event: error\ndata: {\"message\":\"boom\"}\n\n",
        "Error: boom\n\n",
        "{\"error\":{\"message\":\"boom\"}}\n",
        "{\n  \"error\": {\n    \"message\": \"boom\"\n  }\n}\n\n",
        "data: {\"choices\":[]}\ndata: {\"error\":\"boom\"}\n\n",
        "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}],\"error\":\"boom\"}\n\n",
        "data: {\"choices\":[{\"delta\":{},\"error\":{\"message\":\"boom\"}}]}\n\n",
    ];
    for fault in ERRORS.map(event).into_iter().chain(framed.map(String::from)) {
        for body in around(&fault) {
            assert_eq!(chat(&[&body]).failure(), (StreamError, "boom"), "{body}");
        }
    }
}

#[test]
fn an_error_without_words_still_fails() {
    let faults = [
        ("event: error\n\n".to_owned(), "the server gave no message"),
        (event(r#"{"error":{"message":""}}"#), r#"{"error":{"message":""}}"#),
        (event(r#"{"error":1,"error":null}"#), r#"{"error":1,"error":null}"#),
        (event(r#"{"error":500}"#), r#"{"error":500}"#),
    ];
    for (fault, message) in faults {
        assert_eq!(chat(&[&token("a"), &fault, DONE]).failure(), (StreamError, message));
    }
}

#[test]
fn text_that_is_no_event_fails_and_is_quoted() {
    let data = ["Internal Server Error", "error: ping failed", "\"boom\"", "[{\"error\":1}]", "服务错误"].map(event);
    let lines = ["upstream connect error\n\n", "<html>502</html>\n\n"].map(String::from);
    for fault in data.iter().chain(&lines) {
        for body in around(fault) {
            let outcome = chat(&[&body]);
            let (kind, message) = outcome.failure();
            assert_eq!(kind, MalformedReply, "{body}");
            assert!(message.ends_with(fault.trim_start_matches("data: ").trim_end()), "{message}");
        }
    }
}

#[test]
fn broken_json_in_mid_stream_fails() {
    for text in [r#"a"b"#, r"a\", r"\x", "a\tb"] {
        assert_eq!(chat(&[&token("a"), &token(text), STOP, DONE]).failure().0, MalformedReply, "{text}");
    }
}

#[test]
fn an_empty_error_field_beside_output_is_no_error() {
    for blank in ["null", "false", "0", r#""""#, "{ }", "[]", r#"{"code":0,"message":""}"#] {
        let chunk = event(&format!(r#"{{"choices":[{{"delta":{{"content":"a"}}}}],"error":{blank}}}"#));
        assert_eq!(chat(&[&chunk, &token(r#"{\"error\":1}"#), STOP]).answer(), r#"a{"error":1}"#, "{blank}");
    }
}

#[test]
fn a_finish_reason_can_be_a_failure() {
    let reasons =
        [r#""abort""#, r#""error""#, r#""cancelled""#, r#""timeout""#, r#"{"type":"abort"}"#, r#"{"error":"x"}"#];
    for reason in reasons {
        let last = event(&format!(r#"{{"choices":[{{"finish_reason":{reason}}}]}}"#));
        assert_eq!(chat(&[&token("a"), &last, DONE]).failure().0, StreamError, "{reason}");
    }
}

#[test]
fn a_completed_response_can_hold_a_failure() {
    for response in [r#"{"status":"failed"}"#, r#"{"status":"completed","error":{"message":"boom"}}"#] {
        let last = event(&format!(r#"{{"type":"response.completed","response":{response}}}"#));
        let body = event(r#"{"type":"response.output_text.delta","delta":"a"}"#) + &last;
        assert_eq!(from_body(Api::Responses, body).failure().0, StreamError, "{response}");
    }
}

#[test]
fn a_success_with_an_error_or_nothing_in_it_fails_on_every_api() {
    for &api in Api::VARIANTS {
        for body in ["", " \n", DONE, ": ping\n\n", "{}"] {
            let outcome = from_body(api, body);
            assert_eq!((outcome.failure().0, outcome.reply.chunks), (EmptyReply, 0), "{api}: {body:?}");
        }
        for error in ERRORS.iter().flat_map(|error| [(*error).to_owned(), event(error) + DONE]) {
            assert_eq!(from_body(api, &error).failure(), (StreamError, "boom"), "{api}: {error}");
        }
        assert_eq!(from_body(api, "<html>Sign in</html>").failure().0, MalformedReply);
    }
    assert_eq!(chat(&[&delta(r#"{"role":"assistant"}"#), STOP, DONE]).failure().0, EmptyReply);
}

#[test]
fn a_stream_needs_a_finish_reason_or_a_terminal_event() {
    let tokens = token("a").repeat(10);
    for tail in ["", "data: [DO", "data: {\"choi", "da"] {
        let outcome = chat(&[&tokens, tail]);
        let message = "the reply is incomplete: it ended with no finish reason and no terminal event";
        assert_eq!((outcome.failure(), outcome.reply.chunks), ((Truncated, message), 10), "{tail}");
        assert_eq!(chat(&[&tokens, STOP, tail]).end, Ok(()), "{tail}");
    }
    assert_eq!(chat(&[&tokens, DONE]).end, Ok(()));
}

#[test]
fn half_an_error_after_the_finish_reason_fails() {
    assert_eq!(chat(&[&token("a"), STOP, r#"data: {"error":{"mess"#]).failure().0, MalformedReply);
    assert_eq!(chat(&[&token("a"), STOP, r#"data: {"error": null,"usa"#]).end, Ok(()));
}

#[test]
fn every_input_needs_its_result() {
    let short = (Truncated, "1 embeddings came back for 2 inputs");
    for second in ["", ",null", r#",{"embedding":null}"#, r#",{"embedding":[]}"#] {
        let body = format!(r#"{{"data":[{{"embedding":[1]}}{second}]}}"#);
        assert_eq!(from_body(Api::Embeddings, body).failure(), short, "{second}");
    }
    assert_eq!(from_body(Api::Rerank, "[]").failure().0, EmptyReply);
    assert_eq!(from_body(Api::Rerank, r#"[{"error":"boom"}]"#).failure().0, StreamError);
}

#[test]
fn a_failing_status_keeps_its_code_its_message_and_its_connection() {
    let stream = token("a") + STOP;
    let bodies = [
        (ERRORS[0], "boom"),
        ("<h1>Busy</h1>\n", "<h1>Busy</h1>"),
        ("", "the server gave no message"),
        (&stream, stream.trim()),
    ];
    for (body, message) in bodies {
        for status in [302, 429, 503] {
            let outcome = from_wire(Api::Chat, sized(&format!("{status} No"), body.as_bytes()));
            assert_eq!((outcome.failure(), outcome.reply.chunks, outcome.reusable), ((Http, message), 0, true));
            assert_eq!(outcome.end.unwrap_err().status, Some(status));
        }
    }
}
