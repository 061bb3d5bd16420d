//! Time, as whole nanoseconds.

use std::fmt;
use std::ops::{Add, AddAssign, Div, Mul, Sub};
use std::str::FromStr;
use std::time::Duration;

/// A span of time, or a moment as the span since the run began. Sums stop at [`Nanos::NEVER`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Nanos(pub i64);

spelt_as_text!(Nanos);

const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

impl Nanos {
    pub const ZERO: Nanos = Nanos(0);
    pub const SECOND: Nanos = Nanos::millis(1000);
    pub const NEVER: Nanos = Nanos(i64::MAX);

    pub const fn micros(count: i64) -> Nanos {
        Nanos(count * 1_000)
    }

    pub const fn millis(count: i64) -> Nanos {
        Nanos(count * 1_000_000)
    }

    #[inline]
    pub fn from_secs(seconds: f64) -> Nanos {
        Nanos((seconds * 1e9).round() as i64)
    }

    #[inline]
    pub fn as_secs(self) -> f64 {
        self.0 as f64 / 1e9
    }

    #[inline]
    pub fn as_millis(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// The time from `earlier` to this moment, or zero if it is not earlier.
    #[inline]
    pub fn since(self, earlier: Nanos) -> Nanos {
        (self - earlier).max(Nanos::ZERO)
    }
}

impl From<Duration> for Nanos {
    fn from(span: Duration) -> Nanos {
        Nanos(span.as_nanos().try_into().unwrap_or(i64::MAX))
    }
}

impl From<Nanos> for Duration {
    fn from(span: Nanos) -> Duration {
        Duration::from_nanos(span.0.max(0) as u64)
    }
}

impl Add for Nanos {
    type Output = Nanos;

    #[inline]
    fn add(self, other: Nanos) -> Nanos {
        Nanos(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Nanos {
    #[inline]
    fn add_assign(&mut self, other: Nanos) {
        *self = *self + other;
    }
}

impl Sub for Nanos {
    type Output = Nanos;

    #[inline]
    fn sub(self, other: Nanos) -> Nanos {
        Nanos(self.0.saturating_sub(other.0))
    }
}

impl Mul<i64> for Nanos {
    type Output = Nanos;

    #[inline]
    fn mul(self, factor: i64) -> Nanos {
        Nanos(self.0.saturating_mul(factor))
    }
}

impl Div<i64> for Nanos {
    type Output = Nanos;

    #[inline]
    fn div(self, divisor: i64) -> Nanos {
        Nanos(self.0 / divisor)
    }
}

impl FromStr for Nanos {
    type Err = String;

    fn from_str(text: &str) -> Result<Nanos, String> {
        match humantime::parse_duration(text.trim()) {
            Ok(span) if span <= LONGEST => Ok(span.into()),
            Ok(_) => Err("the longest time allowed is a year".into()),
            Err(_) => Err("write a time with its unit, as in 250ms, 10s or 5m".into()),
        }
    }
}

impl fmt::Display for Nanos {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration((*self).into()).fmt(formatter)
    }
}
