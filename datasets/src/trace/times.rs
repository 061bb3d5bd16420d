//! A trace's time column as nanoseconds from an arbitrary origin. Only differences between them have a meaning.

use anyhow::{Result, anyhow, bail, ensure};

use super::dates::Dates;
use crate::input::numbers::Decimal;
use crate::input::show;

pub(super) struct Times {
    unit_ns: Option<u64>,
    dates: Dates,
    /// What the first row's time was. Times of different kinds have different origins.
    kind: Option<Kind>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    LocalDate,
    ZonedDate,
}

impl Times {
    pub(super) fn new(unit_ns: Option<u64>) -> Self {
        Self { unit_ns, dates: Dates::default(), kind: None }
    }

    pub(super) fn read(&mut self, text: &str, semicolons: bool) -> Result<i64> {
        ensure!(!text.is_empty(), "the value is missing; fill it in or remove the row");
        let (ns, kind) = if text.contains(':') {
            let (ns, zoned) = self.dates.read(text.trim())?;
            (ns, if zoned { Kind::ZonedDate } else { Kind::LocalDate })
        } else {
            (self.number(text, semicolons)?, Kind::Number)
        };
        let first = *self.kind.get_or_insert(kind);
        ensure!(
            kind == first,
            "{} is {}, but the first row has {}; write all times in one way",
            show(text),
            kind.describe(),
            first.describe()
        );
        Ok(ns)
    }

    fn number(&self, text: &str, semicolons: bool) -> Result<i64> {
        let number = Decimal::parse(text, if semicolons { &['.', ','] } else { &[','] });
        let Some(unit_ns) = self.unit_ns else {
            match number {
                Ok(_) => bail!("{} is a number, not a date; give its unit with --trace-time-unit", show(text)),
                Err(_) => bail!("{} is not a date and time; write it like 2024-01-31 18:15:46.68", show(text)),
            }
        };
        let ns = number?.times(unit_ns).and_then(|ns| i64::try_from(ns).ok());
        ns.ok_or_else(|| anyhow!("{} is over 292 years; give the times' unit with --trace-time-unit", show(text)))
    }
}

impl Kind {
    fn describe(self) -> &'static str {
        match self {
            Self::Number => "a number",
            Self::LocalDate => "a date with no time zone",
            Self::ZonedDate => "a date with a time zone",
        }
    }
}
