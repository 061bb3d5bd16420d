//! Shows results. Everything here reads a result folder or its summary, and nothing else.

#![forbid(unsafe_code)]

pub mod numbers;
pub mod terminal;
