//! Failing servers: how each failure is counted, and what it does to the verdict and the exit status.

use loadstone_results::{Stop, Verdict};

use crate::harness::{DRIVERS, Mock, errors, small_run};

/// Every reply is staged, as no probe comes first.
const UNPROBED: &str = "--no-probe --model mock";

#[test]
fn each_fault_is_counted_under_its_kind_and_left_out_of_the_figures() {
    let cases = [
        ("status:500", "http_500", "http_500"),
        ("status:429", "http_429", "http_429"),
        ("reset-midway", "truncated", "truncated"),
        ("truncate", "truncated", "malformed_reply"),
        ("error", "stream_error", "stream_error"),
        ("empty", "empty_reply", "empty_reply"),
    ];
    for driver in DRIVERS {
        for (fault, streamed, whole) in cases {
            let mock = Mock::start(&format!("--fault {fault}@0.25 --fault-after 0"));
            for (mode, kind) in [("", streamed), ("--no-stream", whole)] {
                let flags = format!("{UNPROBED} {mode} --driver {driver} --concurrency 2 --requests 12");
                let stage = small_run(&mock.url, &flags).exits(3).says(kind).stage();
                assert_eq!(errors(&stage), [(kind, 3)], "{fault} {flags}");
                assert_eq!((stage.all.requests.succeeded, stage.all.tokens.output), (9, 36), "{fault} {flags}");
                assert_eq!((stage.all.ms.e2e.unwrap().count, stage.verdict), (9, Verdict::ServerFailed));
                assert_eq!(mock.stats()["requests"], 12, "{fault} {flags}");
            }
        }
    }
}

#[test]
fn a_server_that_resets_every_request_gets_each_at_most_twice() {
    let mock = Mock::start("--fault reset --fault-after 0");
    for driver in DRIVERS {
        let flags = format!("{UNPROBED} --driver {driver} --concurrency 2 --requests 6");
        let stage = small_run(&mock.url, &flags).exits(3).stage();
        assert_eq!(errors(&stage), [("connection_closed", 6)]);
        assert_eq!(mock.stats()["requests"], 6 + stage.replies.resent);
    }
}

#[test]
fn resets_that_a_resend_made_good_are_still_reported() {
    let mock = Mock::start("--fault reset@0.25");
    let ended = small_run(&mock.url, "--concurrency 1 --requests 20 --max-error-rate 100%").exits(0);
    assert!(ended.stage().replies.resent > 0);
    ended.gives_reason("again");
}

#[test]
fn a_stall_fails_by_the_timeout_that_fired() {
    for (fault, flag, kind) in [
        ("stall", "--first-token-timeout", "first_token_timeout"),
        ("stall-midway", "--idle-timeout", "idle_timeout"),
        ("stall-midway", "--timeout", "total_timeout"),
    ] {
        let mock = Mock::start(&format!("--fault {fault} --fault-after 0"));
        for driver in DRIVERS {
            let flags = format!("{UNPROBED} --driver {driver} --concurrency 2 --requests 2 {flag} 100ms");
            let ended = small_run(&mock.url, &flags).exits(3).says(flag);
            assert_eq!(errors(&ended.stage()), [(kind, 2)]);
            assert!(ended.records().iter().all(|record| record.total.0 >= 100.0));
        }
    }
}

#[test]
fn what_outlasts_the_drain_is_cancelled_and_not_failed() {
    let mock = Mock::start("--fault stall-midway --fault-after 4");
    let ended = small_run(&mock.url, &format!("{UNPROBED} --rate 100 --requests 6 --drain 1s")).exits(0);
    let requests = ended.stage().all.requests;
    assert_eq!((requests.succeeded, requests.cancelled, requests.failed), (4, 2, 0));
    ended.gives_reason("cancelled");
}

#[test]
fn short_replies_are_shown_and_fail_only_on_request() {
    let mock = Mock::start("--fault short@0.5 --fault-after 0");
    let flags = format!("{UNPROBED} --concurrency 1 --requests 8");
    let ended = small_run(&mock.url, &flags).exits(0);
    let stage = ended.served(8);
    assert_eq!((stage.replies.short, stage.replies.finish_reasons["stop"], stage.all.tokens.output), (4, 4, 24));
    ended.gives_reason("short");
    let strict = small_run(&mock.url, &format!("{flags} --fail-short")).exits(3);
    assert_eq!(errors(&strict.stage()), [("short_reply", 4)]);
}

#[test]
fn the_server_has_failed_only_above_the_error_rate_allowed() {
    for (share, flag, code) in [(0.1, "", 0), (0.15, "", 3), (0.15, "--max-error-rate 20%", 0)] {
        let mock = Mock::start(&format!("--fault status:500@{share} --fault-after 0"));
        let ended = small_run(&mock.url, &format!("{UNPROBED} --concurrency 2 --requests 20 {flag}")).exits(code);
        ended.gives_reason("http_500");
    }
}

