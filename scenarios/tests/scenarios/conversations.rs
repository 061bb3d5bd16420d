use loadstone_plan::Nanos;
use loadstone_scenarios::Conversation;
use serde_json::json;

use crate::rig::{Request, Rig, assert_refused, distinct};

/// What the scripted server's chat template adds to a request, and to each message.
const AROUND_REQUEST: u32 = 10;
const AROUND_MESSAGE: u32 = 5;
const OVERHEAD: Option<u32> = Some(AROUND_REQUEST + AROUND_MESSAGE);

fn true_count(request: &Request) -> u32 {
    AROUND_REQUEST + AROUND_MESSAGE * request.texts().len() as u32 + request.words().len() as u32
}

/// Plays every conversation against a server that fills each limit, and `reports` prompt and output counts.
fn play(rig: &Rig, reports: impl Fn(u32, u32) -> (Option<u32>, u32)) -> Vec<Request> {
    let mut requests = Vec::new();
    for (_, opening) in rig.arrivals() {
        let mut conversation = Conversation::new(opening);
        for turn in 0..opening.turns {
            conversation.turn = turn;
            let request = rig.compose(&conversation);
            let length = request.body["max_tokens"].as_u64().unwrap() as u32;
            let (input, output) = reports(true_count(&request), length);
            conversation.remember(&request.composed, "word ".repeat(length as usize).as_bytes(), input, output);
            requests.push(request);
        }
    }
    requests
}

#[track_caller]
fn assert_within(limit: u32, requests: &[Request]) {
    for request in requests {
        let (prompt, output) = (true_count(request), request.body["max_tokens"].as_u64().unwrap() as u32);
        assert!(output > 0 && prompt + output <= limit, "{prompt} + {output} against {limit}");
    }
}

#[test]
fn a_turn_carries_the_real_replies_and_leaves_out_a_failed_turn() {
    let rig = Rig::new("scenario: 'D(6,3)', turns: 3, rate: 1, requests: 3");
    let mut conversation = Conversation::new(rig.arrivals()[0].1);
    let first = rig.compose(&conversation);
    conversation.remember(&first.composed, r#"a \"b\"\n中"#.as_bytes(), Some(6), 3);
    conversation.turn = 1;
    let failed = rig.compose(&conversation);
    conversation.turn = 2;
    let last = rig.compose(&conversation);
    assert_eq!(last.body["messages"][0], first.body["messages"][0]);
    assert_eq!(last.body["messages"][1], json!({"role": "assistant", "content": "a \"b\"\n中"}));
    assert_eq!((last.texts().len(), last.composed.prompt_tokens, last.composed.shared_tokens), (3, 15, 9));
    assert_eq!(distinct([first.texts()[0], failed.texts()[2], last.texts()[2]]), 3);
    assert_eq!(conversation.turns_left(), 0);
}

#[test]
fn a_history_that_nearly_fills_the_context_is_trimmed_and_counted() {
    let rig = Rig::new("scenario: 'D(32358,400)', turns: 2, context_limit: 32768, rate: 1, requests: 2");
    let requests = play(&rig, |_, output| (Some(32_358), output));
    let found =
        requests.iter().map(|request| (request.words().len(), request.composed.max_tokens, request.composed.trimmed));
    assert_eq!(Vec::from_iter(found), [(32_358, Some(400), false), (32_358, Some(400), true)]);
}

#[test]
fn prompt_and_output_stay_within_any_limit_with_or_without_the_servers_counts() {
    let options = "input_tokens: 'uniform(1,40)', output_tokens: 'uniform(1,30)', prefix_tokens: 20, turns: 20";
    for limit in (37..100).step_by(3).chain([200, 500]) {
        let rig =
            Rig::new(&format!("{options}, context_limit: {limit}, rate: 1, requests: 60")).probed(OVERHEAD).unwrap();
        for counts in [|input| Some(input), |_| None, |_| Some(0), |_| Some(u32::MAX)] {
            let requests = play(&rig, |input, output| (counts(input), output));
            assert_within(limit, &requests);
            assert_eq!(distinct(requests.iter().map(|request| request.words()[..20].to_vec())), 1, "the prefix stays");
        }
    }
}

#[test]
fn a_datasets_system_message_counts_towards_the_limit() {
    let row = json!({"messages": [
        {"role": "system", "content": "be brief ".repeat(5)},
        {"role": "user", "content": "one two three"},
        {"role": "user", "content": "four five"},
    ]});
    let rig = |limit| {
        let options = format!("dataset: rows, prefix_tokens: 10, output_tokens: 50, context_limit: {limit}, rate: 1");
        Rig::try_new(&options, &[("rows", &row.to_string())]).and_then(|rig| rig.probed(OVERHEAD))
    };
    for limit in 1..55 {
        assert_refused(rig(limit), "--context-limit");
    }
    for limit in (55..200).step_by(5) {
        assert_within(limit, &play(&rig(limit).unwrap(), |input, output| (Some(input), output)));
    }
}

#[test]
fn absurd_counts_drop_history_only_under_a_limit() {
    for (limit, messages) in [("", [1, 3, 5, 7]), ("context_limit: 1000,", [1; 4])] {
        let rig = Rig::new(&format!("{limit} scenario: 'D(5,5)', turns: 4, rate: 1, requests: 4")).probed(OVERHEAD);
        let requests = play(&rig.unwrap(), |_, _| (Some(u32::MAX), u32::MAX));
        assert_eq!(Vec::from_iter(requests.iter().map(|request| request.texts().len())), messages);
    }
    let rig = Rig::new("scenario: 'D(5,5)', prefix_tokens: 5, rate: 1, requests: 1");
    assert_eq!(rig.probed(Some(u32::MAX)).unwrap().requests()[0].words().len(), 10);
}

#[test]
fn conversations_have_their_own_ids_and_think_times() {
    let rig = Rig::new("scenario: 'D(5,5)', turns: 2, think_time: 1s..3s, rate: 1, requests: 2000");
    let openings = Vec::from_iter(rig.arrivals().into_iter().map(|(_, opening)| opening));
    assert_eq!(rig.workload.session_header(0), Some("x-session-id"));
    assert_eq!(distinct(openings.iter().map(|opening| rig.workload.session_id(opening))), 1000);
    let waits = Vec::from_iter(openings.iter().map(|opening| rig.workload.think_time(&Conversation::new(*opening))));
    assert!(waits.iter().all(|wait| (Nanos::SECOND..=Nanos::SECOND * 3).contains(wait)));
    assert!((waits.iter().map(|wait| wait.as_secs()).sum::<f64>() / 1000.0 - 2.0).abs() < 0.06);
    assert_eq!(Rig::new("scenario: 'D(5,5)', rate: 1").workload.session_header(0), None);
}
