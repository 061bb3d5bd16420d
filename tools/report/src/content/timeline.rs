//! The run over time: our own figures and the server's, on one axis.

use loadstone_plan::Nanos;
use loadstone_results::Summary;
use loadstone_results::folder::Folder;
use loadstone_results::telemetry::Reading;

use super::curves::of_times;
use crate::chart::{Axis, Chart, Line, RED, Scale, Span};
use crate::series::{Bucket, Quantiles, Series, StageSeries};

/// A stage with a smaller share of the run has no room for its name.
const LEAST_NAMED_SHARE: f64 = 0.04;

/// The title and unit of each chart of telemetry, and its lines.
const TELEMETRY: [(&str, &str, &[Gauge]); 6] = [
    ("Server: requests", "requests", &[("running", |reading| reading.running), ("waiting", |reading| reading.queue)]),
    (
        "Server: caches and speculation",
        "%",
        &[
            ("KV cache in use", |reading| Some(reading.kv_cache? * 100.0)),
            ("prefix hits", |reading| Some(reading.prefix_hit_rate()? * 100.0)),
            ("drafts accepted", |reading| Some(reading.acceptance()? * 100.0)),
        ],
    ),
    ("Server: preemptions", "per s", &[("preemptions", |reading| Some(reading.preemptions? / reading.seconds))]),
    ("GPU: utilisation", "%", &[("mean", |reading| Some(reading.gpu_utilisation? * 100.0))]),
    ("GPU: memory", "GiB", &[("in use", |reading| Some(reading.gpu_memory_mib? / 1024.0))]),
    ("GPU: power", "W", &[("total", |reading| reading.gpu_watts)]),
];

type Gauge = (&'static str, fn(&Reading) -> Option<f64>);

pub fn help(series: &Series) -> String {
    format!(
        "A point for every {} s, warm-up included. Drag across any chart to zoom them all; double-click to go back.",
        series.bucket_seconds
    )
}

struct Timeline<'a> {
    series: &'a Series,
    origin: Nanos,
    /// The axis's unit, in seconds.
    unit: f64,
    x: Axis,
}

