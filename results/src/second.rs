//! One second of a stage: what cannot be told from the records.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Distribution;

/// Counts cover every phase; gaps only the measured one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Second {
    pub stage: u16,
    /// Since the stage began, from 0.
    pub second: u32,
    pub sent: u64,
    /// Events that carried output.
    pub chunks: u64,
    /// At the second's end.
    pub in_flight: u64,
    /// With several workers, the sum of each one's own peak.
    pub peak_in_flight: u64,
    /// The longest that a worker went without a look at its sockets, other than asleep by choice.
    pub longest_pause_ms: f64,
    /// The token gaps of the requests that succeeded in this second.
    #[serde(default, skip_serializing_if = "Distribution::is_empty")]
    pub gaps: Distribution,
    /// The same for each class that has an objective on them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub class_gaps: BTreeMap<u16, Distribution>,
}

impl Second {
    /// Adds another worker's view of the same second.
    pub fn merge(&mut self, other: &Second) {
        self.sent += other.sent;
        self.chunks += other.chunks;
        self.in_flight += other.in_flight;
        self.peak_in_flight += other.peak_in_flight;
        self.longest_pause_ms = self.longest_pause_ms.max(other.longest_pause_ms);
        self.gaps.merge(&other.gaps);
        for (class, gaps) in &other.class_gaps {
            self.class_gaps.entry(*class).or_default().merge(gaps);
        }
    }
}
