//! The live outputs, against stand-ins on loopback and terminals in memory.

mod names;
mod port;
mod stand_in;
mod telemetry;
mod view;
