//! A result folder's requests, timed as LoadGen times its queries.

use loadstone_plan::Nanos;
use loadstone_results::folder::Folder;
use loadstone_results::{CountedBy, Entry, Outcome};

use crate::settings::Measure;

#[derive(Clone, Copy, Debug)]
pub struct Query {
    /// Since the scenario began.
    pub scheduled: Nanos,
    /// From the scheduled time to the first token, and to the end of the reply.
    pub ttft: Nanos,
    pub latency: Nanos,
    pub tokens: u32,
}

#[derive(Default)]
pub struct Queries {
    pub answered: Vec<Query>,
    /// Failed, cancelled or never sent.
    pub failed: u64,
    pub cut_short: bool,
    /// Prompt tokens that the server says it took from its cache.
    pub cached_tokens: u64,
    /// Replies whose tokens nobody counted exactly.
    pub estimated: u64,
}

impl Query {
    fn time(&self, measure: Measure) -> Option<Nanos> {
        match measure {
            Measure::Latency => Some(self.latency),
            Measure::Ttft => Some(self.ttft),
            // Unlike loadstone's own TPOT, this runs to the end of the reply rather than to its last token.
            Measure::Tpot => (self.tokens > 1).then(|| self.latency.since(self.ttft) / i64::from(self.tokens - 1)),
        }
    }
}

impl Queries {
    pub fn read(folder: &Folder) -> anyhow::Result<Queries> {
        let (mut queries, mut start) = (Queries::default(), Nanos::NEVER);
        for entry in folder.journal() {
            match entry {
                Entry::StageBegan(stage) => start = start.min(stage.measured_from()),
                Entry::StageEnded(end) => {
                    queries.failed += end.behind + end.held_by_cap;
                    queries.cut_short |= !end.stopped_by.is_planned();
                }
                Entry::Ended { cut_short } => queries.cut_short |= cut_short.is_some(),
                _ => {}
            }
        }
        for batch in folder.records()? {
            for record in batch? {
                if record.outcome != Outcome::Succeeded {
                    queries.failed += 1;
                    continue;
                }
                let (scheduled, latency) = (record.due - start, record.total.into());
                let ttft = record.ttft_from_due().unwrap_or(latency);
                queries.answered.push(Query { scheduled, ttft, latency, tokens: record.output_tokens });
                queries.cached_tokens += u64::from(record.cached_tokens.unwrap_or(0));
                queries.estimated += u64::from(record.counted_by == CountedBy::Estimate);
            }
        }
        Ok(queries)
    }

    pub(crate) fn sorted(&self, measure: Measure) -> Vec<Nanos> {
        let mut times = Vec::from_iter(self.answered.iter().filter_map(|query| query.time(measure)));
        times.sort_unstable();
        times
    }

    pub(crate) fn last_scheduled(&self) -> Nanos {
        self.answered.iter().map(|query| query.scheduled).max().unwrap_or_default()
    }

    pub(crate) fn last_completion(&self) -> Nanos {
        self.answered.iter().map(|query| query.scheduled + query.latency).max().unwrap_or_default()
    }
}

/// LoadGen's percentile, which does not interpolate.
pub(crate) fn percentile(sorted: &[Nanos], percentile: f64) -> Option<Nanos> {
    sorted.get((sorted.len() as f64 * percentile) as usize).copied()
}
