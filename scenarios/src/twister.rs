//! Poisson arrivals as MLCommons' LoadGen draws them, to the nanosecond.

use loadstone_plan::Nanos;
use rand_mt::Mt;

/// An endless sequence of arrival times, the first of them 0.
pub struct TwisterArrivals {
    rng: Box<Mt>,
    rate: f64,
    pub(crate) due: Nanos,
}

impl TwisterArrivals {
    /// Only the seed's low 32 bits count, as in C++'s `std::mt19937`.
    pub fn new(seed: u64, rate: f64) -> TwisterArrivals {
        TwisterArrivals { rng: Box::new(Mt::new(seed as u32)), rate, due: Nanos::ZERO }
    }
}

impl Iterator for TwisterArrivals {
    type Item = Nanos;

    fn next(&mut self) -> Option<Nanos> {
        const WORD: f64 = (1u64 << 32) as f64;
        let (due, low, high) = (self.due, f64::from(self.rng.next_u32()), f64::from(self.rng.next_u32()));
        let uniform = ((low + high * WORD) / (WORD * WORD)).min(1f64.next_down());
        self.due += Nanos((-(1.0 - uniform).ln() / self.rate * 1e9) as i64);
        Some(due)
    }
}
