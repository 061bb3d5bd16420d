use loadstone_plan::{Nanos, Shape, Stage};
use loadstone_rules::{Judgement, Queries, Query};

use crate::rig::{field, planned};

const SERVER: &str = "server --benchmark llama3.1-8b";
const SINGLE: &str = "single-stream --benchmark llama3.1-8b";
const NO_MINIMUMS: &str = "*.*.min_duration = 0\n*.*.min_query_count = 1\n";

/// A second apart, each exactly at the limits of 2 s and 100 ms.
fn queries(count: i64) -> Queries {
    let query = |index| Query {
        scheduled: Nanos::SECOND * index,
        ttft: Nanos::millis(2000),
        latency: Nanos::millis(3000),
        tokens: 11,
    };
    Queries { answered: (0..count).map(query).collect(), ..Queries::default() }
}

fn summary(words: &str, conf: &str, queries: &Queries) -> String {
    Judgement::new(&planned(words, &format!("{NO_MINIMUMS}{conf}")), queries).summary("stub")
}

/// The labels of the checks that failed.
fn missed(words: &str, conf: &str, queries: &Queries) -> String {
    let summary = summary(words, conf, queries);
    let missed = Vec::from_iter(summary.lines().filter_map(|line| line.trim().strip_suffix(" : NO")));
    assert_eq!(field(&summary, "Result is"), if missed.is_empty() { "VALID" } else { "INVALID" });
    missed.join(", ").replace(" satisfied", "")
}

#[test]
fn too_few_queries_fail_early_stopping() {
    assert_eq!([458, 459].map(|count| missed(SERVER, "", &queries(count))), ["Early stopping", ""]);
    assert_eq!([63, 64].map(|count| missed(SINGLE, "", &queries(count))), ["Early stopping", ""]);
}

#[test]
fn a_nanosecond_over_a_limit_is_a_miss() {
    for (over, more, checks) in
        [(1, 203, "Early stopping"), (2, 379, "Early stopping"), (10, 1551, "Performance constraints, Early stopping")]
    {
        for (measure, late_start, late_end) in [("TTFT", 1, 1), ("TPOT", 0, 10)] {
            let mut queries = queries(459);
            for query in &mut queries.answered[..over] {
                (query.ttft, query.latency) = (query.ttft + Nanos(late_start), query.latency + Nanos(late_end));
            }
            assert_eq!(missed(SERVER, "", &queries), checks);
            assert!(summary(SERVER, "", &queries).contains(&format!("on {measure} needs {more} more")));
        }
    }
}

#[test]
fn an_end_to_end_limit_stands_in_for_token_latencies() {
    let conf = |limit| format!("*.*.use_token_latencies = 0\n*.*.target_latency = {limit}");
    let checks = [3000, 2999].map(|limit| missed(SERVER, &conf(limit), &queries(459)));
    assert_eq!(checks, ["", "Performance constraints, Early stopping"]);
}

#[test]
fn only_offlines_duration_runs_to_the_last_completion() {
    for (words, lasted) in [(SERVER, 499_000), (SINGLE, 499_000), ("offline --benchmark llama3.1-8b", 502_000)] {
        let checks =
            [lasted, lasted + 1].map(|least| missed(words, &format!("*.*.min_duration = {least}"), &queries(500)));
        assert_eq!(checks, ["", "Min duration"], "{words}");
        let checks = [500, 501].map(|least| missed(words, &format!("*.*.min_query_count = {least}"), &queries(500)));
        assert_eq!(checks, ["", "Min queries"], "{words}");
    }
}

#[test]
fn one_failure_or_an_interruption_is_invalid() {
    assert_eq!(missed(SERVER, "", &Queries { failed: 1, ..queries(5000) }), "All queries succeeded");
    assert_eq!(missed(SERVER, "", &Queries { cut_short: true, ..queries(5000) }), "All queries succeeded");
    assert_eq!(missed(SERVER, "", &queries(0)), "Min queries, Early stopping");
}

#[test]
fn the_figures_follow_loadgens_definitions() {
    let mut queries = queries(10);
    (0..).zip(&mut queries.answered).for_each(|(index, query)| query.latency += Nanos::SECOND * index);
    let server = summary(SERVER, "", &queries);
    for (label, value) in [
        ("Completed samples per second", "0.43"),
        ("Completed tokens per second", "5.24"),
        ("Scheduled samples per second", "1.00"),
        ("50.00 percentile latency (ns)", "8000000000"),
        ("Mean latency (ns)", "7500000000"),
        ("90.00 percentile time to output token (ns)", "1000000000"),
    ] {
        assert_eq!(field(&server, label), value);
    }
    assert_eq!(field(&summary("offline --benchmark llama3.1-8b", "", &queries), "Samples per second"), "0.47619");
    queries.answered[0].latency = Nanos::SECOND * 100;
    assert_eq!(field(&summary(SERVER, "", &queries), "Completed samples per second"), "0.43");
}

#[test]
fn replies_of_one_token_have_no_tpot() {
    let mut queries = queries(459);
    queries.answered[0].tokens = 1;
    let summary = summary(SERVER, "", &queries);
    assert!(summary.contains("on TPOT needs 1 more") && summary.contains("1 replies had under 2 tokens"), "{summary}");
}

#[test]
fn single_stream_goes_on_until_a_query_is_issued_past_the_duration() {
    let first = Stage::of(Shape::Concurrency { users: 1, stagger: Nanos::ZERO });
    let sequel = |conf: &str, so_far: Queries| {
        let planned = planned(SINGLE, &format!("*.*.min_duration = 10000\n*.*.max_query_count = 50\n{conf}"));
        planned.sequel(&first, &so_far).map(|stage| (stage.duration, stage.requests.unwrap()))
    };
    assert_eq!(sequel("", queries(4)), Some((Some(Nanos::SECOND * 4), 46)));
    assert_eq!(sequel("", queries(10)), Some((None, 1)));
    assert_eq!(sequel("", queries(11)), None);
    assert_eq!(sequel("", Queries { failed: 1, ..queries(4) }), None);
    assert_eq!(sequel("*.*.max_query_count = 4", queries(4)), None);
    assert_eq!(sequel("*.*.max_duration = 7000", queries(4)), Some((Some(Nanos::SECOND), 46)));
    assert_eq!(sequel("*.*.max_duration = 6000", queries(4)), None);
}
