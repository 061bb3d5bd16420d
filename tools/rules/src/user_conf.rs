//! LoadGen's `user.conf`: lines of `model.scenario.key = number`.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use loadstone_plan::Nanos;

use crate::Kind;
use crate::benchmarks::same_key;

const SCENARIOS: [&str; 5] = ["Offline", "Server", "SingleStream", "MultiStream", "*"];
const LONGEST_MS: f64 = 366.0 * 24.0 * 3600e3;

/// The lines that hold for one model and scenario. Each key is taken once, which leaves the unused ones.
#[derive(Default)]
pub(crate) struct UserConf {
    path: String,
    lines: BTreeMap<String, Line>,
}

struct Line {
    /// Its place in the lookup order, which begins at 0.
    rank: u8,
    number: usize,
    value: f64,
}

impl UserConf {
    pub fn read(path: &str, model: &str, kind: Kind) -> anyhow::Result<UserConf> {
        let text = loadstone_datasets::read_text(path).context("--user-conf")?;
        let mut lines = BTreeMap::<String, Line>::new();
        for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
            let line = line.split('#').next().unwrap_or_default().trim();
            if line.is_empty() {
                continue;
            }
            let ([owner, scenario, key], value) = parse(line).with_context(|| format!("{path}, line {number}"))?;
            let (any_model, any_scenario) = (owner == "*", scenario == "*");
            let applies = (any_model || same_key(owner, model)) && (any_scenario || same_key(scenario, kind.into()));
            let (rank, key) = (u8::from(any_scenario) * 2 + u8::from(any_model), key.to_lowercase());
            if applies && lines.get(&key).is_none_or(|earlier| rank <= earlier.rank) {
                lines.insert(key, Line { rank, number, value });
            }
        }
        Ok(UserConf { path: path.to_owned(), lines })
    }

    /// `wanted` says in words what `fits` accepts.
    pub fn number(&mut self, key: &str, wanted: &str, fits: impl Fn(f64) -> bool) -> anyhow::Result<Option<f64>> {
        let Some(Line { number, value, .. }) = self.lines.remove(key) else { return Ok(None) };
        ensure!(fits(value), "{}, line {number}: {key} cannot be {value}: give {wanted}", self.path);
        Ok(Some(value))
    }

    pub fn count(&mut self, key: &str) -> anyhow::Result<Option<u64>> {
        Ok(self.number(key, "a whole number", |value| value >= 0.0 && value.fract() == 0.0)?.map(|value| value as u64))
    }

    pub fn switch(&mut self, key: &str) -> anyhow::Result<Option<bool>> {
        Ok(self.number(key, "0 or 1", |value| value == 0.0 || value == 1.0)?.map(|value| value == 1.0))
    }

    pub fn time(&mut self, key: &str) -> anyhow::Result<Option<Nanos>> {
        let millis = self.number(key, "milliseconds, up to a year", |value| (0.0..=LONGEST_MS).contains(&value))?;
        Ok(millis.map(|millis| Nanos::from_secs(millis / 1e3)))
    }

    pub fn keys_left(&self) -> Vec<&str> {
        self.lines.keys().map(String::as_str).collect()
    }
}

fn parse(line: &str) -> anyhow::Result<([&str; 3], f64)> {
    let (name, value) = line.split_once('=').unwrap_or_default();
    // From the right, as a model's key may hold a dot.
    let [key, scenario, model] = Vec::from_iter(name.rsplitn(3, '.').map(str::trim))[..] else {
        bail!("write model.scenario.key = number, as in *.Server.target_qps = 10");
    };
    ensure!(
        SCENARIOS.iter().any(|known| same_key(known, scenario)),
        "{scenario:?} is no scenario: write one of {}",
        SCENARIOS.join(", ")
    );
    let value = value.trim();
    let number = value.parse().with_context(|| format!("{value:?} is not a plain number such as 2000 or 12.5"))?;
    Ok(([model, scenario, key], number))
}
