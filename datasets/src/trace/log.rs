//! A trace's rows in the file's order, packed into about 20 bytes each.
//!
//! A row is a series of varints: the step from the previous row's time, input tokens, output tokens, images, the number
//! of runs of consecutive hash ids, then each run's first id and length. Pages of a fixed size avoid the moment at
//! which a growing `Vec` holds its contents twice.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

const PAGE_BITS: u32 = 20;
const PAGE_BYTES: usize = 1 << PAGE_BITS;
const MAX_PAGES: usize = 1 << (u32::BITS - PAGE_BITS);

/// A page and an offset in it. Later rows have greater positions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position(u32);

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub(super) input_tokens: u32,
    pub(super) output_tokens: u32,
    pub(super) images: u16,
}

#[derive(Default)]
pub(super) struct Log {
    pages: Vec<Vec<u8>>,
    rows: usize,
    previous_ns: i64,
    earliest_and_latest_ns: Option<(i64, i64)>,
    scratch: Vec<u8>,
}

impl Log {
    pub(super) fn push(&mut self, time_ns: i64, sizes: Sizes, ids: &[u64]) -> Result<()> {
        let runs = || ids.chunk_by(|&id, &next| id.checked_add(1) == Some(next));
        let step = zigzag(time_ns.wrapping_sub(self.previous_ns));
        let row = &mut self.scratch;
        row.clear();
        let Sizes { input_tokens, output_tokens, images } = sizes;
        for value in [step, input_tokens.into(), output_tokens.into(), images.into(), runs().count() as u64] {
            put(row, value);
        }
        for run in runs() {
            put(row, run[0]);
            put(row, run.len() as u64);
        }
        // A row never spans pages: one that is larger than a page gets its own.
        match self.pages.last_mut() {
            Some(page) if page.len() + row.len() <= PAGE_BYTES => page.extend_from_slice(row),
            _ => {
                ensure!(self.pages.len() < MAX_PAGES, "the trace is over the limit of 4 GiB in memory; split the file");
                self.pages.push_mut(Vec::with_capacity(PAGE_BYTES)).extend_from_slice(row);
            }
        }
        self.rows += 1;
        self.previous_ns = time_ns;
        let (earliest, latest) = self.earliest_and_latest_ns.unwrap_or((time_ns, time_ns));
        self.earliest_and_latest_ns = Some((earliest.min(time_ns), latest.max(time_ns)));
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.rows
    }

    pub(super) fn span_ns(&self) -> u64 {
        self.earliest_and_latest_ns.map_or(0, |(earliest, latest)| latest.abs_diff(earliest))
    }

    /// Every row in the file's order, with its time since the earliest row.
    pub(super) fn rows(&self) -> impl Iterator<Item = (u64, Position, Sizes)> {
        let earliest_ns = self.earliest_and_latest_ns.map_or(0, |(earliest, _)| earliest);
        let steps = self.pages.iter().enumerate().flat_map(|(number, page)| {
            let mut rest = &page[..];
            std::iter::from_fn(move || {
                let position = Position((number << PAGE_BITS | (page.len() - rest.len())) as u32);
                let (step, sizes, mut runs) = (!rest.is_empty()).then(|| decode(rest))?;
                runs.by_ref().for_each(drop);
                rest = runs.bytes;
                Some((step, position, sizes))
            })
        });
        steps.scan(0i64, move |time_ns, (step, position, sizes)| {
            *time_ns = time_ns.wrapping_add(step);
            Some((time_ns.abs_diff(earliest_ns), position, sizes))
        })
    }

    pub(super) fn get(&self, Position(position): Position) -> (Sizes, Runs<'_>) {
        let (_, sizes, runs) = decode(&self.pages[(position >> PAGE_BITS) as usize][position as usize % PAGE_BYTES..]);
        (sizes, runs)
    }
}

/// A row's hash ids, as runs of consecutive ones.
#[derive(Clone)]
pub(super) struct Runs<'a> {
    bytes: &'a [u8],
    left: u64,
}

impl Iterator for Runs<'_> {
    type Item = RangeInclusive<u64>;

    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let first = take(&mut self.bytes);
        Some(first..=first + (take(&mut self.bytes) - 1))
    }
}

fn decode(mut bytes: &[u8]) -> (i64, Sizes, Runs<'_>) {
    let [step, input, output, images, left] = std::array::from_fn(|_| take(&mut bytes));
    let sizes = Sizes { input_tokens: input as u32, output_tokens: output as u32, images: images as u16 };
    (unzigzag(step), sizes, Runs { bytes, left })
}

/// Keeps a small step backwards as short as a small step forwards.
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)).cast_unsigned()
}

fn unzigzag(value: u64) -> i64 {
    (value >> 1).cast_signed() ^ -(value & 1).cast_signed()
}

fn put(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

#[inline]
fn take(bytes: &mut &[u8]) -> u64 {
    let (mut value, mut shift) = (0, 0);
    while let Some(&byte) = bytes.split_off_first() {
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
        shift += 7;
    }
    value
}
