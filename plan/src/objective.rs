//! Service level objectives, as `--slo` states them.

use std::fmt;
use std::str::FromStr;

use crate::{Nanos, Share};

/// A latency that an objective can bound. Those that have a start are taken from the due time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Metric {
    Ttft,
    Tpot,
    Itl,
    E2e,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    Mean,
    /// From 0 to 100.
    Percentile(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Objective {
    Latency { metric: Metric, statistic: Statistic, limit: Nanos },
    ErrorRate(Share),
}

spelt_as_text!(Objective);

impl FromStr for Objective {
    type Err = String;

    fn from_str(text: &str) -> Result<Objective, String> {
        const FORMS: &str = "write METRIC.STATISTIC=TIME, as in ttft.p99=200ms, with ttft, tpot, itl or e2e and any \
                             percentile, mean or max; or error_rate=SHARE, as in error_rate=1%";
        let (name, limit) = text.split_once(['=', '<']).ok_or(FORMS)?;
        let (name, limit) = (name.trim().to_ascii_lowercase(), limit.trim_start_matches('='));
        if matches!(name.as_str(), "error_rate" | "error-rate" | "errors") {
            return Ok(Objective::ErrorRate(limit.parse()?));
        }
        let (metric, statistic) = name.split_once('.').ok_or(FORMS)?;
        let statistic = match statistic {
            "mean" => Statistic::Mean,
            "max" => Statistic::Percentile(100.0),
            "p999" => Statistic::Percentile(99.9),
            _ => {
                let rank = statistic.strip_prefix('p').and_then(|rank| rank.parse().ok());
                Statistic::Percentile(rank.filter(|rank| *rank > 0.0 && *rank <= 100.0).ok_or(FORMS)?)
            }
        };
        Ok(Objective::Latency { metric: metric.parse().map_err(|_| FORMS)?, statistic, limit: limit.parse()? })
    }
}

impl fmt::Display for Objective {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Objective::ErrorRate(share) => write!(formatter, "error_rate={share}"),
            Objective::Latency { metric, statistic, limit } => {
                let millis = limit.as_millis();
                match statistic {
                    Statistic::Mean => write!(formatter, "{metric}.mean={millis}ms"),
                    Statistic::Percentile(100.0) => write!(formatter, "{metric}.max={millis}ms"),
                    Statistic::Percentile(rank) => write!(formatter, "{metric}.p{rank}={millis}ms"),
                }
            }
        }
    }
}