#[test]
fn shedding_after_a_healthy_stage_is_marked_and_does_not_fail_the_run() {
    for (fault, healthy, code, shed) in [("429", 10, 0, 5), ("503", 10, 0, 5), ("500", 10, 3, 0), ("429", 0, 3, 0)] {
        let mock = Mock::start(&format!("--fault status:{fault}@0.5 --fault-after {healthy}"));
        let ended = small_run(&mock.url, &format!("{UNPROBED} --concurrency 1,2 --requests 10")).exits(code);
        let last = ended.summary().stages.pop().unwrap();
        assert_eq!((last.all.requests.failed, last.shed), (5, shed), "{fault} after {healthy}");
    }
}

#[test]
fn a_stop_condition_ends_the_run_before_its_later_stages() {
    let mock = Mock::start("--fault status:500@0.5");
    for (flag, stop) in [("--stop-errors 3", Stop::Errors), ("--stop-error-rate 20%", Stop::ErrorRate)] {
        let ended = small_run(&mock.url, &format!("{UNPROBED} --rate 200,200 --duration 100s {flag}")).exits(3);
        assert_eq!(ended.stage().stopped_by, stop);
        ended.gives_reason("stopped early");
    }
}

#[test]
fn a_queue_that_keeps_growing_stops_the_run_on_request() {
    let mock = Mock::start("--slots 1 --ttft 17ms");
    let ended = small_run(&mock.url, "--rate 100,100 --duration 100s --drain 100ms --stop-saturated").exits(0);
    let stage = ended.stage();
    assert_eq!((stage.stopped_by, stage.saturated), (Stop::Saturated, true));
}

#[test]
fn a_missed_objective_exits_4_unless_the_server_failed() {
    let mock = Mock::start("--ttft 20ms");
    let judged = |mock: &Mock, slo: &str| small_run(&mock.url, &format!("--concurrency 2 --requests 4 --slo {slo}"));
    let met = judged(&mock, "ttft.p99=100s,error_rate=0%").exits(0).served(4).all.slo.unwrap();
    assert_eq!((met.met, met.attainment), (true, 1.0));
    let missed = judged(&mock, "ttft.p99=100s --slo e2e.p50=10ms").exits(4).says("e2e.p50").served(4).all.slo.unwrap();
    assert_eq!((missed.attainment, missed.goodput), (0.0, 0.0));
    assert_eq!(Vec::from_iter(missed.objectives.iter().map(|judged| judged.met)), [true, false]);
    judged(&Mock::start("--fault status:500@0.5"), "error_rate=1%").exits(3);
}

#[test]
fn a_reply_without_usage_is_estimated_and_labelled_so() {
    let mock = Mock::start("--no-usage");
    for mode in ["", "--no-stream"] {
        let ended = small_run(&mock.url, &format!("--concurrency 1 --requests 3 {mode}")).exits(0);
        let stage = ended.served(3);
        assert_eq!((stage.replies.output_counted_by["estimate"], stage.all.tokens.output), (3, 12));
        ended.gives_reason("--tokenizer");
    }
}

#[test]
fn a_reply_without_usage_is_counted_with_the_tokenizer_if_there_is_one() {
    let words = ["[UNK]".into(), "the".into()].into_iter().chain((0..300).map(|number| format!("word{number}")));
    let tokenizer = serde_json::json!({
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {
            "type": "WordLevel",
            "unk_token": "[UNK]",
            "vocab": serde_json::Map::from_iter(words.zip((0..).map(serde_json::Value::from))),
        },
    });
    // Counting chunks would give half the tokens.
    let mock = Mock::start("--no-usage --tokens-per-chunk 2");
    let invocation = small_run(&mock.url, "--concurrency 1 --requests 3 --tokenizer .");
    let stage = invocation.file("tokenizer.json", tokenizer.to_string()).exits(0).served(3);
    assert_eq!((stage.replies.output_counted_by["tokenizer"], stage.all.tokens.output), (3, 12));
    assert_eq!(stage.all.tokens.input, 24);
}

#[test]
fn only_a_buffered_stream_is_flagged_as_buffered() {
    let flags = "--concurrency 2 --requests 2";
    let ended = small_run(&Mock::start("--itl 10ms --buffer").url, flags).exits(0);
    assert_eq!(ended.served(2).replies.buffered, 2);
    ended.gives_reason("buffered");
    assert_eq!(small_run(&Mock::start("--itl 150ms").url, flags).exits(0).served(2).replies.buffered, 0);
}
