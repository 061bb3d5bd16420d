//! The crate through its public API: replies as servers send them, and requests as servers parse them.

mod counts;
mod dialects;
mod errors;
mod events;
mod framing;
mod harness;
mod limits;
mod properties;
mod requests;
mod wire;
