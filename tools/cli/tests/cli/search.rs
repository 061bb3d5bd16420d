//! `search`, `sweep`, repeats and `compare`, against mocks slow enough for a busy machine.

use crate::harness::{Mock, loadstone, run};

const TRAFFIC: &str = "--model mock --api completions --scenario D(8,1)";
const SEARCH: &str = "search --out out";

#[test]
fn a_search_brackets_a_known_capacity_and_its_overloaded_steps_fail_nothing() {
    let mock = Mock::start("--ttft 400ms --slots 8");
    let flags =
        format!("{SEARCH} --url {} {TRAFFIC} --arrival even --duration 3s --slo ttft.p50=1s --precision 25%", mock.url);
    let summary = loadstone(&flags).exits(0).says("The highest load that meets the objectives").summary();
    let search = summary.search.unwrap();
    let [Some(passed), Some(failed)] = search.bracket else { panic!("{}", search.answer) };
    assert!(
        (10.0..=21.0).contains(&passed) && passed < failed && search.best_rate == Some(passed),
        "{}",
        search.answer
    );
    assert_eq!(search.steps.len(), summary.stages.len());
    assert!(search.steps[search.best_stage.unwrap()].passed && search.steps.iter().any(|step| !step.passed));
}

#[test]
fn a_hopeless_step_is_cut_short_and_no_answer_is_made_up() {
    let mock = Mock::start("--ttft 50ms");
    let flags =
        format!("{SEARCH} --url {} {TRAFFIC} --rate 1000 --duration 60s --slo ttft.max=1ms --arrival even", mock.url);
    let summary = loadstone(&flags).exits(0).says("No load that was tried meets").summary();
    assert!(summary.stages.iter().all(|stage| stage.stopped_by == loadstone_results::Stop::Hopeless));
    assert_eq!(summary.search.unwrap().best_rate, None);
}

#[test]
fn a_search_over_concurrency_finds_the_slots() {
    let mock = Mock::start("--ttft 500ms --slots 2");
    let flags = format!("{SEARCH} --url {} {TRAFFIC} --vary concurrency --duration 2s --slo ttft.p90=720ms", mock.url);
    assert_eq!(loadstone(&flags).exits(0).summary().search.unwrap().best_concurrency, Some(2));
}

#[test]
fn a_search_needs_an_objective_and_a_sweep_takes_no_rate() {
    loadstone(&format!("search --url http://127.0.0.1:1 {TRAFFIC}")).exits(2).says("--slo");
    loadstone(&format!("sweep --url http://127.0.0.1:1 {TRAFFIC} --rate 5")).exits(2).says("--rate");
    let plan =
        loadstone(&format!("search --url http://127.0.0.1:1 {TRAFFIC} --slo e2e.p99=1s --dry-run")).exits(0).stdout;
    assert!(plan.contains("e2e.p99") && !plan.contains("rate"), "{plan}");
}

#[test]
fn a_sweep_rises_to_the_capacity() {
    let mock = Mock::start("--ttft 250ms --slots 4");
    let summary =
        loadstone(&format!("sweep --out out --url {} {TRAFFIC} --arrival even --duration 2s --points 3", mock.url))
            .exits(0)
            .summary();
    let (search, rates) =
        (summary.search.unwrap(), Vec::from_iter(summary.stages.iter().filter_map(|stage| stage.rate.requested)));
    let capacity = search.capacity.unwrap();
    assert!(
        (8.0..=16.1).contains(&capacity) && rates.len() == 3 && rates.is_sorted() && rates[0] <= 4.0,
        "{capacity} {rates:?}"
    );
    assert!(rates.contains(&search.knee_rate.unwrap()));
}

#[test]
fn repeats_take_turns_and_are_summed_up() {
    let mock = Mock::start("--ttft 20ms");
    let summary = run(&mock.url, &format!("{TRAFFIC} --concurrency 1,2 --requests 4 --repeat 3"))
        .exits(0)
        .says("Repeats")
        .summary();
    assert_eq!(Vec::from_iter(summary.repeats.iter().map(|repeats| repeats.stages.clone())), [[0, 2, 4], [1, 3, 5]]);
    let ttft = summary.repeats[0].figures["ttft.p50"];
    assert!(ttft.mean >= 20.0 && ttft.interval.is_some_and(|[low, high]| low <= ttft.mean && ttft.mean <= high));
}

#[test]
fn a_slower_server_is_a_regression_and_the_same_one_is_not() {
    let measure = |flags: &str, load: &str| {
        let mock = Mock::start(flags);
        run(&mock.url, &format!("{TRAFFIC} {load} --arrival even --requests 40")).exits(0)
    };
    let runs = std::thread::scope(|scope| {
        let cases = [
            ("--ttft 2s", "--rate 40"),
            ("--ttft 2s", "--rate 40"),
            ("--ttft 2200ms", "--rate 40"),
            ("--ttft 2s", "--rate 41"),
        ];
        cases.map(|(flags, load)| scope.spawn(move || measure(flags, load))).map(|thread| thread.join().unwrap())
    });
    let [base, same, slower, other] = runs.each_ref().map(|ended| ended.path("out").display().to_string());
    loadstone(&format!("compare {base} {same}")).exits(0).says("No regression");
    loadstone(&format!("compare {slower} {base}")).exits(0).says("better");
    loadstone(&format!("compare {base} {slower} --threshold 20%")).exits(0);
    let page = loadstone(&format!("compare {base} {same} {slower} --out page.html"))
        .exits(4)
        .says("TTFT p50")
        .read("page.html");
    assert!(page.contains("<table") && page.contains("WORSE"));
    loadstone(&format!("compare {base} {slower} --format markdown")).exits(4).says("| WORSE |");
    loadstone(&format!("compare {base} {other}")).exits(2).says("41/s");
}
