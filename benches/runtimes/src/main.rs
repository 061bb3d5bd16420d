//! The least that a load generator can do on monoio or glommio: one fixed request, no parsing and no
//! records. It prints only errors; the server's `/stats` has the result.

mod load;
mod on_glommio;
mod on_monoio;

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, bail, ensure};

use crate::load::Load;

const USAGE: &str = "usage: loadstone-runtimes monoio|glommio PORT RATE SECONDS   (RATE 0 is a closed loop)";

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [runtime, port, rate, seconds] = &arguments[..] else { bail!(USAGE) };
    let server = SocketAddr::from((Ipv4Addr::LOCALHOST, port.parse().context("invalid PORT")?));
    let rate: f64 = rate.parse().context("invalid RATE")?;
    ensure!(rate.is_finite() && rate >= 0.0, "RATE must be 0 or more");
    let duration = Duration::try_from_secs_f64(seconds.parse().context("invalid SECONDS")?)?;
    let load = Load::new(server, rate, duration);
    match runtime.as_str() {
        "monoio" => on_monoio::run(load),
        "glommio" => on_glommio::run(load),
        _ => bail!(USAGE),
    }
}