impl Timeline<'_> {
    fn new(series: &Series) -> Option<Timeline<'_>> {
        let origin = series.stages.first()?.start;
        let (unit, name) = match series.stages.last()?.end.since(origin).as_secs() {
            ..1200.0 => (1.0, "s"),
            ..18_000.0 => (60.0, "min"),
            _ => (3600.0, "h"),
        };
        Some(Timeline { series, origin, unit, x: Axis::new(name, Scale::Time) })
    }

    fn place(&self, time: Nanos) -> f64 {
        time.since(self.origin).as_secs() / self.unit
    }

    /// `value` is asked of every bucket in turn. The line breaks between stages.
    fn line(&self, name: &str, colour: usize, mut value: impl FnMut(&StageSeries, &Bucket) -> Option<f64>) -> Line {
        let mut points = Vec::new();
        for stage in &self.series.stages {
            let middle = |bucket: &Bucket| self.place((bucket.from + bucket.to) / 2);
            points.extend(stage.buckets.iter().map(|bucket| (middle(bucket), value(stage, bucket))));
            points.push((self.place(stage.end), None));
        }
        Line::new(name, colour, points)
    }

    /// A line that is left out if it is zero throughout.
    fn rate(&self, name: &str, colour: usize, count: impl Fn(&StageSeries, &Bucket) -> f64) -> Option<Line> {
        let line =
            self.line(name, colour, |stage, bucket| Some(count(stage, bucket) / (bucket.to - bucket.from).as_secs()));
        line.y.iter().any(|rate| *rate > Some(0.0)).then_some(line)
    }

    fn chart(&self, title: &str, unit: &str, lines: impl IntoIterator<Item = Option<Line>>) -> Chart {
        Chart::new(title, self.x.clone(), Axis::new(unit, Scale::Linear), lines.into_iter().flatten())
    }

    fn times(&self, title: &str, quantiles: fn(&Bucket) -> Quantiles) -> Chart {
        let line = |(index, name)| self.line(name, index, |_, bucket| Some(quantiles(bucket)?[index]));
        of_times(title, self.x.clone(), ["p50", "p99"].into_iter().enumerate().map(line))
    }

    /// A point is the mean of the readings that cover its bucket, by the time that each covers.
    fn telemetry(&self, folder: &Folder) -> anyhow::Result<Vec<Chart>> {
        let gauges = Vec::from_iter(TELEMETRY.iter().flat_map(|(_, _, gauges)| *gauges));
        let buckets = Vec::from_iter(self.series.stages.iter().flat_map(|stage| &stage.buckets));
        let mut sums = vec![vec![(0.0, 0.0); buckets.len()]; gauges.len()];
        for reading in folder.telemetry()? {
            let reading = reading?;
            let (to, from) = (Nanos(reading.at_ns), Nanos(reading.at_ns) - Nanos::from_secs(reading.seconds));
            let covered = buckets.iter().enumerate().skip(buckets.partition_point(|bucket| bucket.to <= from));
            for (index, bucket) in covered.take_while(|(_, bucket)| bucket.from < to && from < to) {
                let seconds = to.min(bucket.to).since(from.max(bucket.from)).as_secs();
                for ((_, gauge), sums) in gauges.iter().zip(&mut sums) {
                    if let Some(value) = gauge(&reading) {
                        sums[index] = (sums[index].0 + value * seconds, sums[index].1 + seconds);
                    }
                }
            }
        }
        let mut sums = sums.into_iter();
        let chart = |(title, unit, gauges): &(&str, &str, &[Gauge])| {
            let lines = gauges.iter().zip(&mut sums).enumerate().map(|(colour, ((name, _), sums))| {
                let mut means = sums.into_iter().map(|(sum, seconds)| (seconds > 0.0).then(|| sum / seconds));
                Some(self.line(name, colour, |_, _| means.next().flatten()))
            });
            self.chart(title, unit, lines)
        };
        Ok(TELEMETRY.iter().map(chart).collect())
    }

    fn spans(&self, summary: &Summary) -> Vec<Span> {
        let whole = self.series.stages.last().map_or(0.0, |last| self.place(last.end));
        let spans = self.series.stages.iter().zip(&summary.stages).map(|(stage, summary)| {
            let (from, to) = (self.place(stage.start), self.place(stage.end));
            let has_room = to - from >= LEAST_NAMED_SHARE * whole;
            Span { from, to, name: if has_room { summary.label.clone() } else { String::new() } }
        });
        spans.collect()
    }
}

pub fn charts(folder: &Folder, summary: &Summary, series: &Series) -> anyhow::Result<Vec<Chart>> {
    let Some(timeline) = Timeline::new(series) else { return Ok(Vec::new()) };
    let streams = summary.stages.iter().any(|stage| stage.all.ms.ttft.is_some());
    let tokens = |stage: &StageSeries, bucket: &Bucket| {
        bucket.chunks as f64 * stage.tokens_per_chunk + bucket.whole_tokens as f64
    };
    let mut charts = vec![
        timeline.chart(
            "Requests",
            "req/s",
            [
                timeline.rate("succeeded", 2, |_, bucket| bucket.succeeded as f64),
                timeline.rate("sent", 0, |_, bucket| bucket.sent as f64).map(Line::dashed),
            ],
        ),
        timeline.chart(
            "Errors",
            "req/s",
            [
                timeline.rate("failed", RED, |_, bucket| bucket.failed as f64),
                timeline.rate("cancelled or unsent", 1, |_, bucket| bucket.given_up as f64),
            ],
        ),
        timeline.chart(
            "In flight",
            "requests",
            [Some(timeline.line("peak", 3, |_, bucket| Some(bucket.peak_in_flight as f64)))],
        ),
        timeline.chart("Output tokens", "tok/s", [timeline.rate("output", 2, tokens)]),
        timeline.times(if streams { "Time to first token, from due" } else { "End to end, from due" }, |bucket| {
            bucket.first_output
        }),
        timeline.times("Gap between chunks", |bucket| bucket.gaps),
        timeline.times("Schedule delay", |bucket| bucket.schedule_delay),
    ];
    charts.extend(timeline.telemetry(folder)?);
    let spans = timeline.spans(summary);
    charts.iter_mut().for_each(|chart| chart.spans = spans.clone());
    Ok(charts)
}
