//! What the report of one run says, in the order that it says it.

mod answer;
mod curves;
mod tables;
mod timeline;

use std::fs;

use loadstone_results::folder::{Folder, PLAN};
use loadstone_results::{Summary, Verdict};

use crate::page::{Block, Page, Section};
use crate::row;
use crate::series::Series;
use crate::table::{Cell, Table};

/// These keep a page small, whatever the number of stages, turns and errors.
const MOST_ROWS: usize = 200;
const MOST_PLAN_BYTES: usize = 50_000;

const OBJECTIVES_HELP: &str = "Judged from the due time. A request that did not succeed misses them all.";
const LATENCY_HELP: &str = "Of the measured requests that succeeded, timed from the send. TPOT is a request's mean \
                            time per token after the first; a gap is the time between two chunks.";
const CONFIDENCE_HELP: &str = "95% intervals, which charts show as whiskers. One is left out where there are too few \
                               independent samples: lengthen the stage.";
const SERVER_HELP: &str = "By their own metrics. A dash is one that they did not give.";
const SCHEDULE_HELP: &str =
    "Whether the load left as it was asked to. The delay runs from when a request was due to its first byte.";

pub fn page(folder: &Folder, summary: &Summary) -> anyhow::Result<Page> {
    let series = Series::read(folder, summary)?;
    let table = |of: fn(&Summary) -> Table| Block::Table(of(summary).shortened(MOST_ROWS));
    let charts = Block::Charts;
    let mut errors = Section::new("Errors", "With the first message of each kind.", [table(tables::errors)]);
    let sections = [
        errors.take_if(|_| summary.verdict == Verdict::ServerFailed),
        Section::new("Search", "The steps, in the order that they ran.", [table(tables::steps)]),
        Section::new("Objectives", OBJECTIVES_HELP, [table(tables::objectives)]),
        Section::new(
            "Latency and throughput",
            LATENCY_HELP,
            [charts(curves::against_throughput(summary)), table(tables::results)],
        ),
        Section::new(
            "Percentiles",
            &curves::percentiles_help(summary),
            [charts(curves::percentiles(summary, &series))],
        ),
        Section::new("Confidence", CONFIDENCE_HELP, [tables::confidence, tables::repeats].map(table)),
        Section::new("Timeline", &timeline::help(&series), [charts(timeline::charts(folder, summary, &series)?)]),
        Section::new("Server and GPU", SERVER_HELP, [table(tables::server)]),
        Section::new(
            "Schedule accuracy",
            SCHEDULE_HELP,
            [charts(curves::schedule(summary, &series)), table(tables::schedule)],
        ),
        errors,
        Section::new("Traffic", "", [tables::lengths, tables::classes, tables::turns, tables::targets].map(table)),
        Section::new("Notes", "", [Block::List(first_of(&summary.notes))]),
        Section::new("Plan", "As in plan.yaml.", [table(tables::setting), Block::Code(plan(folder))]),
    ];
    Ok(Page {
        title: answer::title(summary),
        facts: answer::facts(summary),
        banner: answer::banner(summary),
        answer: summary.search.as_ref().map(|search| search.answer.clone()).unwrap_or_default(),
        tiles: answer::tiles(summary),
        sections: sections.into_iter().flatten().collect(),
    })
}

/// Every table of the page, whole.
pub fn tables(summary: &Summary) -> impl Iterator<Item = Table> {
    use tables::*;
    let of_stages = [results, steps, objectives, confidence, repeats, server, schedule, errors, lengths];
    of_stages.into_iter().chain([classes, turns, targets, setting]).map(|of| of(summary))
}

/// The head of the page and its notes, as a table.
pub fn overview(summary: &Summary) -> Table {
    let mut items = vec![("Model".to_owned(), answer::title(summary)), ("Verdict".into(), summary.verdict.to_string())];
    items.extend(summary.reasons.iter().map(|reason| ("Reason".into(), reason.clone())));
    items.extend(summary.search.iter().map(|search| ("Answer".into(), search.answer.clone())));
    let tiles = answer::tiles(summary).into_iter();
    items.extend(tiles.map(|tile| (tile.name, format!("{} {} ({})", tile.value, tile.unit, tile.detail))));
    items.extend(answer::facts(summary).into_iter().map(|fact| ("Run".into(), fact)));
    items.extend(summary.notes.iter().map(|note| ("Note".into(), note.clone())));
    Table::new(
        "Summary",
        items.into_iter().map(|(name, text)| row!["Item" => Cell::Text(name), "Value" => Cell::Text(text)]),
    )
}

fn first_of(sentences: &[String]) -> Vec<String> {
    let rest = sentences.len().saturating_sub(MOST_ROWS);
    let more = (rest > 0).then(|| format!("{rest} more are in summary.json."));
    sentences.iter().take(MOST_ROWS).cloned().chain(more).collect()
}

fn plan(folder: &Folder) -> String {
    match fs::read_to_string(folder.path().join(PLAN)) {
        Ok(plan) if plan.len() <= MOST_PLAN_BYTES => plan,
        Ok(plan) => format!("{}\n# The rest is in {PLAN}.", &plan[..plan.floor_char_boundary(MOST_PLAN_BYTES)]),
        Err(error) => format!("# {PLAN} cannot be read: {error}"),
    }
}
