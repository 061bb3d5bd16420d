use crate::rig::{Rig, distinct};

#[test]
fn a_prefix_comes_on_top_of_the_prompt() {
    let requests = Rig::new("scenario: 'D(64,1)', prefix_tokens: 64, rate: 1, requests: 50").requests();
    for request in &requests[1..] {
        assert_eq!((request.words().len(), request.composed.shared_tokens), (128, 64));
        assert_eq!(request.words_shared_with(&requests[0]), 64);
    }
}

#[test]
fn a_ratio_is_part_of_each_prompt() {
    let options = "input_tokens: 'uniform(100,400)', output_tokens: 1, prefix_ratio: 25%, rate: 1, requests: 50";
    for pair in Rig::new(options).requests().windows(2) {
        let quarters = [&pair[0], &pair[1]].map(|request| (request.words().len() + 2) / 4);
        assert_eq!(pair[0].composed.shared_tokens as usize, quarters[0]);
        // The next word is the same by chance once in some hundreds.
        assert!((0..=1).contains(&(pair[0].words_shared_with(&pair[1]) - quarters[0].min(quarters[1]))));
    }
}

#[test]
fn there_are_as_many_prefixes_as_groups() {
    let requests =
        Rig::new("scenario: 'D(8,1)', prefix_tokens: 32, prefix_groups: 5, rate: 1, requests: 200").requests();
    let starts = |words| distinct(requests.iter().map(|request| request.words()[..words].to_vec()));
    assert_eq!([starts(4), starts(32), starts(40)], [5, 5, 200]);
}

#[test]
fn a_stage_shares_its_prefix_with_its_warm_up_and_with_no_other_stage_class_or_seed() {
    let options = "scenario: 'D(8,1)', prefix_tokens: 32, rate: [30, 30], warmup: 1s, duration: 1s, classes: [{}, {}]";
    let requests = Vec::from_iter((1..=2).flat_map(|seed| Rig::new(&format!("{options}, seed: {seed}")).requests()));
    assert_eq!(distinct(requests.iter().map(|request| request.words()[..8].to_vec())), 8);
}
