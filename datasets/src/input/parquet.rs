//! Reads a Parquet file row by row. Lists and groups are handed on as JSON, like those of any other container.

use std::borrow::Cow;
use std::fs::File;

use anyhow::{Context, Result};
use parquet::file::reader::SerializedFileReader;
use parquet::record::Field;

use super::{Cell, Record, Visit};
use crate::locate;

pub(super) fn read(file: File, visit: Visit) -> Result<()> {
    let reader = SerializedFileReader::new(file).context("cannot read this Parquet file; check that it is whole")?;
    for (row, number) in reader.into_iter().zip(1u64..) {
        let visited = row.context("cannot decode it; save the file again, with snappy or zstd").and_then(|row| {
            let values: Vec<_> = row.get_column_iter().map(|(name, field)| (name, value(field))).collect();
            let fields = values.iter().map(|(name, value)| match value {
                Cow::Borrowed(text) => ((*name).into(), Cell::Text(text)),
                Cow::Owned(json) => ((*name).into(), Cell::Json(json)),
            });
            visit(&Record::new(fields.collect()))
        });
        visited.map_err(|error| locate(format_args!("row {number}"), error))?;
    }
    Ok(())
}

/// Text is borrowed; anything else is written as JSON.
fn value(field: &Field) -> Cow<'_, str> {
    match field {
        Field::Str(text) => text.into(),
        // Some writers do not mark their strings as UTF-8.
        Field::Bytes(bytes) if let Ok(text) = bytes.as_utf8() => text.into(),
        other => other.to_json_value().to_string().into(),
    }
}
