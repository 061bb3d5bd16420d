//! A stage as `vllm bench serve --save-result` writes it, with that tool's statistics.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::iter::Peekable;

use anyhow::Context;
use loadstone_plan::{Arrival, Nanos, Phase, Shape};
use loadstone_protocol::Api;
use loadstone_results::folder::Folder;
use loadstone_results::summary::StageSummary;
use loadstone_results::{Distribution, Outcome, Record, Second, Summary};
use serde_json::{Value, json};

use crate::series::is_after;

const RANKS: [f64; 5] = [50.0, 90.0, 95.0, 99.0, 99.9];

type Time = fn(&Record) -> Option<Nanos>;
const TTFT: Time = |record| record.ttft.map(Nanos::from);
const E2E: Time = |record| record.e2e.map(Nanos::from);
const QUEUE_TIME: Time = |record| record.schedule_delay.map(Nanos::from);

/// Summarised over the requests that succeeded.
const METRICS: [(&str, Time); 5] = [
    ("ttft", TTFT),
    ("tpot", Record::tpot),
    ("e2el", E2E),
    ("client_queue_time", QUEUE_TIME),
    ("e2el_including_client_queue", Record::e2e_from_due),
];

type Item = fn(&Record) -> Value;
/// With an item for every request.
const ARRAYS: [(&str, Item); 7] = [
    ("input_lens", |record| record.input().into()),
    ("output_lens", |record| if record.outcome == Outcome::Succeeded { record.output_tokens } else { 0 }.into()),
    ("ttfts", |record| seconds(TTFT(record))),
    ("latencies", |record| seconds(E2E(record))),
    ("queue_times", |record| seconds(QUEUE_TIME(record))),
    ("start_times", |record| seconds(record.sent().or(Some(record.due)))),
    ("errors", |record| match (record.outcome, record.error) {
        (Outcome::Succeeded, _) => "".into(),
        (_, Some(kind)) => Record::error_name(kind, record.status).into(),
        (outcome, None) => <&str>::from(outcome).into(),
    }),
];

fn seconds(time: Option<Nanos>) -> Value {
    time.unwrap_or_default().as_secs().into()
}

type Reader<T> = Peekable<Box<dyn Iterator<Item = anyhow::Result<T>>>>;

/// Reads the folder once, so stages are written in their order.
pub struct Stages<'a> {
    summary: &'a Summary,
    batches: Reader<Vec<Record>>,
    seconds: Reader<Second>,
}

impl<'a> Stages<'a> {
    pub fn open(folder: &Folder, summary: &'a Summary) -> anyhow::Result<Stages<'a>> {
        let batches: Box<dyn Iterator<Item = _>> = Box::new(folder.records()?);
        let seconds: Box<dyn Iterator<Item = _>> = Box::new(folder.seconds()?);
        Ok(Stages { summary, batches: batches.peekable(), seconds: seconds.peekable() })
    }

    pub fn write(&mut self, stage: usize, out: &mut dyn Write) -> anyhow::Result<()> {
        let (mut metrics, mut arrays) = (Spool::several(METRICS.len())?, Spool::several(ARRAYS.len())?);
        let mut separator = "";
        while let Some(batch) = self.batches.next_if(|batch| !is_after(batch, stage)) {
            for record in batch?.iter().filter(|record| record.phase == Phase::Measured) {
                for ((_, time), Spool(spool)) in METRICS.iter().zip(&mut metrics) {
                    if let Some(time) = time(record).filter(|_| record.outcome == Outcome::Succeeded) {
                        spool.write_all(&time.as_millis().to_le_bytes())?;
                    }
                }
                for ((_, item), Spool(spool)) in ARRAYS.iter().zip(&mut arrays) {
                    write!(spool, "{separator}{}", item(record))?;
                }
                separator = ",";
            }
        }
        let mut gaps = Distribution::default();
        let is_later = |second: &Second| usize::from(second.stage) > stage;
        while let Some(second) = self.seconds.next_if(|second| !second.as_ref().is_ok_and(is_later)) {
            gaps.merge(&second?.gaps);
        }

        let mut fields = totals(self.summary, &self.summary.stages[stage]);
        for ((name, _), spool) in METRICS.iter().zip(metrics) {
            let times = spool.into_sorted_numbers()?;
            let mean = times.iter().sum::<f64>() / times.len() as f64;
            let squares = times.iter().map(|time| (time - mean).powi(2)).sum();
            add_statistics(&mut fields, name, times.len() as u64, mean, squares, |place| times[place as usize]);
        }
        add_gaps(&mut fields, &gaps);
        // The object is left open for the arrays, which are too long to hold.
        write!(out, "{}", fields.to_string().trim_end_matches('}'))?;
        for ((name, _), spool) in ARRAYS.iter().zip(arrays) {
            write!(out, ",\"{name}\":[")?;
            std::io::copy(&mut spool.into_reader()?, out)?;
            write!(out, "]")?;
        }
        Ok(writeln!(out, "}}")?)
    }
}

/// A column that waits on disk for its turn.
struct Spool(BufWriter<File>);

impl Spool {
    fn several(count: usize) -> anyhow::Result<Vec<Spool>> {
        let spools: std::io::Result<_> = (0..count).map(|_| Ok(Spool(BufWriter::new(tempfile::tempfile()?)))).collect();
        spools.context("cannot make a temporary file: set TMPDIR to a writable directory")
    }

