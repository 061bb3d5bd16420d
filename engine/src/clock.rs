//! The run's monotonic clock, and the kernel's receive stamps brought onto it.

use std::time::{Instant, SystemTime};

use loadstone_plan::Nanos;

/// Slewing moves both clocks alike, so their distance changes by more than this only in a step.
const STEP: Nanos = Nanos::micros(100);
/// Two readings this close were not parted by an interrupt.
const CLOSE_READINGS: Nanos = Nanos::micros(2);

#[derive(Clone, Copy)]
pub struct Clock {
    origin: Instant,
    /// The real time at zero.
    pub started_at: SystemTime,
}

impl Clock {
    pub fn start() -> Clock {
        Clock { origin: Instant::now(), started_at: SystemTime::now() }
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        self.origin.elapsed().into()
    }

    pub fn at(&self, moment: Instant) -> Nanos {
        moment.duration_since(self.origin).into()
    }

    /// The real-time clock, in nanoseconds since 1970, less this one.
    pub fn offset(&self) -> Nanos {
        let mut best = (Nanos::NEVER, Nanos::ZERO);
        for _ in 0..8 {
            let (before, real, after) = (self.now(), real_time(), self.now());
            best = best.min((after - before, real - (before + after) / 2));
            if best.0 <= CLOSE_READINGS {
                break;
            }
        }
        best.1
    }
}

fn real_time() -> Nanos {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().into()
}

/// Maps stamps from the real-time clock, which can be set, to the run's.
pub struct StampMap {
    offset: Nanos,
    /// The offset before the last step, for packets that were stamped before it.
    earlier_offset: Nanos,
}

impl StampMap {
    pub fn new(offset: Nanos) -> StampMap {
        StampMap { offset, earlier_offset: offset }
    }

    /// Takes a fresh measure of the offset.
    #[inline]
    pub fn observe(&mut self, offset: Nanos) {
        if (offset - self.offset).0.abs() > STEP.0 {
            (self.earlier_offset, self.offset) = (self.offset, offset);
        }
    }

    /// The latest reading of `stamp` that is not in the future, as a packet is read soon after it arrives.
    #[inline]
    pub fn map(&self, stamp: Nanos, now: impl FnOnce() -> Nanos) -> Option<Nanos> {
        if self.offset == self.earlier_offset {
            return Some(stamp - self.offset);
        }
        let now = now();
        let readings = [stamp - self.offset, stamp - self.earlier_offset];
        readings.into_iter().filter(|time| *time <= now + STEP).max().map(|time| time.min(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_from_both_sides_of_a_clock_step_map_to_their_true_times() {
        let (offset, now) = (Nanos::SECOND * 1_700_000_000, Nanos::millis(5000));
        for step in [Nanos::SECOND * 3600, Nanos::SECOND * -3600, Nanos::millis(-128)] {
            let mut stamps = StampMap::new(offset);
            stamps.observe(offset + step);
            let (before, after) = (Nanos::millis(4998), Nanos::millis(4999));
            assert_eq!(stamps.map(before + offset, || now), Some(before));
            assert_eq!(stamps.map(after + offset + step, || now), Some(after));
        }
    }

    #[test]
    fn noise_in_the_offset_moves_no_stamp() {
        let mut stamps = StampMap::new(Nanos::SECOND);
        stamps.observe(Nanos::SECOND + Nanos::micros(30));
        assert_eq!(stamps.map(Nanos::millis(1007), || Nanos::millis(8)), Some(Nanos::millis(7)));
    }
}
