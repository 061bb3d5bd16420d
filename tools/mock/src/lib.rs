//! A mock LLM server whose timings are known and whose faults come on request.
//!
//! It shares no code with the rest of loadstone, so that a mistake in the load generator cannot
//! cancel out against the same mistake here. It runs no model: every token is the word ` the`.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod api;
mod clock;
mod connection;
mod exchange;
mod faults;
mod http;
mod link;
mod log;
mod options;
mod queue;
mod readiness;
mod request;
mod routes;
mod schedule;
mod server;
mod slots;
mod state;
mod stats;
mod tls;
mod witness;
mod words;

pub use options::Options;
pub use server::Server;
