//! Servers that say what a test tells them to, and a scraper that reads only when it is asked.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use loadstone_live::Scraper;
use loadstone_plan::{Checked, Plan};
use loadstone_results::telemetry::Reading;
use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

#[derive(Default)]
struct State {
    status: u16,
    body: String,
    /// Each request's target and authorization.
    seen: Vec<(String, Option<String>)>,
}

pub struct StandIn {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl StandIn {
    pub fn serving(body: &str) -> StandIn {
        let (server, state) = (Server::http("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let stand_in = StandIn { url: format!("http://{}", server.server_addr()), state: state.clone() };
        stand_in.serve(body);
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let mut state = state.lock().unwrap();
                let login = request.headers().iter().find(|header| header.field.equiv("authorization"));
                state.seen.push((request.url().into(), login.map(|header| header.value.to_string())));
                let response = Response::from_data(state.body.clone()).with_status_code(state.status);
                request.respond(response.with_header(Header::from_bytes("location", "/elsewhere").unwrap())).ok();
            }
        });
        stand_in
    }

    pub fn serve(&self, body: &str) {
        self.answer(200, body);
    }

    pub fn answer(&self, status: u16, body: &str) {
        let mut state = self.state.lock().unwrap();
        (state.status, state.body) = (status, body.into());
    }

    pub fn seen(&self) -> Vec<(String, Option<String>)> {
        self.state.lock().unwrap().seen.clone()
    }
}

/// `options` are the keys of a plan file.
pub fn plan(mut options: Value) -> Checked {
    let url = StandIn::serving("").url;
    let defaults = json!({"url": url, "scenario": "D(8,4)", "rate": 1, "metrics_interval": "1h"});
    for (key, value) in defaults.as_object().unwrap() {
        options.as_object_mut().unwrap().entry(key).or_insert(value.clone());
    }
    serde_json::from_value::<Plan>(options).unwrap().check(0).unwrap()
}

pub fn scraper(options: Value) -> Scraper {
    Scraper::waiting(&plan(options), Duration::from_secs(60)).unwrap().unwrap()
}

/// A fresh reading, without its length of time.
pub fn read(scraper: &Scraper) -> Option<Reading> {
    scraper.readings(true).pop().map(|(_, reading)| Reading { seconds: 0.0, ..reading })
}

/// The reading of each page in turn.
pub fn readings<const N: usize>(pages: [String; N]) -> [Reading; N] {
    let server = StandIn::serving("");
    let scraper = scraper(json!({"metrics_url": [server.url]}));
    pages.map(|page| {
        server.serve(&page);
        read(&scraper).unwrap_or_default()
    })
}
