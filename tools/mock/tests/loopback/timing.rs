use std::{fs, time::SystemTime};

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::client::{COMPLETIONS, Mock, completion, on_both_drivers};

const MS: u64 = 1_000_000;

/// The test gets a function that takes the lines logged since it was last called.
fn with_log(flags: &str, test: impl Fn(&Mock, &dyn Fn() -> Vec<Value>)) {
    let log = NamedTempFile::new().unwrap();
    let take_lines = || {
        let text = fs::read_to_string(log.path()).unwrap();
        log.as_file().set_len(0).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    on_both_drivers(&format!("{flags} --log {}", log.path().display()), |mock| test(mock, &take_lines));
}

fn times(line: &Value) -> (u64, Vec<u64>) {
    (line["arrived_ns"].as_u64().unwrap(), serde_json::from_value(line["token_ns"].clone()).unwrap())
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

#[test]
fn the_log_and_the_stats_tell_the_same_true_story() {
    with_log("--ttft 5ms --itl 2ms", |mock, take_lines| {
        let before = now();
        mock.post("/v1/completions?a=b", &completion(3));
        let (after, line) = (now(), take_lines().remove(0));
        assert_eq!((&line["path"], &line["body"]), (&"/v1/completions?a=b".into(), &completion(3)));
        assert!(line["headers"]["content-length"].is_string());

        let (arrived, tokens) = times(&line);
        assert!(before <= arrived && tokens.len() == 3 && tokens[2] <= after, "{line}");
        assert!(tokens.iter().zip([5, 7, 9]).all(|(sent, due)| *sent >= arrived + due * MS), "{line}");

        let stats = mock.get("/stats").json();
        assert_eq!(["requests", "tokens", "connections"].map(|key| stats[key].as_u64().unwrap()), [1, 3, 2]);
        for (key, nanos) in [
            ("ttft_us", tokens[0] - arrived),
            ("tpot_us", (tokens[2] - tokens[0]) / 2),
            ("e2e_us", tokens[2] - arrived),
        ] {
            assert!((stats[key]["mean"].as_f64().unwrap() - nanos as f64 / 1e3).abs() < 0.1, "{key}: {stats} {line}");
        }
    });
}

#[test]
fn one_slot_serves_requests_one_after_another() {
    with_log("--ttft 4ms --itl 1ms --slots 1", |mock, take_lines| {
        let mut clients = [(); 4].map(|()| mock.connect());
        clients.iter_mut().for_each(|client| _ = client.send(COMPLETIONS, &completion(2)));
        assert!(clients.iter_mut().all(|client| client.reply().unwrap().status == 200));
        let lines: Vec<_> = take_lines().iter().map(times).collect();
        assert_eq!(lines.len(), 4);
        for (turn, (_, tokens)) in (1..).zip(&lines) {
            assert!(tokens[1] >= lines[0].0 + turn * 5 * MS, "{lines:?}");
        }
    });
}

#[test]
fn tokens_share_one_write_when_buffered_or_without_a_gap() {
    for flags in ["--ttft 1ms --itl 1ms --buffer", "--ttft 4ms --itl 0"] {
        with_log(flags, |mock, take_lines| {
            mock.post(COMPLETIONS, &completion(4));
            let (arrived, tokens) = times(&take_lines()[0]);
            assert_eq!(tokens, [tokens[0]; 4]);
            assert!(tokens[0] >= arrived + 4 * MS);
        });
    }
}

#[test]
fn the_role_chunk_does_not_wait_for_the_first_token() {
    on_both_drivers("--ttft 1h", |mock| {
        let mut client = mock.connect();
        client.send("/v1/chat/completions", &serde_json::json!({"messages": [], "stream": true})).head().unwrap();
        assert!(client.chunk().unwrap().contains(r#""role":"assistant""#));
    });
}
