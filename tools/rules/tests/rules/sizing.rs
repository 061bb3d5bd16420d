use loadstone_plan::{Nanos, Shard};
use loadstone_scenarios::{Arrivals, Workload};

use crate::rig::{planned, with_files};

fn count(words: &str, conf: &str) -> u64 {
    planned(&format!("{words} --benchmark llama3.1-8b"), conf).plan.load.requests.unwrap()
}

const TEN_SAMPLES: &str = "*.*.performance_sample_count_override = 10\n";
const UNROUNDED: &str = "*.*.sample_concatenate_permutation = 0\n";

#[test]
fn offline_is_sized_by_its_expected_rate() {
    assert_eq!(count("offline", ""), 13_368);
    assert_eq!(count("offline --target-qps 50", UNROUNDED), 33_000);
    assert_eq!(count("offline --target-qps 50", ""), 3 * 13_368);
    assert_eq!(count("offline", &format!("{TEN_SAMPLES}*.*.min_duration = 0\n*.*.min_query_count = 25")), 30);
}

#[test]
fn server_sends_until_an_arrival_is_past_the_duration() {
    assert_eq!(count("server --target-qps 10", ""), 13_368);
    // Arrival 100 is at 272.573258 ms.
    let until = |millis| format!("*.*.min_query_count = 1\n*.*.min_duration = {millis}\n");
    assert_eq!(count("server --target-qps 400", &(until("272.573258") + UNROUNDED)), 101);
    assert_eq!(count("server --target-qps 400", &(until("272.573259") + UNROUNDED)), 102);
    assert_eq!(count("server --target-qps 400", &(until("272.573258") + TEN_SAMPLES)), 110);
    assert_eq!(count("server --target-qps 400", "*.*.max_query_count = 7"), 7);
}

#[test]
fn single_stream_begins_with_whole_passes() {
    assert_eq!(count("single-stream", ""), 13_368);
    assert_eq!(count("single-stream", UNROUNDED), 100);
    assert_eq!(count("single-stream", &format!("{TEN_SAMPLES}*.*.min_query_count = 64")), 70);
    assert_eq!(count("single-stream", &format!("{TEN_SAMPLES}*.*.performance_issue_unique = 1")), 10);
}

#[test]
fn a_small_dataset_is_the_whole_set() {
    let planned = with_files("single-stream --benchmark llama3.1-8b", &[("dataset", "a\nb\nc\n")]).unwrap();
    assert_eq!(planned.plan.load.requests, Some(102));
    assert!(planned.notes()[0].contains("has 3 samples, and the benchmark's set has 13368"));
}

#[test]
fn the_servers_plan_has_loadgens_arrivals() {
    let words = "server --benchmark llama3.1-8b --target-qps 400 --url http://localhost --input-tokens 4";
    let checked = planned(words, "").plan.check(1).unwrap();
    let workload = Workload::load(&checked).unwrap();
    let arrivals = Arrivals::new(&workload, 0, &checked.stages[0], Shard::default());
    let dues = Vec::from_iter(arrivals.map(|(due, _)| due).take(460));
    let expected = [0, 4_609_135, 5_753_944, 8_968_599, 272_573_258, 1_184_575_161];
    assert_eq!([0, 1, 2, 3, 100, 459].map(|index| dues[index]), expected.map(Nanos));
}
