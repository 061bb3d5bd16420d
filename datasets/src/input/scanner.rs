//! A window over a text stream that hands out whole rows and knows their lines.

use std::io::Read;
use std::str::Utf8Error;

use anyhow::{Context, Result, anyhow, bail, ensure};
use memchr::{memchr, memchr2, memchr2_iter};

use super::at_line;

const MAX_ROW_BYTES: usize = 64 << 20;
/// Small enough to stay in the processor's cache between being read and being parsed.
const READ_BYTES: usize = 256 << 10;

pub(crate) struct Scanner {
    reader: Box<dyn Read>,
    buffer: Vec<u8>,
    start: usize,
    at_end: bool,
    line: u64,
}

impl Scanner {
    pub(super) fn new(reader: Box<dyn Read>) -> Result<Self> {
        let mut scanner = Self { reader, buffer: Vec::new(), start: 0, at_end: false, line: 1 };
        scanner.refill()?;
        Ok(scanner)
    }

    /// The bytes that are read but not yet taken.
    pub(super) fn head(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    pub(super) fn refuse_binary(&self) -> Result<()> {
        let Some(at) = memchr(0, self.head()) else { return Ok(()) };
        let line = self.line + line_ends(self.head(), at);
        bail!("line {line}: a zero byte is not text; remove it, or save the file as UTF-8")
    }

    pub(super) fn advance(&mut self, len: usize) {
        self.line += line_ends(self.head(), len);
        self.start += len;
    }

    /// Takes the next piece, with the line that it starts on; `None` at the end of the file.
    ///
    /// `measure` gets the unread bytes (never empty) and whether the file ends with them. It gives the piece's length,
    /// or `None` to be asked again with more.
    pub(super) fn take(
        &mut self,
        mut measure: impl FnMut(&[u8], bool) -> Result<Option<usize>>,
    ) -> Result<Option<(u64, &str)>> {
        let line = self.line;
        let len = loop {
            if !self.head().is_empty() {
                if let Some(len) = measure(self.head(), self.at_end).map_err(|error| at_line(line, error))? {
                    break len;
                }
                ensure!(!self.at_end, "line {line}: this row never ends; close its quote or bracket, or remove it");
                ensure!(
                    self.head().len() < MAX_ROW_BYTES,
                    "line {line}: the row is over the limit of 64 MiB; split it, or close its quote or bracket"
                );
            } else if self.at_end {
                return Ok(None);
            }
            self.refill()?;
        };
        self.advance(len);
        let bytes = &self.buffer[self.start - len..self.start];
        Ok(Some((line, str::from_utf8(bytes).map_err(|error| not_utf8(bytes, error, line))?)))
    }

    fn refill(&mut self) -> Result<()> {
        self.buffer.drain(..self.start);
        self.start = 0;
        // Doubling keeps the cost of measuring a long row again and again linear.
        let wanted = self.buffer.len().max(READ_BYTES).min(MAX_ROW_BYTES - self.buffer.len());
        self.buffer.reserve(wanted);
        let read = self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.buffer);
        self.at_end = read.context("cannot read the file to its end; check that it is whole")? < wanted;
        Ok(())
    }
}

/// The length of the first line, with its LF, CRLF or CR.
pub(super) fn line_len(bytes: &[u8], at_end: bool) -> Option<usize> {
    match memchr2(b'\n', b'\r', bytes) {
        Some(end) if bytes[end..].starts_with(b"\r\n") => Some(end + 2),
        // A CR at the edge of the window may be half of a CRLF.
        Some(end) if bytes[end] == b'\n' || end + 1 < bytes.len() => Some(end + 1),
        _ => at_end.then_some(bytes.len()),
    }
}

/// How many lines end in the first `len` bytes, with LF, CRLF or CR.
fn line_ends(bytes: &[u8], len: usize) -> u64 {
    memchr2_iter(b'\n', b'\r', &bytes[..len]).filter(|&at| !bytes[at..].starts_with(b"\r\n")).count() as u64
}

pub(crate) fn not_utf8(bytes: &[u8], error: Utf8Error, first_line: u64) -> anyhow::Error {
    let line = first_line + line_ends(bytes, error.valid_up_to());
    anyhow!("line {line}: byte {:#04x} is not UTF-8; save the file as UTF-8", bytes[error.valid_up_to()])
}
