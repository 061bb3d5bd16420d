//! The rules through the crate's public API, with no server.

mod early_stopping;
mod rig;
mod settings;
mod sizing;
mod verdicts;
