//! Bad input, dry runs and variables: all that is settled before a connection is made.

use crate::harness::{EVENTS, Mock, Scripted, loadstone, run, small_run, stream};

fn watchful_server() -> Scripted {
    Scripted::answering(|_| stream("", EVENTS))
}

#[test]
fn bad_input_exits_2_naming_the_fault_with_no_load_and_no_folder() {
    let server = watchful_server();
    let cases: [(&str, &[&str]); 20] = [
        ("--scenario D(8,4)", &["--rate", "--concurrency"]),
        ("--rate 1", &["--scenario"]),
        ("--scenario D(8 --rate 1", &["--scenario", "D(8"]),
        ("--scenario D(0,4) --rate 1", &["--scenario", "D(0,4)"]),
        ("--scenario D(8,4) --rate -5", &["--rate", "-5"]),
        ("--scenario D(8,4) --rate NaN", &["--rate", "NaN"]),
        ("--scenario D(8,4) --rate 1 --concurrency 1", &["--rate", "--concurrency"]),
        ("--scenario D(8,4) --concurrency 0", &["--concurrency 0"]),
        ("--scenario D(8,4) --rate 1 --duration soon", &["--duration", "soon"]),
        ("--scenario D(8,4) --rate 1 --api chats", &["--api", "chats", "completions"]),
        ("--scenario D(8,4) --rate 1 --slo ttft=1s", &["--slo", "ttft.p99=200ms"]),
        ("--scenario D(8,4) --rate 1 --seed 1 --shard 2/2", &["--shard", "2/2"]),
        ("--scenario D(8,4) --rate 1 --no-probe", &["--no-probe", "--model"]),
        ("--scenario D(8,4) --rate 1 --tokenizer ./absent", &["--tokenizer", "absent"]),
        ("--scenario D(8,4) --rate 1 --api-key-file absent", &["--api-key-file", "absent"]),
        ("--scenario D(8,4) --rate 1 --durration 1s", &["--durration", "--duration"]),
        ("--rate 1 --dataset absent.jsonl", &["absent.jsonl"]),
        ("--trace broken.jsonl", &["broken.jsonl", "line 2"]),
        ("absent.yaml", &["absent.yaml"]),
        ("misspelt.yaml", &["line 2", "concurency", "concurrency"]),
    ];
    for (flags, expected) in cases {
        let invocation = run(&server.url, flags).file("misspelt.yaml", "scenario: D(8,4)\nconcurency: 1\n").file(
            "broken.jsonl",
            "{\"timestamp\": 0, \"input_length\": 8, \"output_length\": 4}\n{\"timestamp\": 1}\n",
        );
        let ended = expected.iter().fold(invocation.exits(2), |ended, words| ended.says(words));
        assert!(!ended.path("out").exists(), "{flags}");
    }
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_missing_or_unusable_url_exits_2() {
    let server = watchful_server();
    loadstone("run --scenario D(8,4) --rate 1").exits(2).says("--url");
    for url in [server.url.replace("http://", ""), server.url.replace("http", "ftp")] {
        small_run(&url, "--rate 1").exits(2).says("--url").says("http://");
    }
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_folder_that_holds_a_result_is_never_overwritten() {
    let server = watchful_server();
    let first = server.run("--concurrency 1 --requests 2").exits(0);
    let files = || ["out/summary.json", "out/requests.arrows"].map(|name| std::fs::read(first.path(name)).unwrap());
    let before = files();
    first.then("run out/plan.yaml --out out").exits(2).says("--out").says("already holds a result");
    first.then("demo --out out").exits(2).says("already holds a result");
    assert_eq!((files(), server.requests().len()), (before, 2));
}

#[test]
fn out_may_be_an_empty_folder_but_not_a_file() {
    let server = watchful_server();
    server.run("--concurrency 1 --requests 1").file("out", "mine").exits(2).says("--out");
    assert_eq!(server.connections(), 0);
    server.run("--concurrency 1 --requests 1").after("mkdir out").exits(0).served(1);
}

#[test]
fn a_dry_run_prints_a_plan_that_runs_and_touches_no_network() {
    let (server, hub) = (watchful_server(), watchful_server());
    let dry = |flags: &str| run(&server.url, &format!("--dry-run {flags}")).env("HF_ENDPOINT", &hub.url);
    dry("--tokenizer owner/model --dataset hf://datasets/owner/name/rows.jsonl --rate 1").exits(0);
    dry("--dataset absent.jsonl --rate 1").exits(2).says("absent.jsonl");
    let ended = dry("--model any --scenario D(8,4) --concurrency 1,2 --requests 3").exits(0).says("2 users");
    assert!(!ended.path("out").exists());
    assert_eq!((server.connections(), hub.connections()), (0, 0));

    let stages = ended.then("run plan.yaml --out out").file("plan.yaml", &ended.stdout).exits(0).summary().stages;
    assert_eq!(Vec::from_iter(stages.iter().map(|stage| stage.all.requests.succeeded)), [3, 3]);
}

#[test]
fn variables_stand_in_for_flags_and_flags_win() {
    let mock = Mock::start("");
    let variables = [
        ("LOADSTONE_URL", mock.url.as_str()),
        ("LOADSTONE_SCENARIO", "D(8,4)"),
        ("LOADSTONE_CONCURRENCY", "1,2"),
        ("LOADSTONE_REQUESTS", "9"),
        ("LOADSTONE_NO_STREAM", "1"),
        ("LOADSTONE_SAVE_REPLIES", "false"),
        ("LOADSTONE_HEADER", "x-team: blue"),
        ("LOADSTONE_MODEL", ""),
        ("LOADSTONE_OUT", "out"),
    ];
    let invocation = variables.iter().fold(loadstone("run --requests 2"), |run, (name, value)| run.env(name, value));
    let ended = invocation.exits(0);
    let stages = ended.summary().stages;
    let outcomes = Vec::from_iter(stages.iter().map(|stage| (stage.all.requests.succeeded, stage.all.ms.ttft)));
    assert_eq!(outcomes, [(2, None); 2]);
    assert_eq!(mock.requests().last().unwrap()["headers"]["x-team"], "blue");
    assert!(!ended.path("out/replies.jsonl").exists());
}

#[test]
fn a_bad_variable_is_named() {
    let server = watchful_server();
    server.run("--rate 1").env("LOADSTONE_DURATION", "soon").exits(2).says("soon").says("LOADSTONE_DURATION");
}

#[test]
fn report_refuses_a_folder_without_a_result() {
    loadstone("report .").exits(2).says("not a result folder");
}
