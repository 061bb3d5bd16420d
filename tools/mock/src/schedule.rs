//! When each token of one reply is due. Deadlines build on deadlines, never on the clock.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::SplitMix64;

use crate::{
    Options,
    clock::{Nanos, nanos},
};

#[derive(Clone)]
pub(crate) struct Schedule {
    due: Nanos,
    next_delay: Nanos,
    itl: Nanos,
    jitter: f64,
    random: SplitMix64,
}

impl Schedule {
    /// The delays are a function of the seed and the request's number alone.
    pub fn new(options: &Options, request: u64, start: Nanos) -> Self {
        Self {
            due: start,
            next_delay: nanos(options.ttft),
            itl: nanos(options.itl),
            jitter: options.jitter,
            random: SplitMix64::seed_from_u64(options.seed.rotate_left(32) ^ request),
        }
    }

    /// Moves on by `tokens`, and returns when the last of them is due.
    pub fn advance(&mut self, tokens: u32) -> Nanos {
        for _ in 0..tokens {
            let mut delay = std::mem::replace(&mut self.next_delay, self.itl);
            if self.jitter > 0.0 {
                delay = (delay as f64 * (1.0 + self.jitter * self.random.random_range(-1.0..1.0))) as Nanos;
            }
            self.due = self.due.saturating_add(delay);
        }
        self.due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(flags: &[&str], request: u64) -> Schedule {
        Schedule::new(&Options::parse_from_flags(flags).unwrap(), request, 0)
    }

    #[test]
    fn the_first_token_takes_the_ttft_and_each_other_the_itl() {
        let mut schedule = schedule(&["--ttft", "5us", "--itl", "1us"], 0);
        assert_eq!([1, 1, 10].map(|tokens| schedule.advance(tokens)), [5000, 6000, 16_000]);
    }

    #[test]
    fn jitter_fills_its_bounds_keeps_the_mean_and_follows_the_seed() {
        let delays = |seed| -> Vec<_> {
            let flags = ["--ttft", "1us", "--jitter", "0.2", "--seed", seed];
            (0..1000).map(|request| schedule(&flags, request).advance(1)).collect()
        };
        let drawn = delays("1");
        assert!((800..810).contains(drawn.iter().min().unwrap()) && (1190..1200).contains(drawn.iter().max().unwrap()));
        assert!((drawn.iter().sum::<u64>() / 1000).abs_diff(1000) < 15);
        assert_eq!(drawn, delays("1"));
        assert_ne!(drawn, delays("2"));
    }
}
