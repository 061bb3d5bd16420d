//! An even sample of a stage's successful requests, for the questions that depend on their order.

use loadstone_plan::Nanos;

use crate::confidence::{Confidence, Interval, Intervals, SECTIONS, around};
use crate::summary::{Group, Stats};
use crate::{Millis, Record};

const CAPACITY: usize = 1 << 16;
/// With fewer requests, the sections can hold equal counts by mere chance.
const FEWEST_FOR_A_RATE: usize = 10 * SECTIONS;

#[derive(Clone, Copy)]
struct Point {
    due: Nanos,
    delay: Millis,
    ttft: Option<Millis>,
    tpot: Option<Millis>,
    e2e: Millis,
    output_tokens: u32,
}

impl Point {
    fn first_output_from_due(&self) -> f64 {
        f64::from(self.delay.0 + self.ttft.unwrap_or(self.e2e).0)
    }

    fn ended(&self) -> Nanos {
        self.due + Millis(self.delay.0 + self.e2e.0).into()
    }
}

pub(crate) struct Sample {
    points: Vec<Point>,
    seen: u64,
    /// Every 2^n-th request is kept.
    thinning: u32,
}

impl Default for Sample {
    fn default() -> Sample {
        Sample { points: Vec::with_capacity(CAPACITY), seen: 0, thinning: 0 }
    }
}

impl Sample {
    #[inline]
    pub fn add(&mut self, record: &Record) {
        self.seen += 1;
        let Record { due, schedule_delay: Some(delay), ttft, e2e: Some(e2e), output_tokens, .. } = *record else {
            return;
        };
        if self.seen.trailing_zeros() >= self.thinning {
            self.points.push(Point { due, delay, ttft, tpot: record.tpot().map(Millis::from), e2e, output_tokens });
        }
        if self.points.len() == CAPACITY {
            let mut keep = true;
            self.points.retain(|_| {
                keep = !keep;
                keep
            });
            self.thinning += 1;
        }
    }

    /// Whether the wait for a first output rose through the stage: slowly but steadily, or steeply.
    pub fn queue_is_growing(&self) -> bool {
        self.wait_rises::<6>(2, 0.01) || self.wait_rises::<3>(6, 0.15)
    }

    /// Compares `N` stretches of at least `fewest` requests. Under an overload of x%, the wait grows by x% of
    /// the time that passes.
    fn wait_rises<const N: usize>(&self, fewest: usize, least_overload: f64) -> bool {
        // This is asked while the load runs, so it looks at no more points than it needs.
        let points = self.points.iter().step_by(self.points.len() / 2048 + 1);
        let (first, last) = span(points.clone().map(|point| point.due));
        // An empty server fills up at first, at any load.
        let from = first + last.since(first) / 4;
        let width = last.since(from) / N as i64 + Nanos(1);
        let mut stretches = [(0.0, 0); N];
        for point in points.filter(|point| point.due >= from) {
            let (sum, count) = &mut stretches[((point.due - from).0 / width.0) as usize];
            (*sum, *count) = (*sum + point.first_output_from_due(), *count + 1);
        }
        let means = stretches.map(|(sum, count)| sum / count as f64);
        let (rise, time) = (means[N - 1] - means[0], width.as_millis() * (N - 1) as f64);
        let dips = means.windows(2).filter(|pair| pair[1] <= pair[0]).count();
        stretches.iter().all(|(_, count)| *count >= fewest)
            && dips <= N / 6
            && rise > least_overload * time
            && rise > means[0] / 4.0
            && means[N / 2] > means[0] + rise / 4.0
    }

    /// The intervals of the figures in `group`, which this is a sample of.
    pub fn confidence(&self, group: &Group) -> Confidence {
        let mut points = self.points.clone();
        points.sort_unstable_by_key(|point| point.due);
        let intervals = |stats: Option<Stats>, value: &dyn Fn(&Point) -> Option<f32>| {
            stats.map(|stats| Intervals::of(&Vec::from_iter(points.iter().filter_map(value).map(f64::from)), &stats))
        };
        Confidence {
            ttft: intervals(group.ms.ttft, &|point| Some(point.ttft?.0)),
            tpot: intervals(group.ms.tpot, &|point| Some(point.tpot?.0)),
            e2e: intervals(group.ms.e2e, &|point| Some(point.e2e.0)),
            ttft_from_due: intervals(group.ms.ttft_from_due, &|point| Some(point.delay.0 + point.ttft?.0)),
            e2e_from_due: intervals(group.ms.e2e_from_due, &|point| Some(point.delay.0 + point.e2e.0)),
            requests_per_second: self.rate_interval(group.throughput.requests, |_| 1),
            output_tokens_per_second: self.rate_interval(group.throughput.output_tokens, |point| point.output_tokens),
        }
    }

    /// From how evenly the requests finished while the load was both arriving and being answered.
    fn rate_interval(&self, rate: f64, weight: impl Fn(&Point) -> u32) -> Option<Interval> {
        let ((from, last), (_, last_due)) =
            (span(self.points.iter().map(Point::ended)), span(self.points.iter().map(|point| point.due)));
        let until = if last_due > from { last_due } else { last };
        let width = until.since(from) / SECTIONS as i64 + Nanos(1);
        let mut sections = [0.0; SECTIONS];
        for point in self.points.iter().filter(|point| point.ended() <= until) {
            sections[((point.ended() - from).0 / width.0) as usize] += f64::from(weight(point));
        }
        let mean = sections.iter().sum::<f64>() / SECTIONS as f64;
        around(rate, mean, sections.into_iter()).filter(|_| mean > 0.0 && self.points.len() >= FEWEST_FOR_A_RATE)
    }
}

fn span(times: impl Iterator<Item = Nanos>) -> (Nanos, Nanos) {
    times.fold((Nanos::NEVER, Nanos::ZERO), |(first, last), time| (first.min(time), last.max(time)))
}
