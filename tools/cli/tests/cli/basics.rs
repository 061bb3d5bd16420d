//! The main job: each API, the summary's fixed keys, stages, seeds and the closed loop.

use std::collections::BTreeSet;

use loadstone_plan::Phase;
use loadstone_results::{Stop, Verdict};
use serde_json::{Value, json};

use crate::harness::{DRIVERS, Mock, loadstone, run, small_run};

#[test]
fn the_demo_sweeps_up_to_20000_a_second() {
    let summary = loadstone("demo --out out").exits(0).says("20000/s").summary();
    let rates = Vec::from_iter(summary.stages.iter().map(|stage| stage.rate.requested));
    assert_eq!(rates, [200.0, 2000.0, 20000.0].map(Some));
    assert!(summary.verdict <= Verdict::ClientLimited);
    assert!(summary.stages.iter().all(|stage| stage.all.requests.succeeded > 0));
    assert!(summary.stages[0].all.ms.ttft.unwrap().min >= 100.0);
}

#[test]
fn every_generating_api_is_measured_streamed_and_whole() {
    let mock = Mock::start("--ttft 20ms --itl 5ms");
    let apis = [
        ("chat", "chat/completions"),
        ("completions", "completions"),
        ("responses", "responses"),
        ("messages", "messages"),
    ];
    for driver in DRIVERS {
        for (api, route) in apis {
            for streamed in [true, false] {
                let whole = if streamed { "" } else { "--no-stream" };
                let flags = format!("--api {api} {whole} --driver {driver} --concurrency 3 --requests 6");
                let all = small_run(&mock.url, &flags).exits(0).served(6).all;
                assert_eq!((all.tokens.input, all.tokens.output), (48, 24), "{flags}");
                assert!(all.ms.e2e.unwrap().min >= 35.0, "{flags}: {:?}", all.ms.e2e);
                assert_eq!(all.ms.ttft.map(|ttft| ttft.min >= 20.0), streamed.then_some(true), "{flags}");
                assert_eq!(all.ms.itl.map(|gaps| gaps.count), streamed.then_some(18), "{flags}");
                assert_eq!(mock.requests().last().unwrap()["path"], format!("/v1/{route}"));
            }
        }
    }
}

#[test]
fn embeddings_and_rerank_send_batches_and_have_no_token_times() {
    let mock = Mock::start("--ttft 10ms");
    for (scenario, field, tokens) in [("E(8)", "input", 3 * 8), ("R(8,2)", "documents", 3 * 8 + 2)] {
        let flags = format!("--scenario {scenario} --batch-size 3 --concurrency 2 --requests 4");
        let all = run(&mock.url, &flags).exits(0).served(4).all;
        assert_eq!((all.tokens.input, all.tokens.output), (4 * tokens, 0), "{scenario}");
        assert_eq!((all.ms.ttft, all.ms.tpot, all.ms.itl), (None, None, None));
        assert!(all.ms.e2e.unwrap().min >= 10.0);
        assert_eq!(mock.last_bodies(1)[0][field].as_array().unwrap().len(), 3);
    }
}

#[test]
fn the_summary_has_the_keys_that_outside_checks_rely_on() {
    let mock = Mock::start("--fault status:404@0.05");
    let ended = small_run(&mock.url, "--rate 200 --requests 40 --driver epoll --cores 1").exits(0);
    let summary: Value = serde_json::from_str(&ended.read("out/summary.json")).unwrap();
    assert_eq!(summary["format"], 1);
    assert!(summary["verdict"] == "valid" || summary["verdict"] == "client_limited");
    assert!(summary["reasons"][0].is_string());
    assert_eq!((&summary["client"]["driver"], &summary["client"]["cores"]), (&json!("epoll"), &json!(1)));
    assert!(summary["client"]["timestamps"] == "kernel" || summary["client"]["timestamps"] == "user");

    let stage = &summary["stages"][0];
    assert_eq!(stage["requests"], json!({"scheduled": 40, "succeeded": 38, "failed": 2, "cancelled": 0, "unsent": 0}));
    assert_eq!((&stage["errors"][0]["kind"], &stage["errors"][0]["count"]), (&json!("http_404"), &json!(2)));
    assert!(stage["errors"][0]["example"].is_string());
    assert_eq!(stage["rate"]["requested"], 200.0);
    assert!(stage["rate"]["achieved"].as_f64() > Some(0.0) && stage["peak_in_flight"].as_u64() >= Some(1));
    assert_eq!((&stage["tokens"]["input"], &stage["tokens"]["output"]), (&json!(38 * 8), &json!(38 * 4)));
    let lag = (summary["client"]["timestamps"] == "kernel").then_some("read_lag");
    let metrics = ["schedule_delay", "ttft", "tpot", "itl", "e2e", "ttft_from_due", "e2e_from_due"];
    for metric in metrics.into_iter().chain(lag) {
        let stats = &stage["ms"][metric];
        let ranks = ["min", "p50", "p90", "p95", "p99", "p999", "max"].map(|key| stats[key].as_f64().unwrap());
        assert!(ranks.is_sorted() && stats["count"].as_u64() >= Some(38), "{metric}: {stats}");
        assert!((ranks[0]..=ranks[6]).contains(&stats["mean"].as_f64().unwrap()), "{metric}: {stats}");
    }
}

