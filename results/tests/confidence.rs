//! The intervals against queues whose true percentiles are known.

use loadstone_plan::Nanos;
use loadstone_results::Distribution;
use loadstone_results::confidence::{Intervals, mean_of};
use rand::SeedableRng;
use rand_distr::{Distribution as _, Exp1};
use rand_xoshiro::Xoshiro256PlusPlus;

const RUNS: u64 = 400;

/// Times in an M/M/1 queue with a mean service of 1 ms, which are exponential with mean 1 / (1 - load).
fn intervals(seed: u64, load: f64, requests: usize) -> Intervals {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut draw = || -> f64 { Exp1.sample(&mut rng) };
    let (mut time, mut all) = (draw() / (1.0 - load), Distribution::default());
    let series = Vec::from_iter((0..requests).map(|_| {
        time = (time - draw() / load).max(0.0) + draw();
        all.add(Nanos::from_secs(time / 1e3));
        time
    }));
    Intervals::of(&series, &all.stats().unwrap())
}

/// For the mean, p50, p90 and p99: the share of runs that give an interval, and of those that cover the truth.
fn coverage(load: f64, requests: usize) -> [(f64, f64); 4] {
    let truths = [1.0, 2f64.ln(), 10f64.ln(), 100f64.ln()].map(|unit| unit / (1.0 - load));
    let runs = Vec::from_iter(
        (0..RUNS).map(|seed| intervals(seed, load, requests)).map(|run| [run.mean, run.p50, run.p90, run.p99]),
    );
    std::array::from_fn(|which| {
        let given = Vec::from_iter(runs.iter().filter_map(|run| run[which]));
        let covering = given.iter().filter(|[low, high]| (low..=high).contains(&&truths[which])).count();
        (given.len() as f64 / RUNS as f64, covering as f64 / given.len() as f64)
    })
}

#[test]
fn intervals_cover_the_truth_as_often_as_they_claim() {
    for (load, requests) in [(0.01, 2000), (0.5, 20_000)] {
        for (given, covering) in coverage(load, requests) {
            println!("load {load}: given {given}, covering {covering}");
            assert!(given > 0.99 && (0.92..=0.98).contains(&covering), "load {load}: {given} {covering}");
        }
    }
}

#[test]
fn near_saturation_they_still_do_and_the_far_tail_is_withheld() {
    let [mean, p50, p90, (p99_given, _)] = coverage(0.9, 50_000);
    for (given, covering) in [mean, p50, p90] {
        println!("load 0.9: given {given}, covering {covering}");
        assert!(given > 0.95 && (0.92..=0.98).contains(&covering), "{given} {covering}");
    }
    assert!(p99_given < 0.1, "{p99_given}");
}

#[test]
fn a_percentile_has_no_interval_without_samples_beyond_it() {
    let few = intervals(1, 0.01, 100);
    assert!(few.p90.is_some() && few.p99.is_none() && few.p999.is_none());
    assert_eq!(intervals(1, 0.01, 3).p50, None);
}

#[test]
fn repeats_get_students_interval() {
    let (mean, interval) = mean_of(&[9.0, 10.0, 11.0]);
    assert!(mean == 10.0 && (interval.unwrap()[1] - 12.484).abs() < 0.001);
    assert_eq!(mean_of(&[9.0]), (9.0, None));
}

#[test]
fn percentiles_are_the_nearest_rank_to_three_digits() {
    let mut times = Distribution::default();
    (1..=1000).for_each(|millis| times.add(Nanos::millis(millis * 100)));
    let stats = times.stats().unwrap();
    for (found, expected) in
        [(stats.p50, 50_000.0), (stats.p90, 90_000.0), (stats.p99, 99_000.0), (stats.p999, 99_900.0)]
    {
        assert!((found / expected - 1.0).abs() < 0.0005, "{found} for {expected}");
    }
    assert_eq!((stats.min, stats.mean, stats.max), (100.0, 50_050.0, 100_000.0));
    assert_eq!(Distribution::default().stats(), None);
}
