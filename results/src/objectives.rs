//! Judges requests against objectives. A request that did not succeed misses them all.

use loadstone_plan::{Metric, Nanos, Objective, Statistic};

use crate::distribution::place_of;
use crate::summary::{Attainment, Judged, Requests};
use crate::{Distribution, Record};

/// A mean has no room of its own for requests without a value, so it is given that of a 99th percentile.
const MEAN_RANK: f64 = 99.0;

#[derive(Clone, Default)]
pub(crate) struct Scorecard {
    /// Each with the number of successful requests that were over its limit.
    objectives: Vec<(Objective, u64)>,
    good: u64,
}

impl Scorecard {
    pub fn new(objectives: &[Objective]) -> Scorecard {
        Scorecard { objectives: objectives.iter().map(|objective| (*objective, 0)).collect(), good: 0 }
    }

    /// Takes a request that succeeded.
    #[inline]
    pub fn add(&mut self, record: &Record) {
        let mut good = true;
        for (objective, over) in &mut self.objectives {
            let Objective::Latency { metric, limit, .. } = *objective else { continue };
            let missed = match metric {
                Metric::Ttft => record.first_output_from_due() > Some(limit),
                Metric::Tpot => record.tpot() > Some(limit),
                Metric::E2e => record.e2e_from_due() > Some(limit),
                Metric::Itl => record.gaps_missed,
            };
            *over += u64::from(missed);
            good &= !missed;
        }
        self.good += u64::from(good);
    }

    /// Whether more have missed an objective already than it allows of `expected` requests.
    pub fn is_hopeless(&self, requests: Requests, expected: u64) -> bool {
        let (unserved, total) = (requests.scheduled - requests.succeeded, expected.max(requests.scheduled));
        self.objectives.iter().any(|&(objective, over)| match objective {
            Objective::ErrorRate(limit) => unserved as f64 > limit.0 * total as f64,
            Objective::Latency { metric: Metric::Itl, .. } | Objective::Latency { statistic: Statistic::Mean, .. } => {
                false
            }
            Objective::Latency { statistic: Statistic::Percentile(rank), .. } => {
                unserved + over + place_of(rank, total) > total.max(1)
            }
        })
    }

    pub fn judge<'a>(
        &self,
        requests: Requests,
        seconds: f64,
        times: impl Fn(Metric) -> &'a Distribution,
    ) -> Option<Attainment> {
        let unserved = requests.scheduled - requests.succeeded;
        let share = |count: u64| count as f64 / requests.scheduled.max(1) as f64;
        let judge = |&(objective, over): &(Objective, u64)| match objective {
            Objective::ErrorRate(limit) => {
                Judged { objective, observed: Some(share(unserved)), remark: None, met: share(unserved) <= limit.0 }
            }
            Objective::Latency { metric, statistic, limit } => {
                let (observed, rank) = match statistic {
                    Statistic::Mean => (times(metric).mean(), MEAN_RANK),
                    Statistic::Percentile(rank) => (times(metric).percentile(rank), rank),
                };
                // Counting is exact where the histogram is not, and has a place for requests without a value.
                let counted = statistic != Statistic::Mean && metric != Metric::Itl;
                let judged = unserved + if counted { times(metric).count() } else { requests.succeeded };
                let misses = unserved + if counted { over } else { 0 };
                let met = observed.is_some_and(|observed| counted || observed <= limit)
                    && misses + place_of(rank, judged) <= judged;
                let remark = match observed {
                    None if requests.succeeded > 0 => Some("no reply had this time to measure".to_owned()),
                    _ if met || observed > Some(limit) || unserved == 0 => None,
                    _ => Some(format!("{unserved} requests did not succeed, and count as misses")),
                };
                Judged { objective, observed: observed.map(Nanos::as_millis), remark, met }
            }
        };
        let objectives: Vec<Judged> = self.objectives.iter().map(judge).collect();
        (!objectives.is_empty()).then(|| Attainment {
            met: objectives.iter().all(|judged| judged.met),
            attainment: share(self.good),
            goodput: crate::group::per_second(self.good as f64, seconds),
            objectives,
        })
    }
}

/// Whether one request's token gaps meet an objective. True if the objective is about something else.
pub fn gaps_meet(objective: &Objective, gaps: impl ExactSizeIterator<Item = Nanos>) -> bool {
    let count = gaps.len() as u64;
    match *objective {
        Objective::Latency { metric: Metric::Itl, statistic, limit } if count > 0 => match statistic {
            Statistic::Mean => gaps.fold(Nanos::ZERO, |sum, gap| sum + gap) <= limit * count as i64,
            Statistic::Percentile(rank) => gaps.filter(|gap| *gap <= limit).count() as u64 >= place_of(rank, count),
        },
        _ => true,
    }
}
