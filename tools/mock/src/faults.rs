//! Which requests fail, and in which way. Acting a fault out is left to the exchange.

use std::str::FromStr;

use anyhow::ensure;

use crate::options::parse_fraction;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Status(u16),
    Stall,
    StallMidway,
    Reset,
    ResetMidway,
    Truncate,
    Error,
    Empty,
    Short,
}

const NAMED: [(&str, Fault); 8] = [
    ("stall", Fault::Stall),
    ("stall-midway", Fault::StallMidway),
    ("reset", Fault::Reset),
    ("reset-midway", Fault::ResetMidway),
    ("truncate", Fault::Truncate),
    ("error", Fault::Error),
    ("empty", Fault::Empty),
    ("short", Fault::Short),
];

pub(crate) fn kinds() -> String {
    format!("status:CODE, {}", NAMED.map(|(name, _)| name).join(", "))
}

impl Fault {
    /// How many of the tokens asked for are generated before the fault strikes.
    pub fn tokens_of(self, asked: u32) -> u32 {
        match self {
            Self::Status(_) | Self::Stall | Self::Reset | Self::Empty => 0,
            Self::StallMidway | Self::ResetMidway | Self::Truncate | Self::Error => asked / 2,
            // A short reply is a sound one, so it keeps a token to carry its finish reason.
            Self::Short => (asked / 2).max(1).min(asked),
        }
    }
}

impl FromStr for Fault {
    type Err = String;

    fn from_str(kind: &str) -> Result<Self, String> {
        if let Some(code) = kind.strip_prefix("status:") {
            let status = code.parse().ok().filter(|status| (300..600).contains(status));
            return status.map(Self::Status).ok_or_else(|| format!("`{code}` is not a status from 300 to 599"));
        }
        let named = NAMED.iter().find(|(name, _)| *name == kind);
        named.map(|(_, fault)| *fault).ok_or_else(|| format!("the kinds are {}", kinds()))
    }
}

/// Shares are whole millionths, so that they add up exactly.
const ALL: i64 = 1_000_000;

/// One `--fault KIND[@SHARE]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Injection {
    fault: Fault,
    share: i64,
}

impl FromStr for Injection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, share) = text.split_once('@').unwrap_or((text, "1"));
        Ok(Self { fault: kind.parse()?, share: (parse_fraction(share)? * ALL as f64).round() as i64 })
    }
}

/// Deals outcomes by smooth weighted round robin, which spaces each one evenly.
pub(crate) struct Dealer {
    spared: u64,
    outcomes: Vec<Outcome>,
}

struct Outcome {
    fault: Option<Fault>,
    share: i64,
    credit: i64,
}

impl Dealer {
    pub fn new(injections: &[Injection], spared: u64) -> anyhow::Result<Self> {
        let faulty: i64 = injections.iter().map(|injection| injection.share).sum();
        ensure!(
            faulty <= ALL,
            "the shares of --fault add up to {}, which is over 1: give each its own, as in `--fault stall@0.5`",
            faulty as f64 / ALL as f64
        );
        let shares = injections.iter().map(|injection| (Some(injection.fault), injection.share));
        let outcomes = shares.chain([(None, ALL - faulty)]).map(|(fault, share)| Outcome { fault, share, credit: 0 });
        Ok(Self { spared, outcomes: outcomes.collect() })
    }

    /// The fate of the next request; `None` is a healthy one.
    pub fn deal(&mut self) -> Option<Fault> {
        if self.spared > 0 {
            self.spared -= 1;
            return None;
        }
        self.outcomes.iter_mut().for_each(|outcome| outcome.credit += outcome.share);
        let owed = self.outcomes.iter_mut().max_by_key(|outcome| outcome.credit)?;
        owed.credit -= ALL;
        owed.fault
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deal(flags: &[&str], spared: u64, requests: usize) -> anyhow::Result<Vec<Option<Fault>>> {
        let injections: Vec<_> = flags.iter().map(|flag| flag.parse().unwrap()).collect();
        let mut dealer = Dealer::new(&injections, spared)?;
        Ok((0..requests).map(|_| dealer.deal()).collect())
    }

    #[test]
    fn the_first_requests_are_spared() {
        assert_eq!(deal(&["reset"], 2, 4).unwrap(), [None, None, Some(Fault::Reset), Some(Fault::Reset)]);
    }

    #[test]
    fn every_window_holds_exactly_the_shares() {
        for window in deal(&["status:429@0.1", "stall@0.25"], 0, 200).unwrap().windows(20) {
            let count = |fault| window.iter().filter(|dealt| **dealt == Some(fault)).count();
            assert_eq!((count(Fault::Status(429)), count(Fault::Stall)), (2, 5));
        }
    }

    #[test]
    fn shares_over_one_are_refused() {
        assert!(deal(&["stall", "empty@0.5"], 0, 0).unwrap_err().to_string().contains("1.5"));
    }
}
