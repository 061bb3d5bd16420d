use loadstone_results::{CountedBy, Millis, Verdict};

use super::*;

fn one(script: impl Fn() -> Script) -> Ran {
    case("concurrency: 1, requests: 1").against(|_| script())
}

#[test]
fn the_role_chunk_and_comments_are_no_token() {
    let opening = [(ms(5), delta(r#""role":"assistant","content":"""#)), (ms(90), chunk(": keep-alive\n\n"))];
    let ran =
        one(|| sends(opening.clone().into_iter().chain([(ms(200), token()), (ms(201), finish("stop") + &ending(1))])));
    let Record { ttft, e2e, chunks, .. } = ran.records[0];
    assert_eq!((ttft, e2e, chunks), (Some(Millis(200.0)), Some(Millis(200.0)), 1));
    assert_eq!((ran.stage().all.ms.itl, ran.stage().all.ms.tpot), (None, None));
}

#[test]
fn reasoning_and_tool_calls_are_output_and_the_answer_has_its_own_time() {
    let thought = (ms(100), delta(r#""reasoning_content":"hm""#));
    let answered =
        one(|| sends([thought.clone(), (ms(900), token()), (ms(900), finish("stop") + &ending(2))])).records[0];
    assert_eq!((answered.ttft, answered.first_answer), (Some(Millis(100.0)), Some(Millis(900.0))));
    let silent = one(|| sends([thought.clone(), (ms(100), finish("length") + &ending(1))]));
    assert_eq!((silent.counts()[0], silent.records[0].first_answer), (1, None));
    let call = delta(r#""tool_calls":[{"function":{"name":"f","arguments":""}}]"#);
    let called = one(|| sends([(ms(150), call.clone()), (ms(160), finish("tool_calls") + &ending(4))])).records[0];
    assert_eq!((called.ttft, called.output_tokens), (Some(Millis(150.0)), 4));
}

#[test]
fn the_reply_ends_at_its_last_token_and_not_at_the_finish_or_the_usage() {
    let ran = one(|| {
        sends(
            [100, 110, 120]
                .map(|at| (ms(at), token()))
                .into_iter()
                .chain([(ms(150), finish("length")), (ms(400), ending(3))]),
        )
    });
    let ms = ran.stage().all.ms;
    let gaps = ms.itl.unwrap();
    assert_eq!((gaps.count, gaps.min, gaps.max), (2, 10.0, 10.0));
    assert_eq!((ms.ttft.unwrap().p50, ms.e2e.unwrap().p50, ms.tpot.unwrap().p50), (100.0, 120.0, 10.0));
}

#[test]
fn chunks_of_several_tokens_give_tpot_by_token_and_gaps_by_chunk() {
    let ran = one(|| {
        sends([100, 130, 160].map(|at| (ms(at), token())).into_iter().chain([(ms(160), finish("stop") + &ending(7))]))
    });
    let all = &ran.stage().all;
    assert_eq!(
        (all.tokens.output, all.ms.tpot.unwrap().mean, all.ms.itl.unwrap().mean, all.ms.itl.unwrap().count),
        (7, 10.0, 30.0, 2)
    );
}

#[test]
fn a_token_without_text_is_timed_at_its_finish() {
    let ran = one(|| sends([(ms(80), finish("length")), (ms(300), ending(1))]));
    assert_eq!((ran.counts()[0], ran.records[0].ttft, ran.records[0].e2e), (1, Some(Millis(80.0)), Some(Millis(80.0))));
}

#[test]
fn a_whole_reply_has_no_ttft() {
    let body = r#"{"choices":[{"message":{"content":"one two three"},"finish_reason":"length"}]}"#;
    let reply = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    for (options, buffered) in [("no_stream: true", 0), ("no_stream: false", 1)] {
        let ran = case(&format!("concurrency: 1, requests: 1, {options}"))
            .against(|_| vec![(ms(70), Act::Send(reply.clone()))]);
        let ms = ran.stage().all.ms;
        assert_eq!((ms.ttft, ms.tpot, ms.e2e.unwrap().p50, ran.stage().replies.buffered), (None, None, 70.0, buffered));
        assert_eq!((ran.records[0].output_tokens, ran.records[0].counted_by), (3, CountedBy::Estimate));
    }
}

#[test]
fn the_servers_counts_are_used_and_differences_are_named() {
    let reply = |prompt: u32, made: u32| {
        let usage =
            event(&format!(r#"{{"choices":[],"usage":{{"prompt_tokens":{prompt},"completion_tokens":{made}}}}}"#));
        move |_: &Request| sends([(ms(9), token()), (ms(20), token()), (ms(20), finish("stop") + &usage + "0\r\n\r\n")])
    };
    let run = |options: &str, prompt, made| {
        case(&format!("scenario: 'D(1000,256)', concurrency: 1, requests: 1{options}")).against(reply(prompt, made))
    };
    let short = run("", 1030, 40);
    let tokens = short.stage().all.tokens;
    assert_eq!(
        (tokens.input, tokens.prompt, tokens.output, short.stage().replies.finish_reasons["stop"]),
        (1030, 1000, 40, 1)
    );
    assert!(short.says("short of the length asked") && !short.says("the server counted"));
    assert_eq!(run(", fail_short: true", 1030, 40).errors(), [("short_reply", 1)]);
    assert!(run("", 1500, 256).says("the server counted 1500") && run("", 1000, 1200).says("overran"));
}

#[test]
fn a_buffered_reply_is_flagged_and_a_truly_fast_one_is_kept() {
    let stream = |gap: i64| {
        move || {
            sends(
                (0..50)
                    .map(|index| (ms(40) + Nanos::micros(gap * index), token()))
                    .chain([(ms(70), finish("length") + &ending(50))]),
            )
        }
    };
    assert!(one(stream(2)).says("buffered"));
    let fast = one(stream(500));
    assert_eq!((fast.stage().replies.buffered, fast.stage().all.ms.tpot.unwrap().mean), (0, 0.5));
}

#[test]
fn the_peak_rate_counts_tokens_and_not_chunks() {
    let ran = one(|| {
        sends((0..50).map(|index| (ms(50 + 100 * index), token())).chain([(ms(4950), finish("length") + &ending(200))]))
    });
    assert_eq!(ran.stage().output_rate.peak, Some(40.0));
}

#[test]
fn the_window_counts_tokens_of_warm_up_and_cancelled_requests_but_not_their_latencies() {
    // The first request, of the warm-up, makes 20 tokens before the window and 50 in it. The second makes 70 and hangs.
    let ran = case("rate: 0.1, arrival: even, warmup: 10s, duration: 10s, drain: 0s").against(|request| match request
        .number
    {
        0 => tokens_at(&Vec::from_iter((0..70).map(|index| 8050 + 100 * index))),
        _ => sends((1..=70).map(|index| (ms(100 * index), token()))),
    });
    assert_eq!((ran.counts(), ran.stage().all.ms.ttft, ran.stage().all.ms.itl), ([0, 0, 1, 0], None, None));
    assert_near(ran.stage().output_rate.window * 10.0, 120.0, 0.001);
    assert!(ran.says("cancelled"));
}

#[test]
fn a_late_read_keeps_the_kernels_stamp_and_bounds_the_tokens_before_it() {
    let paused = World { pauses: vec![during(40, 90)], ..World::default() };
    let run = |times: &[i64]| case("concurrency: 1, requests: 1").within(paused.clone()).against(|_| tokens_at(times));
    let alone = run(&[50, 200]);
    assert_eq!((alone.records[0].ttft, alone.summary.verdict), (Some(Millis(50.0)), Verdict::Valid));
    assert_near(alone.records[0].read_lag.unwrap().0.into(), 40.0, 0.01);
    // The token of 50 ms is read with that of 80 ms, so its true time can only be bounded.
    let merged = run(&[50, 80, 200]);
    let Record { ttft: Some(ttft), uncertainty: Some(doubt), .. } = merged.records[0] else { panic!() };
    assert!(ttft.0 == 80.0 && (30.0..=41.0).contains(&doubt.0), "{ttft:?} {doubt:?}");
    assert_eq!(merged.summary.verdict, Verdict::ClientLimited);
}

#[test]
fn without_kernel_stamps_our_own_are_used_and_named() {
    let ran = case("concurrency: 1, requests: 3")
        .within(World { stamps: false, ..World::default() })
        .against(|_| tokens_at(&[50, 60, 70]));
    assert_eq!((ran.summary.client.timestamps.as_str(), ran.stage().all.ms.read_lag), ("user", None));
    assert_near(ran.stage().all.ms.ttft.unwrap().mean, 50.0, 0.01);
}

#[test]
fn failures_and_slow_requests_both_miss_the_objectives() {
    let ran = case(
        "rate: 1, arrival: even, duration: 10s, slo: [ttft.p50=200ms, ttft.p70=200ms, itl.p99=15ms, error_rate=20%]",
    )
    .against(|request| match request.number {
        0 => tokens_at(&[100, 150, 160]),
        1 => tokens_at(&[900, 910, 920]),
        2 | 3 => status(500),
        _ => tokens_at(&[100, 110, 120]),
    });
    let slo = ran.stage().all.slo.as_ref().unwrap();
    assert_eq!((slo.attainment, slo.goodput), (0.6, 0.6));
    assert_eq!(Vec::from_iter(slo.objectives.iter().map(|judged| judged.met)), [true, true, false, true]);
}
