//! The server's metrics in the result, our own on a port, and a hang-up.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use nix::sys::signal::Signal;

use crate::harness::{Ended, Mock, Scripted, json_lines, reply, small_run, wait_for};

/// A figure's sum over a stage's readings.
fn total(ended: &Ended, stage: usize, figure: &str) -> Option<f64> {
    let readings = json_lines(&ended.read("out/telemetry.jsonl"));
    let of_stage = readings.iter().filter(|reading| reading["stage"] == stage);
    of_stage.filter_map(|reading| reading[figure].as_f64()).reduce(|sum, more| sum + more)
}

#[test]
fn each_stage_has_the_server_s_own_count_of_its_tokens() {
    let (mock, proxy) = (Mock::start("--api-key sk-for-the-mock"), Scripted::answering(|_| reply(502, "", "")));
    let ended = small_run(&mock.url, "--api-key sk-for-the-mock --concurrency 1,2 --requests 10")
        .env("HTTP_PROXY", &proxy.url)
        .exits(0);
    assert_eq!(proxy.connections(), 0);
    for (number, stage) in ended.summary().stages.iter().enumerate() {
        assert_eq!(total(&ended, number, "generated_tokens"), Some(40.0));
        assert_eq!(total(&ended, number, "prompt_tokens"), Some(stage.all.tokens.input as f64));
        assert_eq!(total(&ended, number, "kv_cache"), None);
    }
}

#[test]
fn replicas_are_added_up() {
    let (a, b) = (Mock::start(""), Mock::start(""));
    let ended = small_run(&a.url, &format!("--url {} --concurrency 2 --requests 10", b.url)).exits(0);
    assert_eq!(total(&ended, 0, "generated_tokens"), Some(40.0));
}

#[test]
fn no_metrics_reads_none() {
    let ended = small_run(&Mock::start("").url, "--no-metrics --concurrency 1 --requests 2").exits(0);
    assert_eq!(ended.served(2).server, None);
    assert!(!ended.path("out/telemetry.jsonl").exists());
}

#[test]
fn a_named_source_that_fails_gets_one_note_and_the_run_goes_on() {
    let (mock, exporter) = (Mock::start(""), Scripted::answering(|_| reply(403, "", "not for you")));
    let ended =
        small_run(&mock.url, &format!("--metrics-url {} --concurrency 1,2 --requests 2", exporter.url)).exits(0);
    assert_eq!(ended.output().matches("(HTTP 403 not for you)").count(), 1, "{}", ended.output());
    assert_eq!(Vec::from_iter(ended.summary().stages.iter().map(|stage| stage.server)), [None, None]);
}

#[test]
fn our_own_figures_are_served_while_the_run_goes() {
    let mock = Mock::start("");
    let mut running = small_run(&mock.url, "--rate 20 --duration 100s --serve-metrics 127.0.0.1:0").start();
    let address = running.says("served at http://").replace("/metrics", "");
    wait_for("the rate on the page", || {
        let (mut connection, mut page) = (TcpStream::connect(&address).unwrap(), String::new());
        connection.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        connection.read_to_string(&mut page).unwrap();
        page.contains("loadstone_requested_rate{stage=\"1\"} 20\n").then_some(())
    });
    running.signal(Signal::SIGTERM);
    running.exits(143);
}

#[test]
fn a_metrics_port_in_use_stops_the_run_before_any_load() {
    let (mock, taken) = (Mock::start(""), TcpListener::bind("127.0.0.1:0").unwrap());
    let flags = format!("--rate 5 --requests 1 --serve-metrics {}", taken.local_addr().unwrap());
    small_run(&mock.url, &flags).exits(2).says("cannot be opened");
    assert_eq!(mock.requests().len(), 0);
}

#[test]
fn a_hang_up_ends_the_run_with_its_result_unless_it_is_ignored() {
    let mock = Mock::start("");
    let mut running = small_run(&mock.url, "--rate 20 --duration 100s").start();
    running.says("begins");
    running.signal(Signal::SIGHUP);
    running.exits(129).gives_reason("SIGHUP");

    let mut running = small_run(&mock.url, "--rate 20 --arrival even --requests 40").after("trap '' HUP").start();
    running.says("begins");
    running.signal(Signal::SIGHUP);
    running.exits(0).served(40);
}
