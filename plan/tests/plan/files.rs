use clap::{Args, Command};
use loadstone_plan::{Nanos, Plan, Rate};
use serde_json::json;

use crate::{BASE, assert_says, check, refusal};

fn refused(lines: &str) -> String {
    refusal(check(&format!("{BASE}{lines}"), &[]))
}

#[test]
fn every_flag_is_a_key() {
    let schema = Plan::schema();
    for flag in Plan::augment_args(Command::new("run")).get_arguments() {
        let key = flag.get_long().unwrap().replace('-', "_").replace("header", "headers");
        assert!(schema["properties"][key.replace("session_headers", "session_header")].is_object(), "{key}");
    }
}

#[test]
fn an_unknown_key_gets_its_line_and_the_nearest_valid_one() {
    for (lines, line, nearest) in [
        ("durration: 5s", 4, "duration"),
        ("# note\n\nMax-In-Flight: 5", 6, "max_in_flight"),
        ("header: {a: b}", 4, "headers"),
        ("classes:\n  - name: a\n  - name: b\n    wieght: 2", 7, "weight"),
        ("stages:\n  - rate: 1\n  - concurency: 2", 6, "concurrency"),
    ] {
        assert_says(&refused(lines), &[&format!("line {line}: unknown key"), &format!("one is `{nearest}`")]);
    }
}

#[test]
fn a_misplaced_key_is_told_where_it_goes() {
    assert_says(&refused("classes:\n  - seed: 1"), &["line 5", "`seed`", "top of the plan"]);
    assert_says(&refused("classes: [{scenario: D(8,4)}]"), &["line 4", "in quotes"]);
    assert_says(
        &refused("no_stream: true\nclasses:\n  - no_stream: false"),
        &["line 6", "cannot turn `no_stream` off"],
    );
}

#[test]
fn a_bad_value_gets_its_line_and_key() {
    for (lines, parts) in [
        ("duration: 10", ["line 4, `duration`", "`10`", "10s"]),
        ("requests: many", ["line 4, `requests`", "whole number", "digits"]),
        ("strict: maybe", ["line 4, `strict`", "true", "false"]),
        ("classes: {name: a}", ["line 4, `classes`", "list", "`- `"]),
        ("classes: [{weight: .nan}]", ["line 4, `weight`", "write", "a number"]),
        ("speed: inf", ["line 4, `speed`", "write", "a number"]),
        ("concurrency: 1,024", ["line 4, `concurrency`", "1,024", "without them"]),
        ("slo:\n  - ttft.p99=1s\n  - ttft=1s", ["line 6, `slo`", "`ttft=1s`", "ttft.p99"]),
        ("classes:\n  - name: a\n    api: chta", ["line 6, `api`", "chta", "completions"]),
        ("stages:\n  - {rate: 1, warmup: x, burst: 2}", ["line 5, `warmup`", "`x`", "unit"]),
        ("tools: absent.json", ["line 4, `tools`", "neither JSON", "file"]),
    ] {
        assert_says(&refused(lines), &parts);
    }
    assert_says(&refused("seed:\u{a0}1\nturns: 2"), &["line 4", "no-break space"]);
    assert_says(&refused("rate: 6"), &["line 4", "rate"]);
    assert_says(&refused("stages: [{rate: 1}, {requests: 0}]"), &["item 2 of `stages`", "--requests 0"]);
    assert_says(&refused("classes: [{name: a, weight: 0}]"), &["class `a`", "weight 0"]);
    assert_says(&refused("classes: [{name: a}, {name: a}]"), &["two classes are named `a`"]);
}

#[test]
fn a_list_is_a_value_a_sequence_or_text_with_commas() {
    for (yaml, rates) in [("2", &[2.0][..]), ("[1, 2.5]", &[1.0, 2.5]), ("1,inf", &[1.0, f64::INFINITY]), ("", &[])] {
        let plan = Plan::from_yaml(&format!("rate: {yaml}\n")).unwrap();
        assert_eq!(Vec::from_iter(plan.load.rate.iter().map(|Rate(rate)| *rate)), rates, "{yaml}");
    }
}

#[test]
fn a_key_with_no_value_is_not_set() {
    let empty = format!("{BASE}headers:\nclasses:\nstages:\nduration:\nslo:\ntools:\nmodel:\n");
    assert_eq!(check(&empty, &[]).unwrap().yaml, check(BASE, &[]).unwrap().yaml);
}

#[test]
fn text_that_looks_like_another_type_stays_text() {
    let plan =
        Plan::from_yaml("model: 3.10\nheaders: {x-id: 012}\noutput_schema: {required: [x, y]}\nstrict: yes").unwrap();
    assert_eq!(plan.traffic.model.as_deref(), Some("3.10"));
    assert_eq!(plan.traffic.headers[0].value, "012");
    assert_eq!(plan.traffic.output_schema.unwrap().0, json!({"required": ["x", "y"]}));
    assert!(plan.gates.strict);
}

#[test]
fn paths_are_taken_from_the_files_folder() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    std::fs::write(path("tools.json"), r#"[{"name": "f"}]"#).unwrap();
    let yaml =
        "\u{feff}dataset: a.csv\r\ntrace: hf://datasets/a/b/c\r\ntokenizer: a/b\r\nclasses:\r\n- tools: tools.json\r\n";
    std::fs::write(path("plan.yaml"), yaml).unwrap();
    let plan = Plan::from_file(&path("plan.yaml")).unwrap();
    assert_eq!(plan.traffic.dataset.as_deref(), path("a.csv").to_str());
    assert_eq!(plan.replay.trace.as_deref(), Some("hf://datasets/a/b/c"));
    assert_eq!(plan.client.tokenizer.as_deref(), Some("a/b"));
    assert_eq!(plan.classes[0].tools.as_ref().unwrap().0, json!([{"name": "f"}]));
}

#[test]
fn the_saved_plan_replays_the_same_run() {
    let yaml = r#"
url: [http://localhost:8000, "http://[::1]:8001/v1"]
source_address: 127.0.0.2
model: "1.50"
input_tokens: lognormal(500,300,max=2000)
output_tokens: 16
think_time: 1s..1m 30s
slo: [ttft.p99.9=1500us, error_rate=0.1%]
extra_body: {stop: ["no", "1", "a: b", "x\ny"], ignore_eos: null, temperature: 0.7}
warmup: 1.5s
out: here
start_at: 2030-01-01T00:00:00Z
classes: [{name: "true", turns: 3, weight: 0.5, prefix_ratio: 25%}, {}]
stages: [{rate: [1, 2], arrival: "gamma:0.5"}, {rate: inf, requests: 9, warmup: 0s}, {concurrency: 4}]
"#;
    let first = Plan::from_yaml(yaml).unwrap().check(u64::MAX).unwrap();
    let again = check(&first.yaml, &[]).unwrap();
    let mut expected = first.plan.clone();
    (expected.client.out, expected.client.start_at) = (None, None);
    assert_eq!(json!(again.plan), json!(expected));
    assert_eq!((again.seed, &again.stages), (u64::MAX, &first.stages));
    assert_eq!(Vec::from_iter(again.stages.iter().map(|stage| stage.warmup)), [1500, 1500, 0, 1500].map(Nanos::millis));
}
