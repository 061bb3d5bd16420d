//! A stage at one moment, as every live output shows it.

use loadstone_plan::{Nanos, Shape, Stage};
use loadstone_results::Glance;
use loadstone_results::telemetry::Reading;

#[derive(Clone, Debug)]
pub struct Snapshot {
    /// From 0.
    pub number: u16,
    /// How many stages there will be, if that is known.
    pub stages: Option<usize>,
    pub load: Stage,
    pub requested_rate: Option<f64>,
    /// Since the stage began, warm-up included.
    pub elapsed: Nanos,
    /// Of the measured phase so far.
    pub glance: Glance,
    /// In each of the latest whole seconds, the last one last.
    pub sent: Vec<u64>,
    pub in_flight: Vec<u64>,
    pub longest_pause_ms: f64,
    pub server: Option<Reading>,
}

impl Snapshot {
    /// Seconds of history, enough to fill a sparkline.
    const HISTORY: usize = 100;
    /// Seconds over which the achieved rate is taken. One alone says little of a low or random rate.
    const RATE_WINDOW: usize = 10;

    pub fn new(number: u16, load: Stage, requested_rate: Option<f64>) -> Snapshot {
        Snapshot {
            number,
            stages: None,
            load,
            requested_rate,
            elapsed: Nanos::ZERO,
            glance: Glance::default(),
            sent: Vec::new(),
            in_flight: Vec::new(),
            longest_pause_ms: 0.0,
            server: None,
        }
    }

    pub fn add_second(&mut self, second: &loadstone_results::Second) {
        for (history, value) in [(&mut self.sent, second.sent), (&mut self.in_flight, second.in_flight)] {
            history.push(value);
            history.drain(..history.len().saturating_sub(Self::HISTORY));
        }
        self.longest_pause_ms = self.longest_pause_ms.max(second.longest_pause_ms);
    }

    pub(crate) fn title(&self) -> String {
        let of = self.stages.filter(|count| *count > 1).map(|count| format!(" of {count}")).unwrap_or_default();
        format!("Stage {}{of} ({})", self.number + 1, self.load.shape)
    }

    fn sending_time(&self) -> Option<Nanos> {
        self.load.duration.map(|duration| self.load.warmup + duration + self.load.cooldown)
    }

    /// The share done, by the limit that is nearest. A stage that ends with its dataset has none.
    pub(crate) fn progress(&self) -> Option<f64> {
        let by_time = self.sending_time().map(|time| self.elapsed.as_secs() / time.as_secs());
        let by_count = self.load.requests.map(|limit| self.glance.requests.scheduled as f64 / limit as f64);
        by_time.into_iter().chain(by_count).reduce(f64::max).map(|share| share.clamp(0.0, 1.0))
    }

    /// The phase, or the time left at the pace so far.
    pub(crate) fn outlook(&self) -> Option<String> {
        let done = self.progress().filter(|done| *done > 0.0);
        let elapsed = self.elapsed.as_secs();
        let left = done.map(|done| format!("{} left", clock((elapsed / done).round() - elapsed.floor())));
        if self.elapsed < self.load.warmup {
            Some(left.map_or("warming up".into(), |left| format!("warming up, {left}")))
        } else if done == Some(1.0) {
            Some("draining".into())
        } else {
            left
        }
    }

    /// Requests sent a second, lately.
    pub(crate) fn achieved_rate(&self) -> Option<f64> {
        // The seconds spent draining would read as a rate that was not kept.
        let drained = self.sending_time().map_or(0.0, |time| self.elapsed.since(time).as_secs()) as usize;
        let sending = &self.sent[..self.sent.len().saturating_sub(drained)];
        let latest = &sending[sending.len().saturating_sub(Self::RATE_WINDOW)..];
        (!latest.is_empty()).then(|| latest.iter().sum::<u64>() as f64 / latest.len() as f64)
    }

    /// Output tokens a second, of the measured requests that have ended.
    pub(crate) fn output_rate(&self) -> Option<f64> {
        let seconds = self.elapsed.since(self.load.warmup).as_secs();
        (self.glance.requests.succeeded > 0 && seconds > 0.0).then(|| self.glance.output_tokens as f64 / seconds)
    }

    /// Whether a timing error of ours is large enough to spoil the stage, were it to end now.
    pub(crate) fn is_excessive(&self, error: Option<[Nanos; 2]>) -> bool {
        let typical = self.glance.ttft.or(self.glance.e2e).map_or(0.0, |[p50, _]| p50.as_millis());
        error.is_some_and(|[_, p99]| loadstone_results::spoils(p99.as_millis(), typical))
    }

    /// Requests that are all due at once cannot all leave at once.
    pub(crate) fn is_late(&self) -> bool {
        self.load.shape != Shape::AllAtOnce && self.is_excessive(self.glance.lateness)
    }
}

/// As `0:07` or `1:02:07`.
pub(crate) fn clock(seconds: f64) -> String {
    let seconds = seconds as u64;
    match seconds / 3600 {
        0 => format!("{}:{:02}", seconds / 60, seconds % 60),
        hours => format!("{hours}:{:02}:{:02}", seconds / 60 % 60, seconds % 60),
    }
}
