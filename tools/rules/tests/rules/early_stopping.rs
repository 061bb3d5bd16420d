use loadstone_plan::Nanos;
use loadstone_rules::early_stopping::{estimate, misses_allowed, queries_needed};

#[test]
fn the_queries_needed_grow_with_the_misses() {
    for (percentile, needed) in [
        (0.99, [459, 662, 838, 1001, 1307, 2010, 6898, 12571, 107569]),
        (0.95, [90, 130, 165, 198, 259, 398, 1372, 2504, 21483]),
        (0.9, [44, 64, 81, 97, 127, 197, 681, 1246, 10722]),
    ] {
        assert_eq!([0, 1, 2, 3, 5, 10, 50, 100, 1000].map(|over| queries_needed(percentile, over)), needed);
    }
}

#[test]
fn longer_runs_allow_more_misses() {
    let allowed = [0, 458, 459, 1000, 6000, 13_368, 24_576].map(|total| misses_allowed(0.99, total));
    assert_eq!(allowed, [None, None, Some(0), Some(2), Some(42), Some(107), Some(209)]);
}

#[test]
fn an_estimate_discards_the_slowest() {
    let estimates = [63, 64, 100].map(|total| estimate(0.9, &Vec::from_iter((1..=total).map(Nanos))));
    assert_eq!(estimates, [None, Some((Nanos(64), 0)), Some((Nanos(98), 2))]);
}
