//! `loadstone scenario`, shortened by a `user.conf`.

use loadstone_plan::Nanos;
use serde_json::json;

use crate::harness::{Ended, Invocation, Mock, json_lines, loadstone};

/// No pause of a loaded machine reaches these limits.
const LENIENT: &str = "*.*.min_duration = 0\n*.*.ttft_latency = 100000\n*.*.tpot_latency = 100000\n";
const LIMITS: &str = "benchmarks: {llama3.1-8b: {samples: 10, max_tokens: 4}}";

/// Twelve rows, of which the first ten are the performance set.
fn scenario(url: &str, words: &str, conf: &str) -> Invocation {
    let rows =
        (0..12).map(|row| json!({"tok_input": [100 + row, 7], "output": format!("a reference for row number {row}")}));
    loadstone(&format!("scenario {words} --url {url} --out out --benchmark llama3_1-8b"))
        .args("--dataset rows.json --user-conf user.conf --limits limits.yaml".split(' '))
        .file("rows.json", serde_json::Value::from_iter(rows).to_string())
        .file("user.conf", format!("{LENIENT}{conf}"))
        .file("limits.yaml", LIMITS)
}

/// The rows of the last `count` requests.
fn rows_sent(mock: &Mock, count: usize) -> Vec<u64> {
    let mut rows = Vec::from_iter(mock.last_bodies(count).iter().map(|body| body["prompt"][0].as_u64().unwrap() - 100));
    rows.sort_unstable();
    rows
}

fn offsets(ended: &Ended) -> Vec<Nanos> {
    let records = ended.records();
    records.iter().map(|record| record.due - records[0].due).collect()
}

#[test]
fn offline_sends_whole_passes_under_its_cap() {
    let mock = Mock::start("");
    let ended = scenario(&mock.url, "offline --max-in-flight 3", "*.Offline.min_query_count = 25").exits(0);
    assert_eq!(ended.served(30).peak_in_flight, 3);
    assert_eq!(offsets(&ended), [Nanos::ZERO; 30]);
    assert_eq!(rows_sent(&mock, 30), Vec::from_iter((0..10).flat_map(|row| [row; 3])));
    for body in mock.last_bodies(30) {
        assert_eq!((&body["max_tokens"], &body["temperature"], body.get("ignore_eos")), (&json!(4), &json!(0), None));
    }
    let summary = ended.read("out/scenario_summary.txt");
    assert!(ended.stdout.contains(&summary));
    for words in ["Result is : VALID", "max_in_flight : 3", "not verified by MLCommons Association.", "prefix caching"]
    {
        assert!(summary.contains(words), "`{words}` is not in:\n{summary}");
    }
    assert!(ended.summary().notes.iter().any(|note| note.contains("LoadGen was not used")));
}

#[test]
fn server_keeps_loadgens_schedule_and_its_plan_replays_it() {
    let mock = Mock::start("");
    let conf = "*.Server.min_query_count = 459\n*.Server.min_duration = 1184.575161";
    let ended = scenario(&mock.url, "server --target-qps 400", conf).exits(0).says("Result is : VALID");
    ended.served(460);
    let dues = offsets(&ended);
    assert_eq!([dues[1], dues[100], dues[459]], [4_609_135, 272_573_258, 1_184_575_161].map(Nanos));
    let plan = ended.path("out/plan.yaml");
    assert_eq!(offsets(&loadstone("run --out out").args([plan]).exits(0)), dues);
}

#[test]
fn a_missed_limit_is_invalid() {
    let mock = Mock::start("--ttft 20ms");
    scenario(&mock.url, "server --target-qps 400", "*.Server.ttft_latency = 19")
        .exits(4)
        .says("Result is : INVALID Performance constraints satisfied : NO")
        .says("error: the result is INVALID. TTFT at the 99.0th percentile");
}

#[test]
fn a_few_failures_are_invalid() {
    let mock = Mock::start("--fault status:500@0.05");
    scenario(&mock.url, "offline", "*.*.min_query_count = 40")
        .exits(4)
        .says("All queries succeeded : NO")
        .says("2 queries did not succeed");
}

#[test]
fn single_stream_meets_both_minimums() {
    let mock = Mock::start("");
    scenario(&mock.url, "single-stream", "*.*.min_query_count = 64").exits(0).says("percentile estimate").served(70);
    let timed = scenario(&mock.url, "single-stream", "*.*.min_query_count = 64\n*.*.min_duration = 2000").exits(0);
    assert!(timed.summary().stages.iter().all(|stage| stage.peak_in_flight <= 1));
    timed.says("Min duration satisfied : Yes");
    scenario(&mock.url, "single-stream", "*.*.min_query_count = 60").exits(4).says("needs 64 queries");
}

#[test]
fn accuracy_mode_sends_each_sample_once_and_keeps_its_output() {
    let mock = Mock::start("");
    for words in ["offline", "server --target-qps 500", "single-stream"] {
        let ended = scenario(&mock.url, &format!("{words} --mode accuracy"), "").exits(0);
        ended.served(12);
        assert_eq!(rows_sent(&mock, 12), Vec::from_iter(0..12));
        let (outputs, replies) = (ended.read("out/accuracy.jsonl"), json_lines(&ended.read("out/replies.jsonl")));
        let expected = (0..12).map(|row| {
            let reply = replies.iter().find(|reply| reply["conversation"] == row).unwrap();
            let reference = format!("a reference for row number {row}");
            json!({"sample_index": row, "output": reply["answer"], "other_output": "", "token_count": 4, "reference": reference})
        });
        assert_eq!(json_lines(&outputs), Vec::from_iter(expected));
        assert!(!ended.stdout.contains("Result is"));
    }
}

#[test]
fn an_output_keeps_its_rows_number_past_skipped_and_failed_rows() {
    let mock = Mock::start("--fault status:500@0.5");
    let rows = "prompt,reference\nfirst,A\n\" \",B\nthird,C\n";
    let words = format!("scenario single-stream --mode accuracy --max-error-rate 1 --url {}", mock.url);
    let ended = loadstone(&format!("{words} --benchmark gptj --output-tokens 2 --dataset rows.csv --out out"))
        .file("rows.csv", rows)
        .exits(4)
        .says("some samples have no output");
    let outputs = json_lines(&ended.read("out/accuracy.jsonl"));
    let labels = Vec::from_iter(outputs.iter().map(|line| json!([line["sample_index"], line["reference"]])));
    assert_eq!(labels, [json!([0, "A"]), json!([2, "C"])]);
    let sent = Vec::from_iter(mock.last_bodies(2).into_iter().map(|body| body["messages"][0]["content"].clone()));
    assert_eq!(sent, ["first", "third"]);
    let failed = Vec::from_iter(ended.records().iter().map(|record| record.error.is_some()));
    assert_eq!(Vec::from_iter(outputs.iter().map(|line| line["output"].is_null())), failed);
}

#[test]
fn a_dry_run_prints_the_plan_and_the_limits() {
    let ended = loadstone("scenario server --dry-run --benchmark llama3.1-8b --interactive --target-qps 10")
        .env("LOADSTONE_URL", "http://localhost")
        .env("LOADSTONE_INPUT_TOKENS", "8")
        .exits(0)
        .says("10/s for 13368 requests")
        .says("ttft_latency (ns) : 500000000");
    assert!(!ended.path("loadstone-results").exists());
    loadstone("scenario server --dry-run --benchmark llama9").exits(2).says("llama9 is unknown");
}
