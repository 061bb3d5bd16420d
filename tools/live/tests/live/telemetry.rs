//! Counters, replicas, and which sources are asked with what.

use std::net::TcpListener;
use std::time::Duration;

use loadstone_live::Scraper;
use serde_json::json;

use crate::stand_in::{StandIn, plan, read, readings, scraper};

fn replica(running: u32, tokens: u32) -> String {
    format!("vllm:num_requests_running {running}\nvllm:generation_tokens_total {tokens}\n")
}

#[test]
fn a_counter_grows_by_the_sum_of_its_series_and_a_reset_is_never_negative() {
    let page = |[a, b]: [u32; 2]| {
        format!("vllm:prompt_tokens_total{{engine=\"0\"}} {a}\nvllm:prompt_tokens_total{{engine=\"1\"}} {b}\n")
    };
    let grown = readings([[1000, 2000], [1100, 2300], [20, 2305], [20, 2305]].map(page));
    assert_eq!(grown.map(|reading| reading.prompt_tokens), [None, Some(400.0), Some(25.0), Some(0.0)]);
}

#[test]
fn a_replica_that_misses_a_scrape_leaves_the_sum_missing_and_gets_one_note() {
    let (a, b) = (StandIn::serving(&replica(2, 0)), StandIn::serving(&replica(5, 0)));
    let scraper = scraper(json!({"metrics_url": [a.url, b.url], "api_key": "sk-very-secret"}));
    assert_eq!(read(&scraper).unwrap().running, Some(7.0));
    b.answer(503, "busy\x1b[2J\nsk-very-secret");
    assert_eq!([read(&scraper), read(&scraper)], [None, None]);
    b.serve(&replica(1, 0));
    assert_eq!(read(&scraper).unwrap().running, Some(3.0));
    let cause = "HTTP 503 busy [2J [redacted]";
    let note = format!("No metrics came from {}/metrics ({cause}). Its figures are missing while that lasts.", b.url);
    assert_eq!(scraper.notes(), [note]);
}

#[test]
fn counts_that_waited_for_a_replica_come_when_it_is_back() {
    let (a, b) = (StandIn::serving(&replica(1, 0)), StandIn::serving(&replica(1, 0)));
    let scraper = scraper(json!({"metrics_url": [a.url, b.url], "metrics_interval": "100ms"}));
    read(&scraper);
    b.answer(503, "");
    while scraper.notes().is_empty() {
        std::thread::sleep(Duration::from_millis(10));
    }
    a.serve(&replica(1, 100));
    let asked = a.seen().len();
    while a.seen().len() < asked + 2 {
        std::thread::sleep(Duration::from_millis(10));
    }
    b.serve(&replica(1, 300));
    let counts = scraper.readings(true).into_iter().filter_map(|(_, reading)| reading.generated_tokens);
    assert_eq!(Vec::from_iter(counts.filter(|count| *count > 0.0)), [400.0]);
}

#[test]
fn a_source_that_hangs_holds_up_no_other() {
    let (silent, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), StandIn::serving(&replica(2, 0)));
    let urls = [format!("http://{}", silent.local_addr().unwrap()), server.url.clone()];
    let scraper = Scraper::start(&plan(json!({"metrics_url": urls}))).unwrap().unwrap();
    assert_eq!((0..60).find_map(|_| read(&scraper)).unwrap().running, Some(2.0));
}

#[test]
fn a_guessed_source_is_dropped_in_silence_at_its_first_answer_without_metrics() {
    for (status, body) in [(404, "no"), (200, "go_goroutines 8\n"), (302, "")] {
        let server = StandIn::serving("");
        server.answer(status, body);
        let scraper = scraper(json!({"url": format!("{}/team/v1?key=abcd1234", server.url)}));
        assert_eq!([read(&scraper), read(&scraper)], [None, None]);
        assert_eq!(server.seen(), [("/metrics".to_owned(), None)]);
        assert_eq!(scraper.notes(), [""; 0]);
    }
}

#[test]
fn nothing_is_guessed_without_a_probe_or_without_metrics() {
    for options in [json!({"no_probe": true, "model": "m"}), json!({"no_metrics": true})] {
        assert!(Scraper::start(&plan(options)).unwrap().is_none());
    }
}

#[test]
fn credentials_go_only_to_the_origin_that_they_were_given_for() {
    let [server, exporter, guarded] = [0; 3].map(|_| StandIn::serving(&replica(1, 0)));
    let named = [format!("{}/stats", server.url), exporter.url.clone(), guarded.url.replace("//", "//me:pass@")];
    read(&scraper(json!({"url": server.url, "api_key": "sk-key", "metrics_url": named})));
    assert_eq!(server.seen(), [("/stats".to_owned(), Some("Bearer sk-key".to_owned()))]);
    assert_eq!(exporter.seen(), [("/metrics".to_owned(), None)]);
    assert_eq!(guarded.seen(), [("/metrics".to_owned(), Some("Basic bWU6cGFzcw==".to_owned()))]);
}

#[test]
fn the_run_s_proxy_carries_the_scrape() {
    let (server, proxy) = (StandIn::serving(&replica(1, 0)), StandIn::serving(&replica(9, 0)));
    assert_eq!(read(&scraper(json!({"url": server.url, "proxy": proxy.url}))).unwrap().running, Some(9.0));
    assert_eq!(proxy.seen(), [(format!("{}/metrics", server.url), None)]);
}

#[test]
fn prometheus_is_asked_for_the_same_names_with_the_selector_intact() {
    let answer = |pods: &[(&str, u32)]| {
        let points = pods.iter().flat_map(|(pod, tokens)| {
            [("vllm:generation_tokens_total", *tokens), ("vllm:num_requests_waiting", 2)].map(
                |(name, value)| json!({"metric": {"__name__": name, "pod": pod}, "value": [1.5, value.to_string()]}),
            )
        });
        json!({"status": "success", "data": {"resultType": "vector", "result": Vec::from_iter(points)}}).to_string()
    };
    let (server, selector) = (StandIn::serving(&answer(&[("a", 10), ("b", 10)])), r#"team="a&b=#} \"c+",pod=~'v.*'"#);
    let scraper = scraper(json!({"prometheus_url": format!("{}/prom/", server.url), "prometheus_selector": selector}));
    read(&scraper);
    server.serve(&answer(&[("a", 110), ("b", 310)]));
    let reading = read(&scraper).unwrap();
    assert_eq!((reading.generated_tokens, reading.queue), (Some(400.0), Some(4.0)));
    server.serve(&answer(&[("a", 120)]));
    assert_eq!(read(&scraper), None);

    let url = url::Url::parse(&format!("{}{}", server.url, server.seen()[0].0)).unwrap();
    let pairs = Vec::from_iter(url.query_pairs());
    assert_eq!((url.path(), pairs.len(), pairs[0].0.as_ref()), ("/prom/api/v1/query", 1, "query"));
    assert!(pairs[0].1.starts_with("{__name__=~\"vllm[:_]num_requests_waiting|"), "{pairs:?}");
    assert!(pairs[0].1.ends_with(&format!("\",{selector}}}")), "{pairs:?}");
}

#[test]
fn a_selector_that_is_more_than_matchers_is_refused() {
    for selector in [r#"a="b"} or {c="d""#, r#"a="b"#] {
        let checked = plan(json!({"prometheus_url": StandIn::serving("").url, "prometheus_selector": selector}));
        assert!(Scraper::start(&checked).err().unwrap().to_string().contains("not a list of label matchers"));
    }
}
