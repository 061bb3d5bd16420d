//! What a scenario runs by: the benchmark's figures, under `user.conf`, under the flags.

use anyhow::{bail, ensure};
use clap::{Args, ValueEnum};
use loadstone_plan::{Nanos, Rate};
use serde_json::{Map, Value};

use crate::benchmarks::{Limits, Table};
use crate::user_conf::UserConf;

const MIN_DURATION: Nanos = Nanos::millis(600_000);
const MIN_QUERIES: u64 = 100;
const INTERACTIVE: &str = "-interactive";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, strum::Display, strum::IntoStaticStr)]
pub enum Kind {
    /// Every sample at once; gives the throughput
    Offline,
    /// Poisson arrivals at the target rate, under latency limits
    Server,
    /// One query at a time; gives the latency
    #[value(alias = "singlestream")]
    SingleStream,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Mode {
    /// Judge the run VALID or INVALID
    Performance,
    /// Send each sample once and save the outputs
    Accuracy,
}

#[derive(Args)]
#[command(next_help_heading = "Rules")]
pub struct Choices {
    #[arg(value_name = "SCENARIO", ignore_case = true, help_heading = None::<&str>)]
    kind: Kind,
    /// Whose limits and sizes apply, as in llama3.1-8b, llama2-70b or deepseek-r1
    #[arg(long, value_name = "KEY")]
    benchmark: String,
    /// Use the benchmark's tighter limits
    #[arg(long)]
    interactive: bool,
    /// Settings as LoadGen reads them: lines of model.scenario.key = number
    #[arg(long, value_name = "FILE")]
    user_conf: Option<String>,
    /// A YAML file of benchmarks, laid over the built-in ones
    #[arg(long, value_name = "FILE")]
    limits: Option<String>,
    /// Server: queries per second. Offline: the rate expected, which sizes the run [default: user.conf's, or 1]
    #[arg(long, value_name = "X")]
    target_qps: Option<Rate>,
    /// What the run is for [default: user.conf's, or performance]
    #[arg(long, ignore_case = true)]
    mode: Option<Mode>,
}

/// A time that Server puts a limit on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(crate) enum Measure {
    Latency,
    #[strum(to_string = "TTFT")]
    Ttft,
    #[strum(to_string = "TPOT")]
    Tpot,
}

pub struct Settings {
    pub kind: Kind,
    pub mode: Mode,
    pub(crate) benchmark: String,
    pub(crate) limits_version: String,
    pub(crate) target_qps: f64,
    pub(crate) min_duration: Nanos,
    pub(crate) max_duration: Option<Nanos>,
    pub(crate) min_queries: u64,
    pub(crate) max_queries: Option<u64>,
    pub(crate) token_latencies: bool,
    /// Empty outside Server.
    pub(crate) limits: Vec<(Measure, Nanos)>,
    /// From 0 to 1.
    pub(crate) percentile: f64,
    /// The size of this mode's set; `None` for the whole dataset.
    pub(crate) samples: Option<u64>,
    pub(crate) equal_issue: bool,
    pub(crate) issue_unique: bool,
    pub(crate) max_tokens: Option<u32>,
    pub(crate) min_tokens: Option<u32>,
    pub(crate) sampling: Map<String, Value>,
    pub(crate) notes: Vec<String>,
}

