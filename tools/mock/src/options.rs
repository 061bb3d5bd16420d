//! The flags of `loadstone mock`.

use std::{
    num::{NonZeroU32, NonZeroU64, NonZeroUsize},
    path::PathBuf,
    time::Duration,
};

use clap::{Args, Command, FromArgMatches, ValueEnum};
use humantime::parse_duration;

use crate::faults::{self, Injection};

/// Serve a mock LLM API with known timings and faults on request
#[derive(Args, Clone, Debug)]
#[group(skip)]
pub struct Options {
    /// Address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    pub(crate) host: String,

    /// Port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 8000)]
    pub(crate) port: u16,

    /// Models to serve; any other gets a 404
    #[arg(long = "model", value_name = "NAME", value_delimiter = ',', default_value = "mock")]
    pub(crate) models: Vec<String>,

    /// Answer 401, quoting the key that was offered, unless a request carries this one
    #[arg(long, value_name = "KEY")]
    pub(crate) api_key: Option<String>,

    /// Append a JSON line for each request: its headers, its body and its true times
    #[arg(long, value_name = "FILE")]
    pub(crate) log: Option<PathBuf>,

    /// How to wait for sockets; `auto` uses epoll where io_uring is refused
    #[arg(long, value_enum, default_value_t = Driver::Auto)]
    pub(crate) driver: Driver,

    /// Time from getting a slot to the first token, such as 0, 500us, 1.5ms or 2s
    #[arg(long, value_name = "DURATION", default_value = "50ms", value_parser = parse_duration, help_heading = "Timing")]
    pub(crate) ttft: Duration,

    /// Time between tokens; with 0 they all go in one write
    #[arg(long, value_name = "DURATION", default_value = "10ms", value_parser = parse_duration, help_heading = "Timing")]
    pub(crate) itl: Duration,

    /// Vary each delay uniformly by up to this fraction either way
    #[arg(long, value_name = "FRACTION", default_value = "0", value_parser = parse_fraction, help_heading = "Timing")]
    pub(crate) jitter: f64,

    /// Seed of the jitter
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Timing")]
    pub(crate) seed: u64,

    /// Generate this many replies at once, and queue the other requests [default: no limit]
    #[arg(long, value_name = "N", help_heading = "Timing")]
    pub(crate) slots: Option<NonZeroUsize>,

    /// Answer 503 when this many requests already wait for a slot [default: no limit]
    #[arg(long, value_name = "N", requires = "slots", help_heading = "Timing")]
    pub(crate) queue: Option<usize>,

    /// Close a connection without notice once it has been idle this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Connections")]
    pub(crate) idle_timeout: Option<Duration>,

    /// Send `Connection: close` with a connection's Nth reply
    #[arg(long, value_name = "N", help_heading = "Connections")]
    pub(crate) max_requests: Option<NonZeroU64>,

    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key", help_heading = "Connections")]
    pub(crate) tls_cert: Option<PathBuf>,

    /// The PEM private key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = "Connections")]
    pub(crate) tls_key: Option<PathBuf>,

    /// Require a client certificate signed by an authority in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = "Connections")]
    pub(crate) tls_client_ca: Option<PathBuf>,

    #[arg(
        long = "fault",
        value_name = "KIND[@SHARE]",
        help = format!("Fail this share of requests (default 1); may be repeated. Kinds: {}", faults::kinds()),
        help_heading = "Faults"
    )]
    pub(crate) faults: Vec<Injection>,

    /// Spare the first N requests, so that a client's probe passes
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Faults")]
    pub(crate) fault_after: u64,

    /// Never report token usage
    #[arg(long, help_heading = "Dialect")]
    pub(crate) no_usage: bool,

    /// Hold all of a stream's events until the last is due, like a buffering proxy
    #[arg(long, help_heading = "Dialect")]
    pub(crate) buffer: bool,

    /// Answer 400 to a body with one of these top-level keys, like a strict gateway
    #[arg(long, value_name = "FIELD", value_delimiter = ',', help_heading = "Dialect")]
    pub(crate) refuse: Vec<String>,

    /// Send the first N tokens of a chat reply as `reasoning_content`
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Dialect")]
    pub(crate) reasoning: u32,

    /// Put N tokens in each event, which leaves when the last of them is due
    #[arg(long, value_name = "N", default_value = "1", help_heading = "Dialect")]
    pub(crate) tokens_per_chunk: NonZeroU32,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Driver {
    Auto,
    Uring,
    Epoll,
}

impl Options {
    /// Reads the flags as they would follow `loadstone mock`, such as `["--port", "0"]`.
    pub fn parse_from_flags(flags: &[&str]) -> anyhow::Result<Self> {
        let command = Self::augment_args(Command::new("mock").no_binary_name(true));
        Ok(Self::from_arg_matches(&command.try_get_matches_from(flags)?)?)
    }
}

pub(crate) fn parse_fraction(text: &str) -> Result<f64, String> {
    let fraction = text.parse().ok().filter(|number| (0.0..=1.0).contains(number));
    fraction.ok_or_else(|| format!("`{text}` is not a number from 0 to 1"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_zero_fractions_and_small_units() {
        for (text, micros) in [("0", 0), ("500us", 500), ("1.5ms", 1500), ("2s", 2_000_000)] {
            assert_eq!(Options::parse_from_flags(&["--ttft", text]).unwrap().ttft, Duration::from_micros(micros));
        }
    }

    #[test]
    fn a_bad_flag_is_explained() {
        for (flags, hint) in [
            (["--ttft", "50"], "unit"),
            (["--jitter", "1.5"], "from 0 to 1"),
            (["--queue", "4"], "--slots"),
            (["--tls-cert", "cert.pem"], "--tls-key"),
            (["--fault", "hiccup"], "stall-midway"),
            (["--fault", "status:99"], "300 to 599"),
        ] {
            let error = Options::parse_from_flags(&flags).unwrap_err().to_string();
            assert!(error.contains(hint), "{flags:?}: {error}");
        }
    }
}
