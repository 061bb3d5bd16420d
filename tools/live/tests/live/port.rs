//! Our own figures as Prometheus text.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use loadstone_live::MetricsPort;
use prometheus_parse::{Scrape, Value};

use crate::view::midway;

fn get(port: &MetricsPort, path: &str) -> String {
    let (mut connection, mut reply) = (TcpStream::connect(port.address()).unwrap(), String::new());
    write!(connection, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    connection.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn the_page_parses_with_labels_intact_and_leaves_out_what_was_not_measured() {
    let (port, mut now) = (MetricsPort::open("127.0.0.1:0".parse().unwrap()).unwrap(), midway());
    (now.glance.itl, now.glance.errors[0].kind) = (None, "a\"} 1\nb\\".into());
    port.publish(Arc::new(now));
    let reply = get(&port, "/metrics");
    let page = reply.split_once("\r\n\r\n").unwrap().1;
    let samples = Scrape::parse(page.lines().map(|line| Ok(line.to_owned()))).unwrap().samples;
    let find = |name: &str, label: &str, value: &str| {
        let found = samples.iter().find(|sample| sample.metric == name && sample.labels.get(label) == Some(value));
        found.map(|sample| sample.value.clone())
    };
    assert_eq!(find("loadstone_requests_total", "outcome", "succeeded"), Some(Value::Counter(1180.0)));
    assert_eq!(find("loadstone_errors_total", "kind", "a\"} 1\nb\\"), Some(Value::Counter(12.0)));
    assert_eq!(find("loadstone_ttft_seconds", "percentile", "99"), Some(Value::Gauge(0.25)));
    assert_eq!(find("loadstone_in_flight", "stage", "2"), Some(Value::Gauge(31.0)));
    assert_eq!(find("loadstone_itl_seconds", "stage", "2"), None);
    assert!(get(&port, "/other").starts_with("HTTP/1.0 404"));
}
