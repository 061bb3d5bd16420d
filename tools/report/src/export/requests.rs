//! A row for each request, as JSON Lines, CSV or Parquet.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use loadstone_results::folder::Folder;
use loadstone_results::{Record, Summary};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::Serializer;

use super::columns::{COLUMNS, Column, Value};

/// A row group is held in memory until it is whole.
const ROW_GROUP: usize = 1 << 17;

pub fn write_jsonl(folder: &Folder, summary: &Summary, out: &mut dyn Write) -> anyhow::Result<()> {
    let mut lines = Vec::new();
    for batch in folder.records()? {
        for record in &batch? {
            let fields = COLUMNS.iter().map(|(name, column)| (name, column.of(record, summary)));
            serde_json::Serializer::new(&mut lines).collect_map(fields)?;
            lines.push(b'\n');
        }
        out.write_all(&lines)?;
        lines.clear();
    }
    Ok(())
}

pub fn write_csv(folder: &Folder, summary: &Summary, out: &mut dyn Write) -> anyhow::Result<()> {
    let mut csv = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    csv.write_record(COLUMNS.map(|(name, _)| name))?;
    for batch in folder.records()? {
        for record in &batch? {
            csv.serialize(&COLUMNS.map(|(_, column)| column.of(record, summary).map(never_a_formula))[..])?;
        }
    }
    Ok(csv.flush()?)
}

/// Spreadsheets evaluate a CSV field that begins with one of these signs, quoted or not.
fn never_a_formula(value: Value) -> Value {
    match value {
        Value::Text(text) if text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']) => {
            Value::Text(format!("'{text}").into())
        }
        other => other,
    }
}

pub fn write_parquet(folder: &Folder, summary: &Summary, out: &mut dyn Write) -> anyhow::Result<()> {
    let properties =
        WriterProperties::builder().set_compression(Compression::SNAPPY).set_max_row_group_row_count(Some(ROW_GROUP));
    // The writer wants a sink that can be sent to another thread, so it gets a buffer, which is emptied as it fills.
    let mut parquet = ArrowWriter::try_new(Vec::new(), to_batch(&[], summary)?.schema(), Some(properties.build()))?;
    for batch in folder.records()? {
        parquet.write(&to_batch(&batch?, summary)?)?;
        out.write_all(&std::mem::take(parquet.inner_mut()))?;
    }
    Ok(out.write_all(&parquet.into_inner()?)?)
}

fn to_batch(records: &[Record], summary: &Summary) -> anyhow::Result<RecordBatch> {
    let array = |column| -> ArrayRef {
        let records = records.iter();
        match column {
            Column::Integer(take) => Arc::new(Int64Array::from_iter(records.map(take))),
            Column::Number(take) => Arc::new(Float64Array::from_iter(records.map(take))),
            Column::Flag(take) => Arc::new(BooleanArray::from_iter(records.map(take).map(Some))),
            Column::Text(take) => Arc::new(StringArray::from_iter(records.map(|record| take(record, summary)))),
        }
    };
    Ok(RecordBatch::try_from_iter_with_nullable(COLUMNS.map(|(name, column)| (name, array(column), true)))?)
}
