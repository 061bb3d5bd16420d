//! Adds up a group of measured requests: a whole stage's, or those of one class, turn or target.

use loadstone_plan::{Metric, Objective};

use crate::objectives::Scorecard;
use crate::summary::{Group, Latencies, Lengths, PrefixCache, Requests, Spread, Throughput, Tokens};
use crate::{Distribution, Outcome, Record};

#[derive(Clone, Default)]
pub(crate) struct GroupTally {
    pub requests: Requests,
    pub tokens: Tokens,
    shared_tokens: u64,
    /// Cached tokens, and the prompts of the requests whose server reported them.
    cached: (u64, u64),
    input_range: Option<(u32, u32)>,
    output_range: Option<(u32, u32)>,
    schedule_delay: Distribution,
    read_lag: Distribution,
    pub ttft: Distribution,
    first_answer: Distribution,
    tpot: Distribution,
    pub itl: Distribution,
    pub e2e: Distribution,
    ttft_from_due: Distribution,
    e2e_from_due: Distribution,
    scorecard: Scorecard,
}

pub(crate) fn per_second(count: f64, seconds: f64) -> f64 {
    if seconds > 0.0 { count / seconds } else { 0.0 }
}

pub(crate) fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

impl GroupTally {
    pub fn new(objectives: &[Objective]) -> GroupTally {
        GroupTally { scorecard: Scorecard::new(objectives), ..GroupTally::default() }
    }

    pub fn without_gaps_or_objectives(&self) -> GroupTally {
        GroupTally { itl: Distribution::default(), scorecard: Scorecard::default(), ..self.clone() }
    }

    #[inline]
    pub fn add(&mut self, record: &Record) {
        let requests = &mut self.requests;
        requests.scheduled += 1;
        self.schedule_delay.add_some(record.schedule_delay);
        match record.outcome {
            Outcome::Succeeded => requests.succeeded += 1,
            Outcome::Failed => return requests.failed += 1,
            Outcome::Cancelled => return requests.cancelled += 1,
            Outcome::Unsent => return requests.unsent += 1,
        }
        let widen = |range: Option<(u32, u32)>, tokens: u32| {
            Some(range.map_or((tokens, tokens), |(min, max)| (min.min(tokens), max.max(tokens))))
        };
        self.input_range = widen(self.input_range, record.input());
        self.output_range = widen(self.output_range, record.output_tokens);
        self.tokens.input += u64::from(record.input());
        self.tokens.output += u64::from(record.output_tokens);
        self.tokens.prompt += u64::from(record.prompt_tokens);
        self.shared_tokens += u64::from(record.shared_tokens);
        if let Some(cached) = record.cached_tokens {
            self.cached = (self.cached.0 + u64::from(cached), self.cached.1 + u64::from(record.input()));
        }
        self.read_lag.add_some(record.read_lag);
        self.ttft.add_some(record.ttft);
        self.first_answer.add_some(record.first_answer);
        self.tpot.add_some(record.tpot());
        self.e2e.add_some(record.e2e);
        self.ttft_from_due.add_some(record.ttft_from_due());
        self.e2e_from_due.add_some(record.e2e_from_due());
        self.scorecard.add(record);
    }

    pub fn is_hopeless(&self, expected: u64) -> bool {
        self.scorecard.is_hopeless(self.requests, expected)
    }

    /// `unrecorded` requests were due but never begun.
    pub fn summary(&self, seconds: f64, unrecorded: u64) -> Group {
        let Requests { scheduled, unsent, succeeded, .. } = self.requests;
        let requests = Requests { scheduled: scheduled + unrecorded, unsent: unsent + unrecorded, ..self.requests };
        let spread = |range: Option<(u32, u32)>, total| {
            range.zip(ratio(total, succeeded)).map(|((min, max), mean)| Spread { min, mean, max })
        };
        let times = |metric| match metric {
            Metric::Ttft if !self.ttft_from_due.is_empty() => &self.ttft_from_due,
            Metric::Ttft | Metric::E2e => &self.e2e_from_due,
            Metric::Tpot => &self.tpot,
            Metric::Itl => &self.itl,
        };
        Group {
            requests,
            tokens: self.tokens,
            throughput: Throughput {
                requests: per_second(succeeded as f64, seconds),
                input_tokens: per_second(self.tokens.input as f64, seconds),
                output_tokens: per_second(self.tokens.output as f64, seconds),
            },
            ms: Latencies {
                schedule_delay: self.schedule_delay.stats(),
                read_lag: self.read_lag.stats(),
                ttft: self.ttft.stats(),
                first_answer: self.first_answer.stats(),
                tpot: self.tpot.stats(),
                itl: self.itl.stats(),
                e2e: self.e2e.stats(),
                ttft_from_due: self.ttft_from_due.stats(),
                e2e_from_due: self.e2e_from_due.stats(),
            },
            lengths: Lengths {
                input: spread(self.input_range, self.tokens.input),
                output: spread(self.output_range, self.tokens.output),
            },
            prefix_cache: PrefixCache {
                intended: ratio(self.shared_tokens, self.tokens.prompt),
                reported: ratio(self.cached.0, self.cached.1),
            },
            slo: self.scorecard.judge(requests, seconds, times),
        }
    }
}
