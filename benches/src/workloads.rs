//! The measurements. Each returns a table, its headings first.

use anyhow::ensure;

use crate::rig::{Client, Rig, free_port, number};

pub const PROMPT_TOKENS: usize = 170;
pub const IN_FLIGHT: usize = 64;

pub type Rows = Vec<Vec<String>>;

pub struct Streams {
    name: &'static str,
    ttft_ms: u32,
    itl_ms: u32,
    tokens: u32,
    rate: u32,
}

pub const THOUSAND_STREAMS: Streams = Streams { name: "1k streams", ttft_ms: 50, itl_ms: 10, tokens: 128, rate: 750 };
pub const MANY_STREAMS: Streams = Streams { name: "15k streams", ttft_ms: 200, itl_ms: 200, tokens: 25, rate: 3000 };

/// The median of each figure for each subject. Subjects take turns, so that the machine's drift falls on all alike.
fn medians<S: Copy, const N: usize>(
    rig: &Rig<'_>,
    subjects: &[S],
    mut measure: impl FnMut(S) -> anyhow::Result<[f64; N]>,
) -> anyhow::Result<Vec<[f64; N]>> {
    let mut runs = vec![Vec::new(); subjects.len()];
    for _ in 0..rig.options.repeat.max(1) {
        for (subject, runs) in subjects.iter().zip(&mut runs) {
            runs.push(measure(*subject)?);
        }
    }
    let median = |runs: &[[f64; N]], figure: usize| {
        let mut values: Vec<f64> = runs.iter().map(|run| run[figure]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    Ok(runs.iter().map(|runs| std::array::from_fn(|figure| median(runs, figure))).collect())
}

fn row(cells: String) -> Vec<String> {
    cells.split('|').map(str::to_owned).collect()
}

pub fn paced(rig: &Rig<'_>) -> anyhow::Result<Rows> {
    let (server, clients) = (rig.judge(0, 0)?, rig.clients());
    let mut rows =
        vec![row("Paced, requests/s|Client|Late p50, µs|Late p99, µs|p99 over floor|Share of a core".into())];
    for rate in [100, 20_000, 50_000] {
        let figures = medians(rig, &clients, |client| {
            let finished = rig.run(client, &server, rate, 1, rig.seconds())?;
            // The first twentieth of a second holds the probe, and the other clients' connecting.
            let seen = server.stats(rate, rate / 20)?;
            ensure!(
                number(&seen, "/requests")? >= 0.99 * f64::from(rate * rig.seconds()),
                "{client} did not deliver {rate}/s"
            );
            Ok([number(&seen, "/late_us/p50")?, number(&seen, "/late_us/p99")?, finished.cores_used.unwrap_or(1.0)])
        })?;
        let floor = figures[0][1];
        rows.extend(clients.iter().zip(&figures).map(|(client, [p50, p99, cores])| {
            row(format!("{rate}|{client}|{p50:.1}|{p99:.1}|{:.1}|{:.0}%", p99 / floor, cores * 100.0))
        }));
    }
    Ok(rows)
}

pub fn peak(rig: &Rig<'_>) -> anyhow::Result<Rows> {
    throughput(rig, "Peak|Requests/s|Over floor", &rig.clients(), 1)
}

pub fn events(rig: &Rig<'_>) -> anyhow::Result<Rows> {
    let clients: Vec<Client> = [Client::Floor].into_iter().chain(rig.drivers()).collect();
    throughput(rig, "Events|Tokens/s|Over floor's requests/s", &clients, 64)
}

/// The floor always asks for one token.
fn throughput(rig: &Rig<'_>, headings: &str, clients: &[Client<'_>], tokens: u32) -> anyhow::Result<Rows> {
    let server = rig.judge(0, 0)?;
    let figures = medians(rig, clients, |client| {
        rig.run(client, &server, 0, tokens, rig.seconds())?;
        let seen = server.stats(0, 100)?;
        Ok([number(&seen, "/rate")? * number(&seen, "/tokens")? / number(&seen, "/requests")?])
    })?;
    let rows = clients
        .iter()
        .zip(&figures)
        .map(|(client, [rate])| row(format!("{client}|{rate:.0}|{:.2}", rate / figures[0][0])));
    Ok([row(headings.into())].into_iter().chain(rows).collect())
}

pub fn streams(rig: &Rig<'_>, Streams { name, ttft_ms, itl_ms, tokens, rate }: Streams) -> anyhow::Result<Rows> {
    let (server, clients) = (rig.judge(ttft_ms, itl_ms)?, Vec::from_iter(rig.drivers()));
    // Long enough for the first streams to end while the last begin.
    let seconds = rig.seconds() + (ttft_ms + itl_ms * tokens) / 1000;
    let figures = medians(rig, &clients, |client| {
        let finished = rig.run(client, &server, rate, tokens, seconds)?;
        let seen = server.stats(0, 0)?;
        let error = |statistic: &str| {
            anyhow::Ok(
                (finished.figure(&format!("/ms/ttft/{statistic}"))? * 1e3
                    - number(&seen, &format!("/ttft_us/{statistic}"))?)
                .abs(),
            )
        };
        Ok([finished.figure("/peak_in_flight")?, error("mean")?, error("p99")?, finished.megabytes])
    })?;
    let rows = clients.iter().zip(figures).map(|(client, [open, mean, p99, megabytes])| {
        row(format!("{client}|{open:.0}|{mean:.1}|{p99:.1}|{megabytes:.0}"))
    });
    Ok([row(format!("{name}|Peak in flight|Mean TTFT off by, µs|p99 TTFT off by, µs|Memory, MB"))]
        .into_iter()
        .chain(rows)
        .collect())
}

pub fn tls(rig: &Rig<'_>) -> anyhow::Result<Rows> {
    let (folder, identity) = (tempfile::tempdir()?, rcgen::generate_simple_self_signed(["localhost".to_owned()])?);
    let [certificate, key] = ["certificate.pem", "key.pem"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&certificate, identity.cert.pem())?;
    std::fs::write(&key, identity.signing_key.serialize_pem())?;
    let plain = rig.mock(free_port()?, 0, 0, &[])?;
    let secure = rig.mock(free_port()?, 0, 0, &[format!("--tls-cert={certificate}"), format!("--tls-key={key}")])?;
    let drivers = Vec::from_iter(rig.options.drivers.iter());
    let figures = medians(rig, &drivers, |driver| {
        let rate = |url: String| {
            rig.start(driver, &url, 0, 1, rig.seconds(), &["--ca-file", &certificate])?
                .finish()?
                .figure("/throughput/requests")
        };
        Ok([rate(format!("http://localhost:{}", plain.port))?, rate(format!("https://localhost:{}", secure.port))?])
    })?;
    let rows = drivers
        .iter()
        .zip(figures)
        .map(|(driver, [plain, secure])| row(format!("{driver}|{plain:.0}|{secure:.0}|{:.2}", secure / plain)));
    Ok([row("Peak at the mock|Plain, requests/s|TLS, requests/s|Ratio".into())].into_iter().chain(rows).collect())
}
