//! Adds up the series of every replica and GPU into readings. No I/O and no clock.

use std::collections::BTreeMap;

use loadstone_results::telemetry::Reading;

use super::names::Quantity::{self, *};
use super::names::Samples;

struct Series {
    /// `None` if what it next says is only a point to count from.
    value: Option<f64>,
    /// Whether it has been given since the last reading.
    heard: bool,
    silent_seconds: f64,
    /// As a counter: its growth that is in no reading yet.
    growth: Option<f64>,
    /// The number of answers in a row in which it had changed.
    changes: u32,
}

pub(super) struct Fleet {
    /// By source and labels.
    series: BTreeMap<Quantity, BTreeMap<(usize, String), Series>>,
    /// A silent series leaves its quantity missing for this long, and is then taken to be gone.
    patience_seconds: f64,
}

impl Fleet {
    pub fn new(patience_seconds: f64) -> Fleet {
        Fleet { series: BTreeMap::new(), patience_seconds }
    }

    pub fn take(&mut self, source: usize, samples: Samples) {
        for ((quantity, labels), value) in samples {
            let unseen = Series { value: None, heard: true, silent_seconds: 0.0, growth: None, changes: 0 };
            let series = self.series.entry(quantity).or_default().entry((source, labels)).or_insert(unseen);
            if let Some(before) = series.value.replace(value) {
                // A counter that fell was reset, and has counted from 0 since.
                *series.growth.get_or_insert(0.0) += if value < before { value } else { value - before };
                series.changes = if value == before { 0 } else { series.changes.saturating_add(1) };
            }
            series.heard = true;
        }
    }

    /// What has been heard in the last `seconds`. Counts that wait for a silent replica go into a later reading,
    /// unless this one `ends_stage`.
    pub fn read(&mut self, seconds: f64, ends_stage: bool) -> Reading {
        for all in self.series.values_mut() {
            all.retain(|_, series| {
                series.silent_seconds = if series.heard { 0.0 } else { series.silent_seconds + seconds };
                series.silent_seconds <= self.patience_seconds
            });
        }
        let gpu_watts = self.sum(GpuWatts);
        let reading = Reading {
            seconds,
            queue: self.sum(Queue),
            running: self.sum(Running),
            kv_cache: self.mean(KvCache),
            preemptions: self.count(Preemptions),
            prefix_hits: self.count(PrefixHits),
            prefix_queries: self.count(PrefixQueries),
            prefix_hit_gauge: self.mean(PrefixHitRate),
            accepted: self.count(Accepted),
            drafted: self.count(Drafted),
            acceptance_gauge: self.mean(Acceptance),
            prompt_tokens: self.count(PromptTokens),
            generated_tokens: self.count(GeneratedTokens),
            gpu_utilisation: self.mean(GpuPercent).map(|percent| percent / 100.0),
            gpu_memory_mib: self.sum(GpuMemoryMib),
            gpu_watts,
            gpu_joules: self.joules(gpu_watts.is_some()),
            ..Reading::default()
        };
        for series in self.series.values_mut().flat_map(BTreeMap::values_mut) {
            if ends_stage {
                (series.growth, series.value) = (None, series.value.filter(|_| series.heard));
            }
            series.heard = false;
        }
        reading
    }

    /// The quantity's series, if every one of them was heard: the sum of a part would read as a fall.
    fn whole(&mut self, quantity: Quantity) -> Option<Vec<&mut Series>> {
        let all = Vec::from_iter(self.series.get_mut(&quantity)?.values_mut());
        (!all.is_empty() && all.iter().all(|series| series.heard)).then_some(all)
    }

    fn sum(&mut self, quantity: Quantity) -> Option<f64> {
        self.whole(quantity)?.iter().map(|series| series.value).sum()
    }

    fn mean(&mut self, quantity: Quantity) -> Option<f64> {
        Some(self.sum(quantity)? / self.series[&quantity].len() as f64)
    }

    fn count(&mut self, quantity: Quantity) -> Option<f64> {
        self.whole(quantity)?.into_iter().filter_map(|series| series.growth.take()).reduce(|sum, more| sum + more)
    }

    /// An exporter refreshes every 30 s by default, so its counter stands still and then leaps. Unless it has just
    /// moved twice running, the power says more about this reading's time, and a reading falls back on that.
    fn joules(&mut self, has_power: bool) -> Option<f64> {
        let keeps_up = self.whole(GpuMillijoules)?.iter().all(|series| series.changes >= 2);
        let millijoules = self.count(GpuMillijoules).filter(|used| *used > 0.0 && (keeps_up || !has_power))?;
        Some(millijoules / 1000.0)
    }
}
