//! Independent random streams, each named by a path of numbers from the seed.

use rand::{Rng, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

/// What a stream is for, so that no two uses share one.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Arrivals = 100,
    Class,
    Lengths,
    Text,
    Prefix,
    Media,
    Order,
    Think,
    Session,
    Probe,
    Documents,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(pub u64);

impl Key {
    #[inline]
    pub fn child(self, number: impl Into<u64>) -> Key {
        let mix = |value| SplitMix64::seed_from_u64(value).next_u64();
        Key(mix(mix(self.0) ^ number.into()))
    }

    #[inline]
    pub fn of(self, purpose: Purpose) -> Key {
        self.child(purpose as u64)
    }

    #[inline]
    pub fn rng(self) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.0)
    }

    /// A number from 0 up to, but not including, 1.
    #[inline]
    pub fn fraction(self) -> f64 {
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }
}
