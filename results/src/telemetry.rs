//! What the server and its GPUs said of themselves. A metric that they did not give is `None`, never zero.

use serde::{Deserialize, Serialize};

/// One look at every source, added up over replicas and GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    pub stage: u16,
    /// Since the run began, like the records' times.
    pub at_ns: i64,
    /// Since the reading before. The counts below are of that time.
    pub seconds: f64,
    /// Requests waiting, and being generated.
    pub queue: Option<f64>,
    pub running: Option<f64>,
    /// The share in use, from 0 to 1, averaged over replicas.
    pub kv_cache: Option<f64>,
    pub preemptions: Option<f64>,
    /// Prompt tokens found in the prefix cache, and looked for.
    pub prefix_hits: Option<f64>,
    pub prefix_queries: Option<f64>,
    /// From a server that gives only the ratio of those.
    pub prefix_hit_gauge: Option<f64>,
    /// Speculative tokens accepted, and drafted.
    pub accepted: Option<f64>,
    pub drafted: Option<f64>,
    /// From a server that gives only the ratio of those.
    pub acceptance_gauge: Option<f64>,
    pub prompt_tokens: Option<f64>,
    pub generated_tokens: Option<f64>,
    /// From 0 to 1, averaged over GPUs.
    pub gpu_utilisation: Option<f64>,
    pub gpu_memory_mib: Option<f64>,
    pub gpu_watts: Option<f64>,
    /// From the energy counter; see [`Reading::joules`].
    pub gpu_joules: Option<f64>,
}

impl Reading {
    pub fn prefix_hit_rate(&self) -> Option<f64> {
        ratio(self.prefix_hits, self.prefix_queries).or(self.prefix_hit_gauge)
    }

    pub fn acceptance(&self) -> Option<f64> {
        ratio(self.accepted, self.drafted).or(self.acceptance_gauge)
    }

    /// By the counter, or else by the power.
    pub fn joules(&self) -> Option<f64> {
        self.gpu_joules.or(self.gpu_watts.map(|watts| watts * self.seconds))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Level {
    pub mean: f64,
    pub max: f64,
}

/// A stage's readings from the start of its measured phase until it had drained.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServerFigures {
    pub readings: u64,
    pub queue: Option<Level>,
    pub running: Option<Level>,
    pub kv_cache: Option<Level>,
    pub preemptions: Option<f64>,
    pub prefix_hit_rate: Option<f64>,
    pub speculative_acceptance: Option<f64>,
    pub prompt_tokens: Option<f64>,
    pub generated_tokens: Option<f64>,
    pub gpu_utilisation: Option<Level>,
    pub gpu_memory_mib: Option<Level>,
    pub gpu_watts: Option<Level>,
    pub gpu_joules: Option<f64>,
    pub joules_per_output_token: Option<f64>,
}

/// A sum of the values that were there.
#[derive(Clone, Copy, Default)]
struct Sum {
    total: f64,
    weight: f64,
    max: f64,
}

impl Sum {
    fn add(&mut self, value: Option<f64>, weight: f64) {
        if let Some(value) = value {
            *self = Sum { total: self.total + value * weight, weight: self.weight + weight, max: self.max.max(value) };
        }
    }

    fn total(self) -> Option<f64> {
        (self.weight > 0.0).then_some(self.total)
    }

    fn level(self) -> Option<Level> {
        self.total().map(|total| Level { mean: total / self.weight, max: self.max })
    }
}

#[derive(Default)]
pub(crate) struct TelemetryTally {
    readings: u64,
    levels: [Sum; 8],
    counts: [Sum; 8],
}

impl TelemetryTally {
    pub fn add(&mut self, r: &Reading) {
        self.readings += 1;
        let levels = [
            r.queue,
            r.running,
            r.kv_cache,
            r.prefix_hit_gauge,
            r.acceptance_gauge,
            r.gpu_utilisation,
            r.gpu_memory_mib,
            r.gpu_watts,
        ];
        let counts = [
            r.preemptions,
            r.prefix_hits,
            r.prefix_queries,
            r.accepted,
            r.drafted,
            r.prompt_tokens,
            r.generated_tokens,
            r.joules(),
        ];
        self.levels.iter_mut().zip(levels).for_each(|(sum, level)| sum.add(level, r.seconds));
        self.counts.iter_mut().zip(counts).for_each(|(sum, count)| sum.add(count, 1.0));
    }

    /// `output_tokens` are those that we received in the same time.
    pub fn figures(&self, output_tokens: f64) -> Option<ServerFigures> {
        let [queue, running, kv_cache, hit_gauge, acceptance_gauge, gpu_utilisation, gpu_memory_mib, gpu_watts] =
            self.levels.map(Sum::level);
        let [preemptions, hits, queries, accepted, drafted, prompt_tokens, generated_tokens, gpu_joules] =
            self.counts.map(Sum::total);
        (self.readings > 0).then(|| ServerFigures {
            readings: self.readings,
            queue,
            running,
            kv_cache,
            preemptions,
            prefix_hit_rate: ratio(hits, queries).or(hit_gauge.map(|level| level.mean)),
            speculative_acceptance: ratio(accepted, drafted).or(acceptance_gauge.map(|level| level.mean)),
            prompt_tokens,
            generated_tokens,
            gpu_utilisation,
            gpu_memory_mib,
            gpu_watts,
            gpu_joules,
            joules_per_output_token: ratio(gpu_joules, Some(output_tokens)),
        })
    }
}

fn ratio(part: Option<f64>, whole: Option<f64>) -> Option<f64> {
    Some(part? / whole.filter(|whole| *whole > 0.0)?)
}
