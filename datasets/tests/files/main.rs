//! The public API, on files that the tests write. All of their contents are invented.

mod containers;
mod datasets;
mod fixture;
mod spellings;
mod traces;