    fn into_reader(self) -> anyhow::Result<BufReader<File>> {
        let mut file = self.0.into_inner()?;
        file.rewind()?;
        Ok(BufReader::new(file))
    }

    fn into_sorted_numbers(self) -> anyhow::Result<Vec<f64>> {
        let (mut reader, mut bytes) = (self.into_reader()?, [0; size_of::<f64>()]);
        let count = reader.get_ref().metadata()?.len() / bytes.len() as u64;
        let numbers = (0..count).map(|_| reader.read_exact(&mut bytes).map(|()| f64::from_le_bytes(bytes)));
        let mut numbers = numbers.collect::<Result<Vec<_>, _>>()?;
        numbers.sort_unstable_by(f64::total_cmp);
        Ok(numbers)
    }
}

fn totals(summary: &Summary, stage: &StageSummary) -> Value {
    let (run, all) = (&summary.run, &stage.all);
    let class = run.classes.first().cloned().unwrap_or_default();
    let backend = match class.api {
        Api::Chat => "openai-chat".into(),
        Api::Completions => "openai".into(),
        Api::Embeddings => "openai-embeddings".into(),
        Api::Rerank => "vllm-rerank".into(),
        other => other.to_string(),
    };
    let (burstiness, max_concurrency) = match stage.load.shape {
        Shape::Concurrency { users, .. } => (json!(1.0), Some(users)),
        Shape::Rate { arrival: Arrival::Even, .. } => (json!("inf"), stage.load.max_in_flight),
        Shape::Rate { arrival: Arrival::Gamma(shape), .. } => (json!(shape), stage.load.max_in_flight),
        _ => (json!(1.0), stage.load.max_in_flight),
    };
    let mut fields = json!({
        "date": run.started_at.strftime("%Y%m%d-%H%M%S").to_string(),
        "endpoint_type": backend,
        "backend": backend,
        "label": stage.label,
        "model_id": class.model,
        "tokenizer_id": run.tokenizer,
        "num_prompts": all.requests.scheduled,
        "loadstone_verdict": stage.verdict,
        "request_rate": stage.rate.requested.map_or(json!("inf"), Value::from),
        "burstiness": burstiness,
        "max_concurrency": max_concurrency,
        "duration": stage.seconds,
        "completed": all.requests.succeeded,
        "failed": all.requests.scheduled - all.requests.succeeded,
        "total_input_tokens": all.tokens.input,
        "request_throughput": all.throughput.requests,
        "request_goodput": all.slo.as_ref().map(|slo| slo.goodput),
        "total_token_throughput": all.throughput.input_tokens + all.throughput.output_tokens,
        "max_concurrent_requests": stage.peak_in_flight,
    });
    if !matches!(class.api, Api::Embeddings | Api::Rerank) {
        fields["total_output_tokens"] = all.tokens.output.into();
        fields["output_throughput"] = all.throughput.output_tokens.into();
        fields["max_output_tokens_per_s"] = stage.output_rate.peak.unwrap_or_default().into();
    }
    if let Shape::Rate { rate, ramp_to: Some(end), .. } = stage.load.shape {
        fields["ramp_up_strategy"] = "linear".into();
        fields["ramp_up_start_rps"] = rate.into();
        fields["ramp_up_end_rps"] = end.into();
    }
    fields
}

/// Percentiles interpolate, the deviation is the population's, and an empty series is all zeros.
/// `squares` sums the squared distances from the mean; `at` gives the sorted samples, from 0.
fn add_statistics(fields: &mut Value, name: &str, count: u64, mean: f64, squares: f64, at: impl Fn(u64) -> f64) {
    let percentile = |rank: f64| {
        let place = rank / 100.0 * (count - 1) as f64;
        let (below, above) = (at(place.floor() as u64), at(place.ceil() as u64));
        below + (above - below) * place.fract()
    };
    let mut add = |statistic: &str, value: &dyn Fn() -> f64| {
        fields[format!("{statistic}_{name}_ms")] = if count > 0 { value() } else { 0.0 }.into();
    };
    add("mean", &|| mean);
    add("median", &|| percentile(50.0));
    add("std", &|| (squares / count as f64).sqrt());
    RANKS.into_iter().for_each(|rank| add(&format!("p{rank}"), &|| percentile(rank)));
}

/// Gaps are kept only as a histogram, so these are good to three digits.
fn add_gaps(fields: &mut Value, gaps: &Distribution) {
    let (count, mean) = (gaps.count(), gaps.mean().unwrap_or_default().as_millis());
    let at = |place: u64| gaps.percentile((place as f64 + 0.5) * 100.0 / count as f64).unwrap_or_default().as_millis();
    // Halves the sorted samples until each stretch is of nearly one value.
    let (mut squares, mut stretches) = (0.0, Vec::from_iter((count > 0).then(|| (0, count - 1))));
    while let Some((first, last)) = stretches.pop() {
        let (low, high, middle) = (at(first), at(last), first.midpoint(last));
        if high - low <= 0.002 * high {
            squares += (last - first + 1) as f64 * (at(middle) - mean).powi(2);
        } else {
            stretches.extend([(first, middle), (middle + 1, last)]);
        }
    }
    add_statistics(fields, "itl", count, mean, squares, at);
}
