//! Reads the rows below a table's header.

use std::borrow::Cow;

use anyhow::{Result, bail};

use super::header::Header;
use super::scanner::Scanner;
use super::{Cell, Record, Visit, at_line, delimited, is_code_fence, same_name, show};

pub(super) fn read(mut scanner: Scanner, header: &Header, visit: Visit) -> Result<()> {
    let width = header.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let mut spans = Vec::new();
    let mut totals_line = None;
    while let Some((line, row)) =
        scanner.take(|bytes, end| delimited::split(bytes, end, header.delimiter, &mut spans))?
    {
        let cells: Vec<Cow<str>> = spans.iter().map(|span| span.text(row)).collect();
        // Files joined with `cat` repeat their header.
        if cells.iter().all(|cell| cell.is_empty()) || cells == header.names || is_code_fence(row.trim_end()) {
            continue;
        }
        if let Some(extra) = cells.iter().skip(width).find(|cell| !cell.is_empty()) {
            bail!(
                "line {line}: {} lies beyond the header's {width} columns; put quotes around a cell that holds {:?}",
                show(extra),
                header.delimiter as char
            );
        }
        totals_line = (width > 1 && same_name(&cells[0], "total")).then_some(line);
        let cell = |index: usize| Cell::Text(cells.get(index).map_or("", |cell| cell));
        let fields = header.names.iter().enumerate().map(|(index, name)| (name.into(), cell(index))).collect();
        visit(&Record { fields, semicolons: header.delimiter == b';' }).map_err(|error| at_line(line, error))?;
    }
    match totals_line {
        Some(line) => bail!("line {line}: the last row holds totals, not a request; remove it"),
        None => Ok(()),
    }
}
