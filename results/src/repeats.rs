//! Stages that had the same load, taken together. Their scatter shows what one stage's intervals cannot:
//! how much the server differs from one time to the next.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::confidence::{Interval, mean_of};
use crate::summary::{Group, StageSummary};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repeats {
    pub label: String,
    /// Places in the summary's `stages`.
    pub stages: Vec<usize>,
    /// By names such as `ttft.p99` and `requests_per_second`.
    pub figures: BTreeMap<String, Estimate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub mean: f64,
    pub interval: Option<Interval>,
}

pub(crate) fn find(stages: &[StageSummary]) -> Vec<Repeats> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (place, stage) in stages.iter().enumerate().filter(|(_, stage)| stage.stopped_by.is_planned()) {
        match groups.iter_mut().find(|group| stages[group[0]].load == stage.load) {
            Some(group) => group.push(place),
            None => groups.push(vec![place]),
        }
    }
    let summarize = |places: Vec<usize>| {
        let mut values: BTreeMap<String, Vec<f64>> = BTreeMap::new();
        for (name, value) in places.iter().flat_map(|place| figures(&stages[*place].all)) {
            values.entry(name).or_default().push(value);
        }
        let estimates = values.into_iter().map(|(name, values)| (name, mean_of(&values)));
        let figures = estimates.map(|(name, (mean, interval))| (name, Estimate { mean, interval })).collect();
        Repeats { label: stages[places[0]].label.clone(), stages: places, figures }
    };
    groups.into_iter().filter(|group| group.len() > 1).map(summarize).collect()
}

fn figures(Group { throughput, ms, .. }: &Group) -> impl Iterator<Item = (String, f64)> {
    let rates = [("requests_per_second", throughput.requests), ("output_tokens_per_second", throughput.output_tokens)];
    let metrics = [("ttft", ms.ttft), ("tpot", ms.tpot), ("itl", ms.itl), ("e2e", ms.e2e)];
    let latencies =
        metrics.into_iter().filter_map(|(metric, stats)| Some((metric, stats?))).flat_map(|(metric, stats)| {
            [("mean", stats.mean), ("p50", stats.p50), ("p90", stats.p90), ("p99", stats.p99)]
                .map(|(name, value)| (format!("{metric}.{name}"), value))
        });
    rates.map(|(name, value)| (name.to_owned(), value)).into_iter().chain(latencies)
}
