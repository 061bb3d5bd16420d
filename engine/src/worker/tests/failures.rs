use loadstone_results::Verdict;

use super::*;

#[test]
fn an_error_in_a_stream_stays_out_of_every_success_figure() {
    let ran = case("concurrency: 1, requests: 20").against(|request| match request.number {
        3 => sends(
            (1..=5).map(|at| (ms(at), token())).chain([(ms(6), event(r#"{"error":{"message":"boom"}}"#) + &ending(5))]),
        ),
        _ => tokens_at(&[50, 60, 70]),
    });
    let all = &ran.stage().all;
    assert_eq!((ran.counts(), ran.stage().errors[0].example.as_str()), ([19, 1, 0, 0], "boom"));
    assert_eq!((all.tokens.output, all.ms.ttft.unwrap().min, all.ms.itl.unwrap().min), (57, 50.0, 10.0));
}

#[test]
fn each_timeout_is_named_and_fires_on_time() {
    let limits = "first_token_timeout: 2s, idle_timeout: 500ms, timeout: 5s, concurrency: 1, requests: 1";
    for (times, kind, after) in [
        (vec![], "first_token_timeout", 2000.0),
        (vec![100], "idle_timeout", 600.0),
        (Vec::from_iter((1..99).map(|n| n * 400)), "total_timeout", 5000.0),
    ] {
        let ran = case(limits).against(|_| sends(times.iter().map(|at| (ms(*at), token()))));
        assert_eq!((ran.errors(), ran.summary.verdict), (vec![(kind, 1)], Verdict::ServerFailed));
        assert_near(ran.records[0].total.0.into(), after + 5.0, 5.0);
    }
    let deaf = World { connect_time: ms(1_000_000), ..World::default() };
    let ran = case("connect_timeout: 1s, rate: 10, requests: 5").within(deaf).against(|_| tokens_at(&[1]));
    assert_eq!(ran.errors(), [("connect_timeout", 5)]);
}

#[test]
fn a_long_prefill_is_no_timeout_by_default_and_a_stall_ends_after_ten_minutes() {
    assert_eq!(case("concurrency: 1, requests: 1").against(|_| tokens_at(&[330_000])).counts(), [1, 0, 0, 0]);
    assert_eq!(case("concurrency: 2, duration: 1s").against(|_| sends([])).errors(), [("total_timeout", 2)]);
}

#[test]
fn a_pause_of_ours_is_not_the_servers_timeout() {
    let world = World { pauses: vec![during(50, 3000)], ..World::default() };
    assert_eq!(
        case("timeout: 1s, concurrency: 4, requests: 4").within(world).against(|_| tokens_at(&[100])).counts(),
        [4, 0, 0, 0]
    );
}

#[test]
fn a_reply_whose_body_never_ends_after_its_terminal_event_succeeds() {
    let ran = case("concurrency: 1, requests: 2")
        .against(|_| sends([(ms(10), token()), (ms(11), finish("length") + &event("[DONE]"))]));
    assert!(ran.counts() == [2, 0, 0, 0] && ran.stage().seconds < 3.0);
}

#[test]
fn an_interruption_cancels_what_is_in_flight_and_schedules_no_more() {
    let ran = case("rate: 10, arrival: even, duration: 60s").steered(|request, control| {
        if request.number == 9 {
            control.interrupt();
        }
        tokens_at(&[350])
    });
    assert_eq!(
        (ran.counts(), ran.stage().stopped_by, ran.stage().verdict),
        ([6, 0, 4, 0], Stop::Interrupted, Verdict::Partial)
    );
}

#[test]
fn a_stop_condition_ends_the_sending_and_lets_the_rest_drain() {
    let ran = case("rate: 10, arrival: even, duration: 60s").steered(|request, control| {
        if request.number == 9 {
            control.stop(Stop::Errors);
        }
        tokens_at(&[350])
    });
    assert_eq!((ran.counts(), ran.stage().stopped_by), ([10, 0, 0, 0], Stop::Errors));
}

#[test]
fn the_verdict_turns_above_the_tolerated_error_rate() {
    let failing = |count: usize| {
        case("concurrency: 1, requests: 100")
            .against(move |request| if request.number < count { status(404) } else { tokens_at(&[5]) })
    };
    assert_eq!(
        [10, 11, 100].map(|count| failing(count).summary.verdict),
        [Verdict::Valid, Verdict::ServerFailed, Verdict::ServerFailed]
    );
    assert_eq!(failing(100).errors(), [("http_404", 100)]);
}

#[test]
fn a_growing_queue_is_seen_at_a_few_percent_over_capacity_and_not_below() {
    let saturated = |rate: f64| {
        let mut free_at = Nanos::ZERO;
        let ran = case(&format!("rate: {rate}, arrival: even, duration: 10s")).against(|request| {
            free_at = free_at.max(request.at) + ms(20);
            sends([(free_at - request.at, token() + &finish("length") + &ending(1))])
        });
        ran.stage().saturated
    };
    assert_eq!([25.0, 49.5, 51.5, 100.0].map(saturated), [false, false, true, true]);
}
