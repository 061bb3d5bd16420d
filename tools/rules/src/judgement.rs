//! The checks that make a run VALID or INVALID.

use loadstone_plan::Nanos;

use crate::early_stopping::{estimate, queries_needed};
use crate::queries::percentile;
use crate::settings::Measure;
use crate::{Kind, Mode, Planned, Queries, Settings};

/// SingleStream gives an estimate for this percentile beside its own.
const TAIL: f64 = 0.99;

pub struct Judgement<'a> {
    pub(crate) planned: &'a Planned,
    pub(crate) queries: &'a Queries,
    pub(crate) checks: Vec<Check>,
    /// The early-stopping findings on each measure, as sentences.
    pub(crate) early_stopping: Vec<(Measure, Vec<String>)>,
}

pub(crate) struct Check {
    pub label: &'static str,
    /// A sentence for each way in which it was missed.
    pub faults: Vec<String>,
}

impl<'a> Judgement<'a> {
    pub fn new(planned: &'a Planned, queries: &'a Queries) -> Judgement<'a> {
        let mut judgement = Judgement { planned, queries, checks: Vec::new(), early_stopping: Vec::new() };
        if planned.settings.mode == Mode::Performance {
            judgement.check_limits();
            judgement.check_minimums();
            judgement.check_early_stopping();
        }
        let failed = (queries.failed > 0)
            .then(|| format!("{} queries did not succeed, and none may fail; summary.json says why.", queries.failed));
        let cut_short = queries.cut_short.then(|| "The run was cut short.".to_owned());
        judgement.add("All queries succeeded", failed.into_iter().chain(cut_short));
        judgement
    }

    /// Why the run is INVALID, or in accuracy mode incomplete. There is none if it passed.
    pub fn faults(&self) -> impl Iterator<Item = &str> {
        self.checks.iter().flat_map(|check| &check.faults).map(String::as_str)
    }

    pub fn is_valid(&self) -> bool {
        self.faults().next().is_none()
    }

    fn add(&mut self, label: &'static str, faults: impl IntoIterator<Item = String>) {
        self.checks.push(Check { label, faults: faults.into_iter().collect() });
    }

    fn check_limits(&mut self) {
        let (settings, queries) = (&self.planned.settings, self.queries);
        let faults = settings.limits.iter().filter_map(|&(measure, limit)| {
            let found = percentile(&queries.sorted(measure), settings.percentile).filter(|found| *found > limit)?;
            Some(format!(
                "{measure} at the {} percentile is {:.3} ms, over its limit of {} ms: lower the target rate.",
                ordinal(settings.percentile),
                found.as_millis(),
                limit.as_millis()
            ))
        });
        if settings.kind == Kind::Server {
            self.add("Performance constraints satisfied", faults);
        }
    }

    fn check_minimums(&mut self) {
        let Settings { kind, min_duration, min_queries, .. } = self.planned.settings;
        let (lasted, remedy) = match kind {
            Kind::Offline => (self.queries.last_completion(), "raise the target rate to the one measured"),
            _ => (self.queries.last_scheduled(), "lift any maximum that ended it"),
        };
        let brief = (lasted < min_duration)
            .then(|| format!("The run lasted {:.3} s of {} s: {remedy}.", lasted.as_secs(), min_duration.as_secs()));
        self.add("Min duration satisfied", brief);
        let (count, least) = (self.queries.answered.len() as u64, min_queries.max(1));
        let few = (count < least).then(|| format!("{count} queries were answered, and the minimum is {least}."));
        self.add("Min queries satisfied", few);
    }

    fn check_early_stopping(&mut self) {
        let (settings, mut faults) = (&self.planned.settings, Vec::new());
        for &(measure, limit) in &settings.limits {
            let times = self.queries.sorted(measure);
            let (total, over) = (times.len() as u64, times.iter().filter(|time| **time > limit).count() as u64);
            let more = queries_needed(settings.percentile, over).saturating_sub(total);
            let mut findings = vec![
                format!("Run {}.", if more == 0 { "successful" } else { "unsuccessful" }),
                format!("Processed {total} queries, {over} of them over the limit."),
            ];
            if more > 0 {
                findings.push(format!("Would need to run at least {more} more queries, all within the limit."));
                faults.push(format!("Early stopping on {measure} needs {more} more queries within the limit."));
            }
            self.early_stopping.push((measure, findings));
        }
        if settings.kind == Kind::SingleStream {
            let measures: &[_] =
                if settings.token_latencies { &[Measure::Ttft, Measure::Tpot] } else { &[Measure::Latency] };
            for &measure in measures {
                let times = self.queries.sorted(measure);
                if estimate(settings.percentile, &times).is_none() {
                    let least = queries_needed(settings.percentile, 1);
                    faults.push(format!("Early stopping on {measure} needs {least} queries: raise min_query_count."));
                }
                let findings = [settings.percentile, TAIL].map(|percentile| describe_estimate(percentile, &times));
                self.early_stopping.push((measure, findings.concat()));
            }
        }
        self.add("Early stopping satisfied", faults);
    }
}

fn describe_estimate(percentile: f64, sorted: &[Nanos]) -> Vec<String> {
    let name = ordinal(percentile);
    match estimate(percentile, sorted) {
        Some((time, discarded)) => vec![
            format!("Early stopping {name} percentile estimate: {}", time.0),
            format!("That discards the {discarded} slowest of {} queries.", sorted.len()),
        ],
        None => vec![format!("An estimate of the {name} percentile needs {} queries.", queries_needed(percentile, 1))],
    }
}

/// As in `90.0th`.
pub(crate) fn ordinal(percentile: f64) -> String {
    format!("{:.1}th", percentile * 100.0)
}
