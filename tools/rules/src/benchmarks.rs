//! Each benchmark's limits and sizes: the built-in table, with a user's laid over it.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow};
use loadstone_plan::Nanos;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Table {
    #[serde(default)]
    pub version: String,
    benchmarks: BTreeMap<String, Benchmark>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Benchmark {
    #[serde(default)]
    pub server: Limits,
    #[serde(default)]
    pub interactive: Limits,
    /// The size of the performance set.
    pub samples: Option<u64>,
    pub accuracy_samples: Option<u64>,
    pub max_tokens: Option<u32>,
    pub accuracy_max_tokens: Option<u32>,
    pub min_tokens: Option<u32>,
    /// Body fields in place of greedy decoding.
    pub sampling: Option<Map<String, Value>>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Limits {
    pub ttft: Option<Nanos>,
    pub tpot: Option<Nanos>,
    pub e2e: Option<Nanos>,
}

/// `llama3_1-8b`, `llama3.1-8b` and `Llama-3.1-8B` are one model.
pub(crate) fn same_key(one: &str, other: &str) -> bool {
    let bare = |key: &str| key.to_lowercase().replace(['-', '_', '.'], "");
    bare(one) == bare(other)
}

impl Table {
    pub fn load(overrides: Option<&str>) -> anyhow::Result<Table> {
        let mut table = Table::parse(include_str!("../limits.yaml"))?;
        let Some(path) = overrides else { return Ok(table) };
        let text = loadstone_datasets::read_text(path).context("--limits")?;
        let theirs = Table::parse(&text).with_context(|| format!("--limits {path}"))?;
        table.version = format!("{}, overridden by {path} {}", table.version, theirs.version).trim_end().to_owned();
        for (key, over) in theirs.benchmarks {
            let (key, under) = table.find(&key).unwrap_or((key, Benchmark::default()));
            table.benchmarks.insert(key, over.or(under));
        }
        Ok(table)
    }

    fn parse(text: &str) -> anyhow::Result<Table> {
        serde_saphyr::from_str_with_options(text, serde_saphyr::options! { with_snippet: false })
            .map_err(|error| anyhow!(error.render_with_formatter(&serde_saphyr::UserMessageFormatter)))
    }

    /// With the key as the table spells it.
    pub fn find(&self, key: &str) -> Option<(String, Benchmark)> {
        self.benchmarks.iter().find(|(own, _)| same_key(own, key)).map(|(own, found)| (own.clone(), found.clone()))
    }

    pub fn keys(&self) -> String {
        Vec::from_iter(self.benchmarks.keys().map(String::as_str)).join(", ")
    }
}

impl Benchmark {
    fn or(self, under: Benchmark) -> Benchmark {
        Benchmark {
            server: self.server.or(under.server),
            interactive: self.interactive.or(under.interactive),
            samples: self.samples.or(under.samples),
            accuracy_samples: self.accuracy_samples.or(under.accuracy_samples),
            max_tokens: self.max_tokens.or(under.max_tokens),
            accuracy_max_tokens: self.accuracy_max_tokens.or(under.accuracy_max_tokens),
            min_tokens: self.min_tokens.or(under.min_tokens),
            sampling: self.sampling.or(under.sampling),
        }
    }
}

impl Limits {
    pub fn or(self, under: Limits) -> Limits {
        Limits { ttft: self.ttft.or(under.ttft), tpot: self.tpot.or(under.tpot), e2e: self.e2e.or(under.e2e) }
    }

    pub fn is_empty(self) -> bool {
        self == Limits::default()
    }
}
