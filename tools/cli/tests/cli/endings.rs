//! Runs that are cut short, and `report`, which rebuilds a summary from what was written.

use loadstone_results::folder::Folder;
use loadstone_results::{Stop, Verdict};
use nix::sys::signal::Signal;

use crate::harness::{DRIVERS, Mock, Running, Unserved, run, small_run, wait_for};

/// Far longer than the harness waits.
const ENDLESS: &str = "--duration 10m";

fn wait_for_records(running: &Running) -> u64 {
    wait_for("records", || {
        let batches = Folder::open(&running.path("out")).ok()?.batches().ok()?;
        Some(batches.map(|batch| batch.num_rows() as u64).sum()).filter(|rows| *rows > 0)
    })
}

#[test]
fn a_signal_ends_the_run_with_a_partial_result_that_accounts_for_what_was_in_flight() {
    for (driver, signal, code) in [("auto", Signal::SIGINT, 130), ("epoll", Signal::SIGTERM, 143)] {
        let mock = Mock::start("--fault stall --fault-after 5");
        let flags = format!("--no-probe --model mock --concurrency 3,3 {ENDLESS} --driver {driver}");
        let running = small_run(&mock.url, &flags).start();
        wait_for("five records", || (wait_for_records(&running) == 5).then_some(()));
        running.signal(signal);
        let ended = running.exits(code);
        let (stage, requests) = (ended.stage(), ended.stage().all.requests);
        assert_eq!((ended.summary().verdict, stage.stopped_by), (Verdict::Partial, Stop::Interrupted));
        assert_eq!((requests.scheduled, requests.succeeded, requests.cancelled), (8, 5, 3));
        ended.gives_reason(signal.as_str());
    }
}

#[test]
fn a_signal_ends_the_wait_for_a_server_or_a_start_time() {
    let port = Unserved::reserve();
    let mut waiting = small_run(&port.url, "--rate 1 --wait-ready").start();
    waiting.says("Waiting");
    waiting.signal(Signal::SIGTERM);
    waiting.exits(143);

    let (mock, start) = (Mock::start(""), jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1));
    let waiting = small_run(&mock.url, &format!("--rate 1 --start-at {start}")).start();
    wait_for("the result folder", || waiting.path("out/journal.jsonl").exists().then_some(()));
    waiting.signal(Signal::SIGINT);
    waiting.exits(130);
}

#[test]
fn report_rebuilds_a_partial_result_after_sigkill() {
    let mock = Mock::start("");
    let running = small_run(&mock.url, &format!("--rate 200 {ENDLESS}")).start();
    let written = wait_for_records(&running);
    running.signal(Signal::SIGKILL);
    let killed = running.end();
    assert!(!killed.path("out/summary.json").exists());
    let rebuilt = killed.then("report out").exits(0);
    let all = rebuilt.stage().all;
    assert_eq!(rebuilt.summary().verdict, Verdict::Partial);
    assert!(all.requests.succeeded >= written);
    assert_eq!(all.tokens.output, 4 * all.requests.succeeded);
}

#[test]
fn a_file_that_cannot_grow_ends_the_run_with_exit_1_and_report_keeps_what_was_written() {
    let mock = Mock::start("");
    // At this rate the limit holds several batches of records, however fast the machine is.
    let ended = small_run(&mock.url, &format!("--rate 500 {ENDLESS}")).after("ulimit -f 200").exits(1);
    let rebuilt = ended.says("requests.arrows").says("loadstone report").then("report out").exits(0);
    assert_eq!(rebuilt.summary().verdict, Verdict::Partial);
    assert_eq!(rebuilt.stage().all.requests.succeeded, rebuilt.records().len() as u64);
    assert!(rebuilt.stage().all.requests.succeeded > 0);
}

#[test]
fn the_run_ends_by_itself_when_the_server_dies() {
    for driver in DRIVERS {
        let mock = Mock::start("");
        let running = small_run(&mock.url, &format!("--rate 100 {ENDLESS} --stop-errors 20 --driver {driver}")).start();
        wait_for("some load", || (mock.requests().len() > 5).then_some(()));
        drop(mock);
        let stage = running.end().stage();
        assert!(stage.all.requests.succeeded > 0 && stage.all.requests.failed >= 20, "{:?}", stage.all.requests);
        assert_eq!((stage.errors[0].kind.as_str(), stage.stopped_by), ("connect", Stop::Errors));
    }
}

#[test]
fn report_reproduces_the_summary_byte_for_byte() {
    let (mock, other) = (Mock::start("--jitter 0.5 --fault error@0.05"), Mock::start("--no-usage"));
    let plan = "
scenario: U(8,40)/(1,9)
slo: [itl.p50=100s]
classes: [{name: talk, turns: 2, slo: [ttft.p50=100s]}, {name: batch, api: completions, no_stream: true}]
stages: [{rate: 500, duration: 1200ms, warmup: 100ms}, {concurrency: 4, requests: 60}]
";
    let ended = run(&mock.url, &format!("plan.yaml --cores 2 --url {}", other.url)).file("plan.yaml", plan).exits(0);
    let written = ended.read("out/summary.json");
    assert_eq!(ended.summary().stages.len(), 2);
    std::fs::remove_file(ended.path("out/summary.json")).unwrap();
    assert_eq!(ended.then("report out").exits(0).says("4 users").read("out/summary.json"), written);
}
