//! `--serve-metrics`: our own live figures as Prometheus text.

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Context;
use loadstone_plan::Nanos;
use tiny_http::{Header, Response, Server};

use crate::{Snapshot, background};

/// Serves until the process ends.
pub struct MetricsPort {
    address: SocketAddr,
    latest: Arc<Mutex<Option<Arc<Snapshot>>>>,
}

impl MetricsPort {
    pub fn open(address: SocketAddr) -> anyhow::Result<MetricsPort> {
        let listener = TcpListener::bind(address)
            .with_context(|| format!("--serve-metrics {address} cannot be opened: give another port or address"))?;
        let port = MetricsPort { address: listener.local_addr()?, latest: Arc::default() };
        let latest = port.latest.clone();
        background::spawn("metrics port", move || {
            let Ok(server) = Server::from_listener(listener, None) else { return };
            let kind = Header::from_bytes("content-type", "text/plain; version=0.0.4; charset=utf-8")
                .expect("the header is a constant");
            for request in server.incoming_requests() {
                let snapshot = latest.lock().unwrap_or_else(PoisonError::into_inner).clone();
                let response = match request.url().split('?').next() {
                    Some("/metrics") => Response::from_data(snapshot.as_deref().map(page).unwrap_or_default()),
                    _ => Response::from_data("The figures are at /metrics.\n").with_status_code(404),
                };
                request.respond(response.with_header(kind.clone())).ok();
            }
        })?;
        Ok(port)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn publish(&self, snapshot: Arc<Snapshot>) {
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(snapshot);
    }
}

/// Every series carries the stage, as each stage counts from 0.
struct Page {
    text: String,
    stage: u16,
}

impl Page {
    /// Each series is its further labels and its value. A family without any is left out.
    fn family(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (String, f64)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        for (index, (labels, value)) in series.into_iter().enumerate() {
            if index == 0 {
                self.text += &format!("# HELP loadstone_{name} {help}\n# TYPE loadstone_{name} {kind}\n");
            }
            self.text += &format!("loadstone_{name}{{stage=\"{}\"{labels}}} {value}\n", self.stage);
        }
    }

    fn single(&mut self, name: &str, help: &str, value: Option<f64>) {
        self.family(name, help, value.map(|value| (String::new(), value)));
    }

    fn percentiles(&mut self, name: &str, help: &str, times: Option<[Nanos; 2]>) {
        let ranked = ["50", "99"].into_iter().zip(times.into_iter().flatten());
        self.family(name, help, ranked.map(|(rank, time)| (label("percentile", rank), time.as_secs())));
    }
}

fn label(name: &str, value: &str) -> String {
    format!(",{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

fn page(now: &Snapshot) -> String {
    let (mut page, glance) = (Page { text: String::new(), stage: now.number + 1 }, &now.glance);
    let requests = glance.requests;
    let outcomes = [
        ("succeeded", requests.succeeded),
        ("failed", requests.failed),
        ("cancelled", requests.cancelled),
        ("unsent", requests.unsent),
    ];
    let outcomes = outcomes.map(|(outcome, count)| (label("outcome", outcome), count as f64));
    let errors = glance.errors.iter().map(|error| (label("kind", &error.kind), error.count as f64));
    let last = |history: &[u64]| history.last().map(|value| *value as f64);
    page.family("stage_info", "The stage's load.", [(label("load", &now.load.shape.to_string()), 1.0)]);
    page.single("stage_elapsed_seconds", "Since the stage began.", Some(now.elapsed.as_secs()));
    page.single("stage_progress_ratio", "The share of the stage that is done.", now.progress());
    page.family("requests_total", "Measured requests that have ended.", outcomes);
    page.family("errors_total", "Measured requests that have failed.", errors);
    page.single("output_tokens_total", "Output tokens of measured requests.", Some(glance.output_tokens as f64));
    page.single("requested_rate", "Requests a second that were asked for.", now.requested_rate);
    page.single("sent_rate", "Requests sent in the last whole second.", last(&now.sent));
    page.single("in_flight", "Requests in flight at the end of that second.", last(&now.in_flight));
    page.percentiles("ttft_seconds", "From the send to the first token.", glance.ttft);
    page.percentiles("itl_seconds", "From one token to the next.", glance.itl);
    page.percentiles("e2e_seconds", "From the send to the end of the reply.", glance.e2e);
    page.percentiles("lateness_seconds", "How late loadstone sent.", glance.lateness);
    page.percentiles("stamp_uncertainty_seconds", "How far token times may be off.", glance.uncertainty);
    page.single("longest_pause_seconds", "The longest pause of a worker.", Some(now.longest_pause_ms / 1e3));
    page.text
}
