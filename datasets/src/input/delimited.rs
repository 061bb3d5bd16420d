//! Splits one row of CSV into cells.
//!
//! The `csv` crate never reports a quoting fault: an unclosed quote swallows the rows after it, and a quote after
//! ", " stays in the cell. Both would send the wrong prompts in silence.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Result, bail};
use memchr::{memchr, memchr2};

use super::scanner::line_len;

/// Where a cell lies in its row, without its quotes.
pub(super) struct Span {
    range: Range<usize>,
    quoted: bool,
}

impl Span {
    pub(super) fn text<'a>(&self, row: &'a str) -> Cow<'a, str> {
        let text = row[self.range.clone()].trim();
        if self.quoted && text.contains(['"', '\r']) {
            text.replace("\"\"", "\"").replace("\r\n", "\n").replace('\r', "\n").into()
        } else {
            text.into()
        }
    }
}

/// Fills `cells` from the first row of `bytes` and gives that row's length, or `None` if it is not all there.
pub(super) fn split(bytes: &[u8], at_end: bool, delimiter: u8, cells: &mut Vec<Span>) -> Result<Option<usize>> {
    let ends_cell = |byte: u8| byte == delimiter || byte == b'\n' || byte == b'\r';
    let skip_spaces = |from: usize| from + bytes[from..].iter().take_while(|&&byte| byte == b' ').count();
    cells.clear();
    let mut at = 0;
    loop {
        let start = skip_spaces(at);
        let mut quoted = None;
        if bytes.get(start) == Some(&b'"') {
            let Some(close) = closing_quote(bytes, start + 1) else { return Ok(None) };
            at = skip_spaces(close + 1);
            if bytes.get(at).is_none_or(|&byte| ends_cell(byte)) {
                quoted = Some(Span { range: start + 1..close, quoted: true });
            } else if memchr2(b'\n', b'\r', &bytes[start..close]).is_some() {
                bail!("a quote opens here and is not closed at the end of a cell; close it, and double inner quotes");
            }
        }
        // This also takes a cell that merely starts with a quotation, as in: "Hello" in French?
        cells.push(quoted.unwrap_or_else(|| {
            at = start + bytes[start..].iter().take_while(|&&byte| !ends_cell(byte)).count();
            Span { range: start..at, quoted: false }
        }));
        if bytes.get(at) != Some(&delimiter) {
            return Ok(line_len(&bytes[at..], at_end).map(|line_end| at + line_end));
        }
        at += 1;
    }
}

fn closing_quote(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr(b'"', &bytes[at..])?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}