#[test]
fn stages_run_in_the_order_given_and_one_after_another() {
    let mock = Mock::start("");
    let ended = small_run(&mock.url, "--rate 200,50,100 --arrival even --duration 200ms").exits(0);
    let stages = ended.summary().stages;
    let loads = Vec::from_iter(stages.iter().map(|stage| (stage.rate.requested, stage.all.requests.scheduled)));
    assert_eq!(loads, [(Some(200.0), 40), (Some(50.0), 10), (Some(100.0), 20)]);
    assert!(stages.iter().all(|stage| stage.stopped_by == Stop::Duration));
    assert!(ended.records().is_sorted_by_key(|record| record.stage));
}

/// The sorted bodies that a server gets from one run for each of `runs`.
fn bodies(runs: &[&str]) -> Vec<String> {
    let mock = Mock::start("");
    for flags in runs {
        let load = "--no-probe --model mock --scenario U(8,40)/(1,4) --rate 400 --requests 30";
        run(&mock.url, &format!("{load} {flags}")).exits(0);
    }
    let mut bodies = Vec::from_iter(mock.last_bodies(30).iter().map(Value::to_string));
    bodies.sort();
    assert_eq!(mock.requests().len(), 30);
    bodies
}

#[test]
fn a_seed_gives_the_same_requests_on_any_number_of_cores_or_shards() {
    let alone = bodies(&["--seed 7 --cores 1"]);
    assert_eq!(BTreeSet::from_iter(&alone).len(), 30);
    assert_eq!(bodies(&["--seed 7 --cores 2"]), alone);
    assert_eq!(bodies(&["--seed 7 --shard 0/3", "--seed 7 --shard 1/3 --cores 2", "--seed 7 --shard 2/3"]), alone);
    assert!(bodies(&["--seed 8"]).iter().all(|body| !alone.contains(body)));
}

#[test]
fn prompts_are_fresh_in_each_run_and_stage_until_the_saved_plan_replays_them() {
    let mock = Mock::start("");
    let flags = "--no-probe --model mock --concurrency 1,1 --requests 5";
    small_run(&mock.url, flags).exits(0);
    let second = small_run(&mock.url, flags).exits(0);
    let sent = mock.last_bodies(20);
    assert_eq!(BTreeSet::from_iter(sent.iter().map(Value::to_string)).len(), 20);
    second.then("run out/plan.yaml --out again").exits(0);
    assert_eq!(mock.requests().len(), 30);
    assert_eq!(mock.last_bodies(10), sent[10..]);
}

#[test]
fn the_server_sees_exactly_as_many_requests_in_flight_as_there_are_users() {
    // A reply is slow enough for every user's request to be there at once.
    let mock = Mock::start("--ttft 300ms");
    for (driver, cores) in [("auto", 1), ("auto", 2), ("epoll", 2)] {
        let flags = format!("--no-probe --model mock --concurrency 45 --requests 90 --driver {driver} --cores {cores}");
        let stage = small_run(&mock.url, &flags).exits(0).served(90);
        assert_eq!((stage.peak_in_flight, stage.rate.requested), (45, None), "{flags}");
        assert_eq!(mock.stats()["peak_in_flight"], 45, "{flags}");
    }
}

#[test]
fn warm_up_and_cool_down_are_sent_and_recorded_but_not_counted() {
    let mock = Mock::start("");
    let flags = "--no-probe --model mock --rate 50 --arrival even --warmup 200ms --duration 200ms --cooldown 100ms";
    let ended = small_run(&mock.url, flags).exits(0);
    assert_eq!(ended.served(10).all.ms.ttft.unwrap().count, 10);
    let records = ended.records();
    let count = |phase| records.iter().filter(|record| record.phase == phase).count();
    assert_eq!([Phase::Warmup, Phase::Measured, Phase::Cooldown].map(count), [10, 10, 5]);
    assert!(mock.requests().len() >= 20);
}

#[test]
fn the_load_waits_for_its_start_time() {
    let (mock, start) = (Mock::start(""), jiff::Timestamp::now() + jiff::SignedDuration::from_millis(700));
    small_run(&mock.url, &format!("--concurrency 1 --requests 1 --start-at {start}")).exits(0).served(1);
    let arrived = mock.requests().last().unwrap()["arrived_ns"].as_i64().unwrap();
    // A millisecond allows for the mapping between the two clocks.
    assert!(i128::from(arrived) >= start.as_nanosecond() - 1_000_000);
}

#[test]
fn without_out_the_result_goes_to_a_new_folder_that_is_named() {
    let mock = Mock::start("");
    let ended = loadstone(&format!("run --url {} --scenario D(8,4) --concurrency 1 --requests 1", mock.url)).exits(0);
    let folder = ended.stdout.split_whitespace().find(|word| word.starts_with("loadstone-results/")).unwrap();
    assert!(ended.path(folder).join("summary.json").exists());
}
