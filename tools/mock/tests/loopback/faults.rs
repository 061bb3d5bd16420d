use std::io::ErrorKind;

use serde_json::json;

use crate::client::{COMPLETIONS, Mock, completion, on_both_drivers};

fn with_fault(kind: &str, test: impl Fn(&Mock)) {
    on_both_drivers(&format!("--fault {kind} --fault-after 0"), test);
}

#[test]
fn a_share_of_requests_fails_after_the_probe() {
    on_both_drivers("--fault status:429@0.5", |mock| {
        let statuses = [(); 5].map(|()| mock.post(COMPLETIONS, &completion(1)).status);
        assert_eq!(statuses, [200, 200, 429, 200, 429]);
    });
}

#[test]
fn some_faults_hide_in_a_well_framed_200() {
    for (kind, finish_reasons, errors, done) in [
        ("truncate", json!([null, null]), json!([]), false),
        ("error", json!([null, null]), json!([500]), true),
        ("short", json!([null, "stop"]), json!([]), true),
        ("empty", json!([]), json!([]), false),
    ] {
        with_fault(kind, |mock| {
            let reply = mock.post(COMPLETIONS, &completion(4));
            assert_eq!(reply.status, 200);
            assert_eq!(reply.each("/choices/0/finish_reason"), finish_reasons);
            assert_eq!(reply.each("/error/code"), errors);
            assert_eq!(reply.body.contains("[DONE]"), done);
        });
    }
}

#[test]
fn a_reply_that_is_not_streamed_fails_in_the_same_ways() {
    let body = |mock: &Mock| mock.post(COMPLETIONS, &json!({"prompt": "a"})).body;
    with_fault("truncate", |mock| {
        assert!(serde_json::from_str::<serde_json::Value>(&body(mock)).unwrap_err().is_eof())
    });
    with_fault("error", |mock| assert!(body(mock).starts_with(r#"{"error":"#)));
    with_fault("short", |mock| assert!(body(mock).contains(r#""completion_tokens":8"#)));
    with_fault("empty", |mock| assert_eq!(body(mock), ""));
}

#[test]
fn a_reset_comes_before_any_byte_or_after_half_the_tokens() {
    with_fault("reset", |mock| {
        let error = mock.connect().send(COMPLETIONS, &completion(2)).head().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    });
    with_fault("reset-midway", |mock| {
        let mut client = mock.connect();
        client.send(COMPLETIONS, &completion(2)).head().unwrap();
        assert!(client.chunk().unwrap().contains(" the"));
        assert_eq!(client.chunk().unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_stall_holds_its_slot_until_the_client_leaves() {
    for (kind, tokens) in [("stall", 0), ("stall-midway", 2)] {
        with_fault(kind, |mock| {
            let mut client = mock.connect();
            client.send(COMPLETIONS, &completion(4)).head().unwrap();
            mock.wait_for_load(1, 0);
            drop(client);
            mock.wait_for_load(0, 0);
            let stats = mock.get("/stats").json();
            assert_eq!([&stats["tokens"], &stats["e2e_us"]], [&json!(tokens), &json!(null)]);
        });
    }
}
