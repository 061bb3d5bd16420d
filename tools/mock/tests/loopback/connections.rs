use serde_json::json;

use crate::client::{COMPLETIONS, completion, on_both_drivers};

#[test]
fn the_last_allowed_reply_announces_the_close() {
    on_both_drivers("--max-requests 2", |mock| {
        let mut client = mock.connect();
        client.send(COMPLETIONS, &completion(1)).send(COMPLETIONS, &completion(1));
        let closes = [(); 2].map(|()| client.reply().unwrap().head.contains("connection: close"));
        assert_eq!(closes, [false, true]);
        assert!(client.is_closed_in_good_order());
    });
}

#[test]
fn an_idle_connection_is_closed_without_notice() {
    on_both_drivers("--idle-timeout 20ms", |mock| assert!(mock.connect().is_closed_in_good_order()));
}

#[test]
fn a_request_and_a_reply_may_outgrow_the_socket_buffers() {
    on_both_drivers("", |mock| {
        let mut request = completion(60_000);
        request["prompt"] = "word ".repeat(2_000_000).into();
        request["stream_options"] = json!({"include_usage": true});
        let body = mock.post(COMPLETIONS, &request).body;
        assert_eq!(body.matches(r#""text":" the""#).count(), 60_000);
        assert!(body.contains(r#""prompt_tokens":2000000,"#));
    });
}

#[test]
fn a_client_that_asks_first_is_told_to_send_its_body() {
    on_both_drivers("", |mock| {
        let mut client = mock.connect();
        client.send_raw("POST /v1/completions HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 13\r\n\r\n");
        assert!(client.head().unwrap().starts_with("HTTP/1.1 100 "));
        assert_eq!(client.send_raw(r#"{"prompt":""}"#).reply().unwrap().status, 200);
    });
}

#[test]
fn hanging_up_frees_a_slot_or_a_place_in_the_queue() {
    on_both_drivers("--ttft 1h --slots 1 --queue 2", |mock| {
        let [running, next, last] = [(); 3].map(|()| {
            let mut client = mock.connect();
            client.send(COMPLETIONS, &completion(1)).head().unwrap();
            client
        });
        mock.wait_for_load(1, 2);
        assert_eq!(mock.post(COMPLETIONS, &completion(1)).status, 503);
        drop(last);
        mock.wait_for_load(1, 1);
        drop(running);
        mock.wait_for_load(1, 0);
        drop(next);
        mock.wait_for_load(0, 0);
        assert_eq!(mock.get("/stats").json()["peak_in_flight"], 3);
    });
}
