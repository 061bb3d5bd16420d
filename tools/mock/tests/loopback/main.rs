//! The mock over real sockets, on both drivers. Times are only ever checked against lower bounds,
//! which a slow machine cannot break.

mod apis;
mod client;
mod connections;
mod faults;
mod timing;
mod tls;
