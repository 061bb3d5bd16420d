//! Writes a file, loads it, and gives the result in a form that is short to compare.

use std::io::Write;

use flate2::write::GzEncoder;
use loadstone_datasets::{Dataset, DatasetOptions, Sample, Skipped, Trace, TraceOptions, load_dataset, load_trace};

pub fn with_file<T>(name: &str, content: impl AsRef<[u8]>, read: impl FnOnce(&str) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    read(path.to_str().unwrap())
}

/// Counts a token for each word.
pub fn dataset_with(name: &str, content: impl AsRef<[u8]>, options: DatasetOptions) -> anyhow::Result<Dataset> {
    with_file(name, content, |path| load_dataset(path, &options, &|text| text.split_whitespace().count() as u32))
}

pub fn dataset(name: &str, content: impl AsRef<[u8]>) -> anyhow::Result<Dataset> {
    dataset_with(name, content, DatasetOptions { count_replies: true, ..Default::default() })
}

pub fn trace_with(content: impl AsRef<[u8]>, options: TraceOptions) -> anyhow::Result<Trace> {
    with_file("trace", content, |path| load_trace(path, &options))
}

pub fn trace(content: impl AsRef<[u8]>) -> anyhow::Result<Trace> {
    trace_with(content, TraceOptions::default())
}

/// Each row as `[system] prompt -> output tokens | prompt ...`.
pub fn outline(dataset: &Dataset) -> Vec<String> {
    let output = |tokens: &Option<u32>| tokens.map(|tokens| format!(" -> {tokens}")).unwrap_or_default();
    let outline = |sample: &Sample| match sample {
        Sample::Conversation { system, turns } => {
            let turns: Vec<_> =
                turns.iter().map(|t| format!("{}{}", t.prompt.escaped, output(&t.output_tokens))).collect();
            system.as_ref().map(|system| format!("[{}] ", system.escaped)).unwrap_or_default() + &turns.join(" | ")
        }
        Sample::TokenIds { ids, output_tokens } => format!("{ids:?}{}", output(output_tokens)),
        Sample::Request { path, input_tokens, .. } => format!("{path} {input_tokens}"),
    };
    dataset.rows.iter().map(|row| outline(&row.sample)).collect()
}

/// Each row's time in milliseconds, input tokens and output tokens.
pub fn arrivals(trace: &Trace) -> Vec<(f64, u32, u32)> {
    let rows = (0..trace.len()).map(|index| trace.row(index));
    rows.map(|row| (row.at_ns as f64 / 1e6, row.input_tokens, row.output_tokens)).collect()
}

pub fn reasons(skipped: &[Skipped]) -> Vec<(u64, &str)> {
    skipped.iter().map(|entry| (entry.rows, &*entry.reason)).collect()
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: anyhow::Result<T>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}
