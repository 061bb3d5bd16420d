//! What the server saw, for `/stats` and `/metrics`. Its memory is fixed, however long nobody asks.

use hdrhistogram::Histogram;
use serde_json::{Value, json};

use crate::clock::Nanos;

/// 32 MiB of arrival times. Later arrivals count toward everything but `late_us`.
const KEPT_ARRIVALS: usize = 1 << 22;
const LONGEST_SPAN: Nanos = 3600 * 1_000_000_000;

#[derive(Default)]
pub(crate) struct Stats {
    /// Since the last report.
    arrivals: Vec<Nanos>,
    latest_arrival: Nanos,
    requests: usize,
    tokens: u64,
    connections: u64,
    peak_in_flight: usize,
    pub ttft: Spans,
    pub tpot: Spans,
    pub e2e: Spans,
    /// Since the start.
    prompt_tokens_total: u64,
    generation_tokens_total: u64,
}

impl Stats {
    pub fn new() -> Self {
        // Reserved whole, because growing would copy it in the middle of a run.
        Self { arrivals: Vec::with_capacity(KEPT_ARRIVALS), ..Self::default() }
    }

    pub fn connected(&mut self) {
        self.connections += 1;
    }

    pub fn arrived(&mut self, at: Nanos) {
        self.requests += 1;
        self.latest_arrival = self.latest_arrival.max(at);
        if self.arrivals.len() < KEPT_ARRIVALS {
            self.arrivals.push(at);
        }
    }

    pub fn admitted(&mut self, prompt_tokens: u64, in_flight: usize) {
        self.prompt_tokens_total += prompt_tokens;
        self.peak_in_flight = self.peak_in_flight.max(in_flight);
    }

    pub fn sent(&mut self, tokens: u32) {
        self.tokens += u64::from(tokens);
        self.generation_tokens_total += u64::from(tokens);
    }

    /// Reports and starts afresh. The first `skip` arrivals stay out of `rate` and `late_us`.
    pub fn report(&mut self, grid_rate: Option<f64>, skip: usize, in_flight: usize) -> Value {
        self.arrivals.sort_unstable();
        let arrivals = self.arrivals.get(skip..).unwrap_or_default();
        let seconds = arrivals.first().map_or(0.0, |first| (self.latest_arrival - first) as f64 / 1e9);
        let report = json!({
            "requests": self.requests,
            "tokens": self.tokens,
            "connections": self.connections,
            "peak_in_flight": self.peak_in_flight,
            "span_s": seconds,
            "rate": if seconds > 0.0 { (self.requests - skip - 1) as f64 / seconds } else { 0.0 },
            "late_us": grid_rate.and_then(|rate| lateness(arrivals, rate)),
            "ttft_us": self.ttft.summary(),
            "tpot_us": self.tpot.summary(),
            "e2e_us": self.e2e.summary(),
        });
        *self = Self {
            peak_in_flight: in_flight,
            prompt_tokens_total: self.prompt_tokens_total,
            generation_tokens_total: self.generation_tokens_total,
            ..Self::new()
        };
        report
    }

    /// Prometheus text, under vLLM's names. `model` is already quoted.
    pub fn metrics(&self, model: &str, running: usize, waiting: usize) -> String {
        let series = [
            ("num_requests_running", "gauge", running as u64),
            ("num_requests_waiting", "gauge", waiting as u64),
            ("prompt_tokens_total", "counter", self.prompt_tokens_total),
            ("generation_tokens_total", "counter", self.generation_tokens_total),
        ];
        let lines = series.map(|(name, kind, value)| {
            format!("# TYPE vllm:{name} {kind}\nvllm:{name}{{engine=\"0\",model_name={model}}} {value}\n")
        });
        lines.concat()
    }
}

/// How far sorted arrivals fell behind an even grid. The client's own start is unknown, so the grid
/// goes through the first percentile of the offsets, which one freak early arrival cannot move.
fn lateness(arrivals: &[Nanos], rate: f64) -> Option<Value> {
    let first = arrivals.first()?;
    let offset = |(index, at): (usize, &Nanos)| (at - first) as f64 - index as f64 * 1e9 / rate;
    let mut offsets: Vec<f64> = arrivals.iter().enumerate().map(offset).collect();
    offsets.sort_unstable_by(f64::total_cmp);
    let count = offsets.len();
    let origin = offsets[count / 100];
    let mean = offsets.iter().sum::<f64>() / count as f64;
    Some(summary(mean - origin, offsets[count - 1] - origin, |percent| offsets[count * percent / 100] - origin))
}

/// Nanoseconds in, microseconds to one decimal out.
fn summary(mean: f64, max: f64, percentile: impl Fn(usize) -> f64) -> Value {
    let micros = |nanos: f64| (nanos / 100.0).round() / 10.0;
    let [p50, p90, p99] = [50, 90, 99].map(|percent| micros(percentile(percent)));
    json!({"mean": micros(mean), "p50": p50, "p90": p90, "p99": p99, "max": micros(max)})
}

/// Durations: an exact mean and maximum, and percentiles to four significant digits.
pub(crate) struct Spans {
    histogram: Histogram<u64>,
    sum: u128,
    max: Nanos,
}

impl Default for Spans {
    fn default() -> Self {
        Self { histogram: Histogram::new_with_max(LONGEST_SPAN, 4).expect("the bounds are valid"), sum: 0, max: 0 }
    }
}

impl Spans {
    pub fn record(&mut self, span: Nanos) {
        self.histogram.saturating_record(span);
        self.sum += u128::from(span);
        self.max = self.max.max(span);
    }

    fn summary(&self) -> Option<Value> {
        let mean = self.sum.checked_div(self.histogram.len().into())?;
        let percentile = |percent| self.histogram.value_at_percentile(percent as f64).min(self.max) as f64;
        Some(summary(mean as f64, self.max as f64, percentile))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Nanos = 1_000_000;

    #[test]
    fn lateness_is_the_distance_from_an_even_grid_after_the_skipped_arrivals() {
        let mut stats = Stats::new();
        stats.arrived(0);
        for index in (0..=200).rev() {
            stats.arrived(5000 * MS + index * 10 * MS + if index == 77 { 3 * MS } else { 0 });
        }
        let report = stats.report(Some(100.0), 1, 0);
        assert_eq!((&report["requests"], &report["rate"]), (&json!(202), &json!(100.0)));
        assert_eq!(report["late_us"], json!({"mean": 14.9, "p50": 0.0, "p90": 0.0, "p99": 0.0, "max": 3000.0}));
    }

    #[test]
    fn arrivals_past_the_cap_still_count_toward_the_rate() {
        let mut stats = Stats::new();
        (0..=5_000_000).for_each(|index| stats.arrived(index * MS));
        assert_eq!(stats.arrivals.capacity(), KEPT_ARRIVALS);
        assert_eq!(stats.report(None, 0, 0)["rate"], 1000.0);
    }

    #[test]
    fn a_report_resets_all_but_the_prometheus_counters() {
        let mut stats = Stats::new();
        stats.sent(7);
        [MS, 3 * MS].into_iter().for_each(|span| stats.ttft.record(span));
        assert_eq!(stats.report(None, 0, 0)["ttft_us"]["mean"], 2000.0);
        let second = stats.report(Some(1.0), 5, 0);
        assert_eq!(
            [&second["tokens"], &second["ttft_us"], &second["late_us"]],
            [&json!(0), &Value::Null, &Value::Null]
        );
        assert!(
            stats.metrics("\"m\"", 0, 0).contains("vllm:generation_tokens_total{engine=\"0\",model_name=\"m\"} 7\n")
        );
    }
}
