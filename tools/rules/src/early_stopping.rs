//! How many queries it takes to be 99% sure of a percentile. `percentile` is from 0 to 1, both excluded.

use loadstone_plan::Nanos;
use statrs::distribution::{Binomial, Discrete};

const DOUBT: f64 = 0.01;

/// The chances that at most 0, 1, 2, … of `total` queries lie beyond the percentile.
fn chances(percentile: f64, total: u64) -> impl Iterator<Item = f64> {
    let law = Binomial::new(1.0 - percentile, total).expect("a percentile is from 0 to 1");
    (0..=total).scan(0.0, move |sum, over| {
        *sum += law.pmf(over);
        Some(*sum)
    })
}

/// The fewest queries among which `over` may miss the limit.
pub fn queries_needed(percentile: f64, over: u64) -> u64 {
    let suffices = |total| chances(percentile, total).nth(over as usize).is_some_and(|chance| chance < DOUBT);
    let (mut too_few, mut enough) = (over, over + 1);
    while !suffices(enough) {
        (too_few, enough) = (enough, enough * 2);
    }
    while enough - too_few > 1 {
        let middle = too_few.midpoint(enough);
        *(if suffices(middle) { &mut enough } else { &mut too_few }) = middle;
    }
    enough
}

/// The most of `total` queries that may miss the limit; `None` if they are too few even without a miss.
pub fn misses_allowed(percentile: f64, total: u64) -> Option<u64> {
    (chances(percentile, total).take_while(|chance| *chance < DOUBT).count() as u64).checked_sub(1)
}

/// A time that the percentile is 99% sure not to exceed, and the number of worse ones that it discards.
pub fn estimate(percentile: f64, sorted: &[Nanos]) -> Option<(Nanos, u64)> {
    let discarded = misses_allowed(percentile, sorted.len() as u64)?.checked_sub(1)?;
    Some((sorted[sorted.len() - 1 - discarded as usize], discarded))
}
