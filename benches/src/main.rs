//! Measures the release binary from outside: the client on one core, and a server that knows the truth on another.

#![forbid(unsafe_code)]

mod floor;
mod rig;
mod soak;
mod workloads;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use comfy_table::{Table, presets};

use rig::Rig;

/// Measures loadstone's speed and timing accuracy. Run it with nothing else on the machine
#[derive(Parser)]
struct Options {
    /// [default: paced, peak and streams]
    workloads: Vec<Workload>,
    /// Runs of each measurement, taken in turn; the median is shown
    #[arg(long, default_value_t = 5)]
    repeat: usize,
    /// The length of one run [default: 4, or 600 for the soak]
    #[arg(long)]
    seconds: Option<u32>,
    #[arg(long, value_delimiter = ',', default_value = "uring,epoll")]
    drivers: Vec<String>,
    /// The binary to measure [default: built from this checkout]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Passed on to loadstone
    #[arg(long)]
    tokenizer: Option<String>,
    /// Another server to judge by than the mock, called as `JUDGE PORT TTFT_MS ITL_MS PROMPT_TOKENS`, with the same /stats
    #[arg(long, value_name = "PATH")]
    judge: Option<PathBuf>,
    /// Another floor client than the built-in one, called as `FLOOR PORT RATE SECONDS`
    #[arg(long, value_name = "PATH")]
    floor: Option<PathBuf>,
    /// The binary of benches/runtimes, to measure monoio and glommio too
    #[arg(long, value_name = "PATH")]
    runtimes: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Workload {
    /// Lateness at 100, 20,000 and 50,000 requests/s
    Paced,
    /// Requests per second with 64 in flight
    Peak,
    /// TTFT error with a thousand streams open
    Streams,
    /// The same with fifteen thousand
    ManyStreams,
    /// Tokens per second with 64 streams of 64 tokens
    Events,
    /// The peak with TLS beside the peak without, at the mock
    Tls,
    /// 20,000 requests/s while the mock is killed, stopped and restarted
    Soak,
}

fn main() -> anyhow::Result<()> {
    let mut options = Options::parse();
    if options.workloads.is_empty() {
        options.workloads = vec![Workload::Paced, Workload::Peak, Workload::Streams];
    }
    let rig = Rig::new(&options)?;
    for workload in &options.workloads {
        let rows = match workload {
            Workload::Paced => workloads::paced(&rig),
            Workload::Peak => workloads::peak(&rig),
            Workload::Streams => workloads::streams(&rig, workloads::THOUSAND_STREAMS),
            Workload::ManyStreams => workloads::streams(&rig, workloads::MANY_STREAMS),
            Workload::Events => workloads::events(&rig),
            Workload::Tls => workloads::tls(&rig),
            Workload::Soak => soak::run(&rig),
        }?;
        let mut rows = rows.into_iter();
        println!(
            "{}\n",
            Table::new().load_style(presets::ASCII_MARKDOWN).set_header(rows.next().unwrap_or_default()).add_rows(rows)
        );
    }
    Ok(())
}
