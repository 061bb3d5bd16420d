//! 95% confidence intervals that allow for neighbouring requests being alike, as they are behind a queue.
//!
//! The method is sectioning (Asmussen and Glynn, Stochastic Simulation, III.5): the statistic is taken on the
//! whole series and on each of a few consecutive sections, and the sections' scatter gives the width. It is
//! done on a logarithmic scale, as latencies scatter further up than down.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::distribution::place_of;
use crate::summary::Stats;

/// Few, so that each is long beside the time that a queue takes to forget. More would narrow the interval,
/// and near saturation make it miss.
pub(crate) const SECTIONS: usize = 4;
/// A percentile needs this many independent samples beyond it; with fewer its interval misses too often.
const FEWEST_BEYOND: f64 = 4.0;
/// The long excursions that make a queue's tail are this much rarer than its crossings of the median suggest.
const TAIL_DISCOUNT: f64 = 3.0;
const STRETCHES: usize = 32;

/// Its lower and upper end.
pub type Interval = [f64; 2];

/// An interval is null where there are too few independent samples for one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Intervals {
    /// How many independent samples the correlated ones are worth.
    pub independent_samples: u64,
    pub mean: Option<Interval>,
    pub p50: Option<Interval>,
    pub p90: Option<Interval>,
    pub p95: Option<Interval>,
    pub p99: Option<Interval>,
    pub p999: Option<Interval>,
}

/// In the units of the figures that they belong to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Confidence {
    pub ttft: Option<Intervals>,
    pub tpot: Option<Intervals>,
    pub e2e: Option<Intervals>,
    pub ttft_from_due: Option<Intervals>,
    pub e2e_from_due: Option<Intervals>,
    pub requests_per_second: Option<Interval>,
    pub output_tokens_per_second: Option<Interval>,
}

impl Intervals {
    /// `series` is in the order of the requests, and may be an even sample of those behind `stats`.
    pub fn of(series: &[f64], stats: &Stats) -> Intervals {
        let independent_samples = independent_samples(series, stats.p50);
        let mut sections: Vec<Vec<f64>> = split(series, SECTIONS).map(<[f64]>::to_vec).collect();
        let mean = |section: &[f64]| section.iter().sum::<f64>() / section.len() as f64;
        let means: Vec<f64> = sections.iter().map(|section| mean(section)).collect();
        let interval = |rank: f64, whole: f64, sections: &mut dyn ExactSizeIterator<Item = f64>| {
            // With few samples beyond a percentile the sections are skewed, and Student's t alone is too short.
            let stretch = 1.0 + (independent_samples as f64 * (1.0 - rank / 100.0)).sqrt().recip();
            let [low, high] = around(whole, whole, sections).filter(|_| supports(independent_samples, rank))?;
            Some([low, high].map(|end| if end == whole { end } else { whole * (end / whole).powf(stretch) }))
        };
        let mut at = |rank: f64, whole: f64| {
            let percentile = |section: &mut Vec<f64>| {
                let place = place_of(rank, section.len() as u64) as usize - 1;
                *section.select_nth_unstable_by(place, f64::total_cmp).1
            };
            interval(rank, whole, &mut sections.iter_mut().map(percentile))
        };
        Intervals {
            independent_samples,
            mean: interval(50.0, stats.mean, &mut means.into_iter()),
            p50: at(50.0, stats.p50),
            p90: at(90.0, stats.p90),
            p95: at(95.0, stats.p95),
            p99: at(99.0, stats.p99),
            p999: at(99.9, stats.p999),
        }
    }
}

/// Whether so many independent samples say anything of a percentile.
pub(crate) fn supports(independent_samples: u64, rank: f64) -> bool {
    independent_samples >= samples_needed(rank)
}

pub(crate) fn samples_needed(rank: f64) -> u64 {
    (FEWEST_BEYOND * 100.0 / (100.0 - rank.max(50.0))).round() as u64
}

/// The interval about `estimate`, from how its sections' values scatter about `centre`.
pub(crate) fn around(estimate: f64, centre: f64, sections: impl ExactSizeIterator<Item = f64>) -> Option<Interval> {
    let count = sections.len() as f64;
    let squares: f64 = sections.map(|value| if value == centre { 0.0 } else { (value / centre).ln().powi(2) }).sum();
    let factor = (student(count)? * (squares / (count - 1.0) / count).sqrt()).exp();
    factor.is_finite().then_some([estimate / factor, estimate * factor])
}

/// The mean of independent values, such as those of repeated stages, and its interval.
pub fn mean_of(values: &[f64]) -> (f64, Option<Interval>) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (mean, student(count).map(|t| t * (variance / count).sqrt()).map(|half| [(mean - half).max(0.0), mean + half]))
}

/// The two-sided 95% point of Student's t for so many values.
fn student(count: f64) -> Option<f64> {
    Some(StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(0.975))
}

/// From how much more the share above the median varies between stretches than it would by chance.
fn independent_samples(series: &[f64], median: f64) -> u64 {
    let above = |part: &[f64]| part.iter().filter(|value| **value > median).count() as f64 / part.len() as f64;
    let overall = above(series);
    let scatter: f64 = split(series, STRETCHES).map(|part| (above(part) - overall).powi(2)).sum();
    let variance_of_mean = scatter / (STRETCHES * (STRETCHES - 1)) as f64;
    let worth = overall * (1.0 - overall) / variance_of_mean;
    // Independent samples scatter by chance too, so only a clear shortfall counts as one.
    if worth < 0.6 * series.len() as f64 { (worth / TAIL_DISCOUNT).round() as u64 } else { series.len() as u64 }
}

/// Consecutive parts of nearly one length, none empty.
fn split(series: &[f64], parts: usize) -> impl Iterator<Item = &[f64]> {
    (0..parts)
        .map(move |part| &series[part * series.len() / parts..(part + 1) * series.len() / parts])
        .filter(|part| !part.is_empty())
}
