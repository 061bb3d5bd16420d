//! The summary as tables.

use loadstone_plan::Objective;
use loadstone_results::confidence::Interval;
use loadstone_results::summary::{Group, NamedGroup, Spread, StageSummary, Stats};
use loadstone_results::telemetry::Level;
use loadstone_results::{Summary, Verdict};

use super::answer::verdict_words;
use crate::row;
use crate::table::{Cell, Row, Table, Tone};

/// Any number of rows for each stage, each headed by the stage.
fn stage_rows(summary: &Summary, mut rows: impl FnMut(&StageSummary) -> Vec<Row>) -> impl Iterator<Item = Row> {
    (1..).zip(&summary.stages).flat_map(move |(number, stage)| {
        let head = row!["Stage" => Cell::Count(number), "Load" => Cell::text(&stage.label)];
        rows(stage).into_iter().map(move |row| [head.clone(), row].concat())
    })
}

fn by_stage(title: &str, summary: &Summary, rows: impl FnMut(&StageSummary) -> Vec<Row>) -> Table {
    Table::new(title, stage_rows(summary, rows)).without_blank_columns()
}

fn quantiles(group: &str, stats: Option<Stats>) -> Row {
    row![
        format!("{group}|p50") => Cell::figure(stats.map(|stats| stats.p50)),
        format!("{group}|p99") => Cell::figure(stats.map(|stats| stats.p99)),
    ]
}

fn figures(Group { requests, tokens, throughput, ms, .. }: &Group) -> Row {
    let outcome = row![
        "Requests|OK" => Cell::Count(requests.succeeded),
        "Requests|not OK" => Cell::Count(requests.scheduled - requests.succeeded),
        "Throughput|req/s" => Cell::figure(throughput.requests),
        "Throughput|input tok/s" => Cell::figure(throughput.input_tokens),
        "Throughput|output tok/s" => Cell::figure((tokens.output > 0).then_some(throughput.output_tokens)),
    ];
    let latencies = [("TTFT ms", ms.ttft), ("TPOT ms", ms.tpot), ("Gap ms", ms.itl), ("E2E ms", ms.e2e)];
    outcome.into_iter().chain(latencies.into_iter().flat_map(|(name, stats)| quantiles(name, stats))).collect()
}

fn state(stage: &StageSummary) -> Cell {
    let (words, tone) = match stage.verdict {
        Verdict::Valid if stage.shed > 0 => ("Shed load", Tone::Doubtful),
        Verdict::Valid if stage.saturated => ("Saturated", Tone::Doubtful),
        verdict => verdict_words(verdict),
    };
    Cell::Badge(words.into(), tone)
}

pub fn results(summary: &Summary) -> Table {
    by_stage("Results", summary, |stage| vec![[row!["Verdict" => state(stage)], figures(&stage.all)].concat()])
}

pub fn steps(summary: &Summary) -> Table {
    let mut steps = summary.search.iter().flat_map(|search| &search.steps);
    by_stage("Search", summary, |stage| {
        let row = steps.next().map(|step| {
            let (words, tone) = if step.passed { ("Passed", Tone::Good) } else { ("Not passed", Tone::Bad) };
            row![
                "Result" => Cell::Badge(words.into(), tone),
                "Outcome" => Cell::text(&step.outcome),
                "Seconds" => Cell::figure(stage.seconds),
                "Succeeded req/s" => Cell::figure(stage.all.throughput.requests),
            ]
        });
        Vec::from_iter(row)
    })
}

fn ends(group: &str, interval: Option<Interval>) -> Row {
    row![
        format!("{group}|from") => Cell::figure(interval.map(|[low, _]| low)),
        format!("{group}|to") => Cell::figure(interval.map(|[_, high]| high)),
    ]
}

