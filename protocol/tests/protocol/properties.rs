//! What holds for any framing, any cuts and any run of events.

use loadstone_protocol::Api;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::harness::{OPEN_HEAD, assert_shortcut_agrees, expected, read};
use crate::wire::*;

fn check<S: Strategy>(cases: u32, inputs: S, test: impl Fn(S::Value)) {
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let passes = |input| {
        test(input);
        Ok(())
    };
    TestRunner::new(config).run(&inputs, passes).unwrap();
}

fn cuts() -> impl Strategy<Value = Vec<Index>> {
    vec(any::<Index>(), 0..40)
}

fn cut<'a>(bytes: &'a [u8], cuts: &[Index]) -> Vec<&'a [u8]> {
    let mut bounds: Vec<usize> = cuts.iter().map(|at| at.index(bytes.len() + 1)).chain([0, bytes.len()]).collect();
    bounds.sort_unstable();
    bounds.windows(2).map(|pair| &bytes[pair[0]..pair[1]]).collect()
}

fn assert_framing_changes_nothing(api: Api, body: &[u8], chunks: &[Index], reads: &[Index]) {
    let whole = read(expected(api), [&sized("200 OK", body)[..]]);
    for wire in [sized("200 OK", body), chunked(cut(body, chunks)), [OPEN_HEAD, body].concat()] {
        let outcome = read(expected(api), cut(&wire, reads));
        assert_eq!((&outcome.end, &outcome.reply, outcome.events), (&whole.end, &whole.reply, whole.events));
    }
}

#[test]
fn every_fixture_reads_the_same_under_any_framing_and_cuts() {
    for name in fixture_names() {
        let (api, body) = fixture(&name);
        check(32, (select(&["\n", "\r\n", "\r"][..]), cuts(), cuts()), |(ending, chunks, reads)| {
            let body = str::from_utf8(&body).unwrap().replace('\n', ending);
            assert_framing_changes_nothing(api, body.as_bytes(), &chunks, &reads);
        });
    }
}

#[test]
fn a_damaged_fixture_reads_the_same_under_any_framing_and_cuts() {
    let damage = vec((any::<Index>(), select(&b"\r\n \":{}\\\xe4\xef0"[..])), 0..4);
    check(
        512,
        (select(fixture_names()), damage, any::<Index>(), cuts(), cuts()),
        |(name, damage, end, chunks, reads)| {
            let (api, mut body) = fixture(&name);
            for (at, byte) in damage {
                *at.get_mut(&mut body) = byte;
            }
            assert_framing_changes_nothing(api, &body[..=end.index(body.len())], &chunks, &reads);
        },
    );
}

/// Events with `?` for their text. Most have a second effect that the shortcut must not lose.
const SHAPES: &[(Api, &str)] = &[
    (Api::Chat, r#"{"choices":[{"index":0,"delta":{"content":"?"},"finish_reason":null}]}"#),
    (Api::Chat, r#"{"choices":[{"index":1,"delta":{"content":"?"}}]}"#),
    (Api::Chat, r#"{"choices":[{"delta":{"reasoning":"?","reasoning_content":"b"}}]}"#),
    (Api::Chat, r#"{"choices":[{"delta":{"content":[{"text":"?"}]}}]}"#),
    (Api::Chat, r#"{"choices":[{"delta":{"tool_calls":[{"id":"1","function":{"arguments":"?"}}]}}]}"#),
    (Api::Chat, r#"{"choices":[{"delta":{"reasoning":"?","tool_calls":[{"id":"1"}]}}]}"#),
    (Api::Chat, r#"{"choices":[{"text":"?","finish_reason":"stop"}]}"#),
    (Api::Chat, r#"{"choices":[{"text":"?"}],"usage":{"completion_tokens":2}}"#),
    (Api::Messages, r#"{"type":"content_block_delta","delta":{"text":"?"}}"#),
    (Api::Messages, r#"{"type":"content_block_delta","delta":{"thinking":"?"}}"#),
    (Api::Messages, r#"{"type":"message_stop","delta":{"text":"?"}}"#),
    (Api::Responses, r#"{"type":"response.output_text.delta","delta":"?"}"#),
    (Api::Responses, r#"{"status":"completed","output":[{"content":[{"text":"?"}]}]}"#),
    (Api::Responses, r#"{"output":[{"content":[{"text":"?"}]}]}"#),
];

/// Pieces of text, among them some that end the string or break it.
const PIECES: &[&[u8]] = &[
    b"a",
    b"b c",
    b"\\n",
    b"\\\"",
    b"\\\\",
    b"\\u00e9",
    b"\\ud83d",
    "中".as_bytes(),
    b"\x7f",
    b"\xe4",
    b"\"",
    b"\\",
    b"\t",
    br#"","error":"x"#,
    br#"","finish_reason":"stop"#,
];

#[test]
fn the_shortcut_for_repeated_shapes_agrees_with_the_full_parse() {
    for api in [Api::Chat, Api::Messages, Api::Responses] {
        let shapes: Vec<&str> = SHAPES.iter().filter(|shape| shape.0 == api).map(|shape| shape.1).collect();
        let piece = prop_oneof![3 => select(&PIECES[..10]), 1 => select(PIECES)];
        check(512, vec((select(shapes), vec(vec(piece, 0..3), 1..4)), 1..4), |runs| {
            let mut events = Vec::new();
            for (shape, texts) in runs {
                let (before, after) = shape.split_once('?').unwrap();
                events.extend(texts.iter().map(|text| [before.as_bytes(), &text.concat(), after.as_bytes()].concat()));
            }
            assert_shortcut_agrees(api, &events.iter().map(Vec::as_slice).collect::<Vec<_>>());
        });
    }
}

#[test]
fn the_shortcut_holds_when_ids_and_times_change_or_break_the_event() {
    const EVENTS: &[&str] = &[
        r#"{"id":"ID","created":TIME,"choices":[{"delta":{"role":"assistant"}}]}"#,
        r#"{"id":"ID","created":TIME,"choices":[{"delta":{"content":"TEXT"}}]}"#,
        r#"{"choices":[{"delta":{"content":"TEXT"}}],"created":TIME,"id":"ID"}"#,
        r#"{"id":"ID","choices":[{"text":"TEXT","finish_reason":"length"}],"created":TIME}"#,
        r#"{"id":"ID","created":TIME,"choices":[],"usage":{"completion_tokens":7}}"#,
        r#"{"id":"ID","created":TIME,"choices":[{"text":""}],"usage":{"completion_tokens":9}}"#,
    ];
    // Of one length each, as only then is a shape adopted.
    const IDS: &[&str] = &["cmpl-abcdef12", "cmpl-fedcba21", r#"x","error":"y"#, r#"cmpl-abcdef1\"#, "cmpl-abc\tef12"];
    const TIMES: &[&str] = &["1790000000", "1790000001", "0790000000", r#"1,"error":"#, "179000000x"];
    let mostly_sound = |all: &'static [&'static str]| prop_oneof![12 => select(&all[..2]), 1 => select(all)];
    let event = (select(EVENTS), mostly_sound(IDS), mostly_sound(TIMES), select(&["a", "bcd", ""][..]));
    check(2048, vec(event, 2..10), |events| {
        let fill = |(event, id, time, text): (&str, _, _, _)| {
            event.replace("ID", id).replace("TIME", time).replace("TEXT", text)
        };
        let events = Vec::from_iter(events.into_iter().map(fill));
        assert_shortcut_agrees(Api::Chat, &Vec::from_iter(events.iter().map(String::as_bytes)));
    });
}