impl Choices {
    pub fn settings(&self) -> anyhow::Result<Settings> {
        let (kind, table) = (self.kind, Table::load(self.limits.as_deref())?);
        let base = self.benchmark.strip_suffix(INTERACTIVE);
        let (interactive, base) = (self.interactive || base.is_some(), base.unwrap_or(&self.benchmark));
        let found = table.find(base);
        let known = found.is_some();
        let (base, benchmark) = found.unwrap_or_else(|| (base.to_owned(), Default::default()));
        let key = if interactive { base.clone() + INTERACTIVE } else { base };

        let mut conf =
            self.user_conf.as_deref().map(|path| UserConf::read(path, &key, kind)).transpose()?.unwrap_or_default();
        let mut notes = Vec::new();
        if let Some(path) = self.user_conf.as_ref().filter(|_| conf.keys_left().is_empty()) {
            notes.push(format!("No line of {path} is for {key} in {kind}, so it changes nothing."));
        }
        let own = Limits {
            ttft: conf.time("ttft_latency")?,
            tpot: conf.time("tpot_latency")?,
            // In SingleStream the key is only LoadGen's guess at how many queries to make ready.
            e2e: conf.time("target_latency")?.filter(|limit| kind == Kind::Server && *limit > Nanos::ZERO),
        };
        let limits = own.or(if interactive { benchmark.interactive } else { benchmark.server });
        ensure!(
            known || !limits.is_empty(),
            "--benchmark {key} is unknown: choose from {}, or give its limits in --limits or --user-conf",
            table.keys()
        );
        ensure!(
            !interactive || !limits.is_empty(),
            "there are no limits for {key}: leave out --interactive, or give them in --limits or --user-conf"
        );
        let token_latencies = conf.switch("use_token_latencies")?.unwrap_or(limits.ttft.or(limits.tpot).is_some());

        let listed = conf.number("mode", "1 (accuracy) or 2 (performance)", |mode| mode == 1.0 || mode == 2.0)?;
        let mode = self.mode.unwrap_or(if listed == Some(1.0) { Mode::Accuracy } else { Mode::Performance });
        let performance_samples = conf.count("performance_sample_count_override")?.or(benchmark.samples);
        let accuracy_samples = conf.count("accuracy_sample_count_override")?.or(benchmark.accuracy_samples);
        let (samples, max_tokens) = match mode {
            Mode::Performance => (performance_samples, benchmark.max_tokens),
            Mode::Accuracy => (accuracy_samples, benchmark.accuracy_max_tokens.or(benchmark.max_tokens)),
        };
        let target_qps = conf.number("target_qps", "a rate above 0", |rate| (1e-6..=Rate::HIGHEST).contains(&rate))?;
        let target_qps = self.target_qps.map(|Rate(rate)| rate).or(target_qps).unwrap_or(1.0);
        ensure!(target_qps.is_finite(), "--target-qps inf is no rate: give a number, or use the offline scenario");
        let percentile =
            conf.number("target_latency_percentile", "50 to 99.99", |percent| (50.0..=99.99).contains(&percent))?;
        for unsupported in ["performance_issue_same", "max_async_queries"] {
            conf.number(unsupported, "0, as loadstone does not support it", |value| value == 0.0)?;
        }
        let least = benchmark.samples.filter(|_| kind == Kind::Offline).unwrap_or(MIN_QUERIES);
        let mut settings = Settings {
            kind,
            mode,
            limits: match (kind, mode) {
                (Kind::Server, Mode::Performance) => server_limits(&key, limits, token_latencies)?,
                _ => Vec::new(),
            },
            benchmark: key,
            limits_version: table.version,
            target_qps,
            min_duration: conf.time("min_duration")?.unwrap_or(MIN_DURATION),
            max_duration: conf.time("max_duration")?.filter(|most| *most > Nanos::ZERO),
            min_queries: conf.count("min_query_count")?.unwrap_or(least),
            max_queries: conf.count("max_query_count")?.filter(|most| *most > 0),
            token_latencies,
            percentile: percentile.unwrap_or(if kind == Kind::Server { 99.0 } else { 90.0 }) / 100.0,
            samples: samples.filter(|samples| *samples > 0),
            equal_issue: conf.switch("sample_concatenate_permutation")?.unwrap_or(true),
            issue_unique: conf.switch("performance_issue_unique")?.unwrap_or(false),
            max_tokens,
            min_tokens: benchmark.min_tokens,
            sampling: benchmark.sampling.unwrap_or_else(|| Map::from_iter([("temperature".into(), 0.into())])),
            notes,
        };
        if let ignored @ [_, ..] = &conf.keys_left()[..] {
            settings.notes.push(format!("These keys of --user-conf have no effect: {}.", ignored.join(", ")));
        }
        Ok(settings)
    }
}

fn server_limits(key: &str, limits: Limits, token_latencies: bool) -> anyhow::Result<Vec<(Measure, Nanos)>> {
    Ok(match (token_latencies, limits) {
        (true, Limits { ttft: Some(ttft), tpot: Some(tpot), .. }) => vec![(Measure::Ttft, ttft), (Measure::Tpot, tpot)],
        (false, Limits { e2e: Some(e2e), .. }) => vec![(Measure::Latency, e2e)],
        (true, _) => bail!("{key} needs both ttft_latency and tpot_latency: give them in --user-conf or --limits"),
        (false, _) => bail!("{key} has no end-to-end limit: give target_latency in --user-conf, or e2e in --limits"),
    })
}