pub fn confidence(summary: &Summary) -> Table {
    by_stage("Confidence", summary, |StageSummary { confidence, .. }| {
        let mut intervals = vec![
            ("req/s".to_owned(), confidence.requests_per_second),
            ("Output tok/s".to_owned(), confidence.output_tokens_per_second),
        ];
        for (name, of) in [("TTFT", confidence.ttft), ("TPOT", confidence.tpot), ("E2E", confidence.e2e)] {
            intervals.push((format!("{name} p50 ms"), of.and_then(|of| of.p50)));
            intervals.push((format!("{name} p99 ms"), of.and_then(|of| of.p99)));
        }
        let row = intervals.iter().flat_map(|(name, interval)| ends(name, *interval)).collect();
        Vec::from_iter(intervals.iter().any(|(_, interval)| interval.is_some()).then_some(row))
    })
}

pub fn repeats(summary: &Summary) -> Table {
    let rows = summary.repeats.iter().flat_map(|repeats| {
        repeats.figures.iter().map(|(name, estimate)| {
            let mean = row![
                "Load" => Cell::text(&repeats.label),
                "Stages" => Cell::Count(repeats.stages.len() as u64),
                "Figure" => Cell::text(name),
                "Mean" => Cell::figure(estimate.mean),
            ];
            [mean, ends("Interval", estimate.interval)].concat()
        })
    });
    Table::new("Over repeated stages", rows)
}

/// Keeps its blank columns, to show which metrics are missing.
pub fn server(summary: &Summary) -> Table {
    let mean = |level: Option<Level>| level.map(|level| level.mean);
    let max = |level: Option<Level>| level.map(|level| level.max);
    let rows = stage_rows(summary, |stage| {
        Vec::from_iter(stage.server.map(|server| {
            row![
                "Waiting|mean" => Cell::figure(mean(server.queue)),
                "Waiting|max" => Cell::figure(max(server.queue)),
                "Running|mean" => Cell::figure(mean(server.running)),
                "Running|max" => Cell::figure(max(server.running)),
                "KV cache|mean" => Cell::Share(mean(server.kv_cache)),
                "KV cache|max" => Cell::Share(max(server.kv_cache)),
                "Prefix hits" => Cell::Share(server.prefix_hit_rate),
                "Preemptions" => Cell::figure(server.preemptions),
                "Drafts accepted" => Cell::Share(server.speculative_acceptance),
                "GPU|busy" => Cell::Share(mean(server.gpu_utilisation)),
                "GPU|max MiB" => Cell::figure(max(server.gpu_memory_mib)),
                "GPU|mean W" => Cell::figure(mean(server.gpu_watts)),
                "GPU|J per token" => Cell::figure(server.joules_per_output_token),
            ]
        }))
    });
    Table::new("Server and GPU", rows)
}

pub fn objectives(summary: &Summary) -> Table {
    by_stage("Objectives", summary, |stage| {
        let judged =
            stage.attainments().flat_map(|(class, slo)| slo.objectives.iter().map(move |one| (class, slo, one)));
        let rows = judged.map(|(class, slo, judged)| {
            let is_latency = matches!(judged.objective, Objective::Latency { .. });
            let (words, tone) = if judged.met { ("Met", Tone::Good) } else { ("Missed", Tone::Bad) };
            row![
                "Class" => Cell::text(class.unwrap_or_default()),
                "Objective" => Cell::text(judged.objective),
                "Result" => Cell::Badge(words.into(), tone),
                "Observed ms" => Cell::figure(judged.observed.filter(|_| is_latency)),
                "Error rate" => Cell::Share(judged.observed.filter(|_| !is_latency)),
                "Attainment" => Cell::Share(Some(slo.attainment)),
                "Goodput req/s" => Cell::figure(slo.goodput),
            ]
        });
        rows.collect()
    })
}

pub fn schedule(summary: &Summary) -> Table {
    by_stage("Schedule accuracy", summary, |stage| {
        let (ms, client) = (&stage.all.ms, &stage.client);
        let p99 = |stats: Option<Stats>| Cell::figure(stats.map(|stats| stats.p99));
        let rates = row![
            "Seconds" => Cell::figure(stage.seconds),
            "Rate req/s|asked" => Cell::figure(stage.rate.requested),
            "Rate req/s|sent" => Cell::figure(stage.rate.achieved),
            "Requests|unsent" => Cell::Count(stage.all.requests.unsent),
            "Requests|cancelled" => Cell::Count(stage.all.requests.cancelled),
            "Requests|peak in flight" => Cell::Count(stage.peak_in_flight),
        ];
        let rest = row![
            "Delay ms|max" => Cell::figure(ms.schedule_delay.map(|stats| stats.max)),
            "p99 from due, ms|TTFT" => p99(ms.ttft_from_due),
            "p99 from due, ms|E2E" => p99(ms.e2e_from_due),
            "Client|p99 read lag ms" => p99(ms.read_lag),
            "Client|workers" => Cell::Count(client.workers.into()),
            "Client|cores used" => Cell::figure(Some(client.cores_used).filter(|cores| *cores > 0.0)),
            "Client|throttled ms" => Cell::figure(Some(client.throttled_ms).filter(|millis| *millis > 0.0)),
        ];
        vec![[rates, quantiles("Delay ms", ms.schedule_delay), rest].concat()]
    })
}

pub fn errors(summary: &Summary) -> Table {
    by_stage("Errors", summary, |stage| {
        let rows = stage.errors.iter().map(|error| {
            row![
                "Kind" => Cell::Badge(error.kind.clone(), Tone::Bad),
                "Count" => Cell::Count(error.count),
                "Share" => Cell::Share(Some(error.count as f64 / stage.all.requests.scheduled.max(1) as f64)),
                "Message" => Cell::text(&error.example),
            ]
        });
        rows.collect()
    })
}

pub fn lengths(summary: &Summary) -> Table {
    let spread = |group: &str, Spread { min, mean, max }| {
        row![
            format!("{group}|min") => Cell::Count(min.into()),
            format!("{group}|mean") => Cell::figure(mean),
            format!("{group}|max") => Cell::Count(max.into()),
        ]
    };
    by_stage("Lengths", summary, |StageSummary { all, replies, .. }| {
        let finishes = replies.finish_reasons.iter().map(|(reason, count)| format!("{reason}: {count}"));
        let rest = row![
            "Prefix hits|intended" => Cell::Share(all.prefix_cache.intended),
            "Prefix hits|reported" => Cell::Share(all.prefix_cache.reported),
            "Replies|short" => Cell::Count(replies.short),
            "Replies|overrun" => Cell::Count(replies.overrun),
            "Replies|buffered" => Cell::Count(replies.buffered),
            "Finish reasons" => Cell::Text(Vec::from_iter(finishes).join(", ")),
        ];
        let row = |(input, output)| [spread("Input tokens", input), spread("Output tokens", output), rest].concat();
        Vec::from_iter(all.lengths.input.zip(all.lengths.output).map(row))
    })
}

fn groups(title: &str, heading: &str, summary: &Summary, groups: fn(&StageSummary) -> &[NamedGroup]) -> Table {
    let row = |NamedGroup { name, group }: &NamedGroup| {
        let cached = row!["Prefix hits" => Cell::Share(group.prefix_cache.reported)];
        [row![heading => Cell::text(name)], figures(group), cached].concat()
    };
    by_stage(title, summary, |stage| groups(stage).iter().map(row).collect())
}

pub fn classes(summary: &Summary) -> Table {
    groups("By class", "Class", summary, |stage| &stage.classes)
}

pub fn turns(summary: &Summary) -> Table {
    groups("By turn", "Turn", summary, |stage| &stage.turns)
}

pub fn targets(summary: &Summary) -> Table {
    groups("By target", "Target", summary, |stage| &stage.targets)
}

pub fn setting(summary: &Summary) -> Table {
    let rows = summary.run.classes.iter().map(|class| {
        row![
            "Class" => Cell::text(&class.name),
            "Model" => Cell::text(&class.model),
            "API" => Cell::Text(format!("{}{}", class.api, if class.streamed { ", streamed" } else { "" })),
            "Prompts" => Cell::text(&class.prompts),
            "Lengths" => Cell::text(class.lengths.as_deref().unwrap_or_default()),
            "Tokenizer" => Cell::text(summary.run.tokenizer.as_deref().unwrap_or_default()),
        ]
    });
    Table::new("Plan", rows).without_blank_columns()
}
