//! Which events are output, in the many ways that a healthy stream can be written.

use loadstone_protocol::{Api, FailureKind, Finish, Reply};

use crate::wire::*;

#[test]
fn events_without_output_are_no_chunks() {
    let silent = [
        delta(r#"{"role":"assistant","content":""}"#),
        delta(r#"{"role":null,"content":null,"reasoning":null,"tool_calls":null,"function_call":null}"#),
        delta(r#"{"tool_calls":[]}"#),
        delta(r#"{"tool_calls":[null,{"index":0,"id":"","function":{"arguments":""}}]}"#),
        delta("null"),
        event(r#"{"choices":[]}"#),
        event(r#"{"choices":null,"usage":null,"error":null}"#),
        event(r#"{"choices":[null,{"index":0}]}"#),
        event("{}"),
    ];
    for silent in &silent {
        assert_eq!(chunks_per_read(&[silent, &token("a"), silent, STOP, silent]), [0, 1, 0, 0, 0], "{silent}");
    }
}

#[test]
fn keep_alives_are_neither_output_nor_errors() {
    let pings = [
        ":\n\n",
        ": keep-alive\n",
        ": error {\n\n",
        "\n\r\n\n",
        "  ",
        "data:\n\n",
        "data: ping\n\n",
        "data: \"keep-alive\"\n\n",
        "data: [HEARTBEAT]\n\n",
        "data: null\n\n",
        "data: {\"type\":\"ping\",\"message\":\"still here\"}\n\n",
        "event: ping\ndata: 2026-01-02T03:04:05.6Z\n\n",
        "id: 7\nretry: 3000\nx-trace: 1\n\n",
    ];
    for ping in pings {
        assert_eq!(chunks_per_read(&[ping, &token("a"), ping]), [0, 1, 0], "{ping:?}");
        assert_eq!(chat(&[ping, &token("a"), ping, &token("b"), STOP, ping]).answer(), "ab", "{ping:?}");
    }
}

#[test]
fn reasoning_is_output_but_not_yet_an_answer() {
    for field in ["reasoning", "reasoning_content"] {
        let thought = delta(&format!(r#"{{"{field}":"Hm"}}"#));
        let mut reader = open_chat();
        for _ in 0..2 {
            assert_eq!((reader.feed(thought.as_bytes()).chunks, reader.reply().answering), (1, false));
        }
        assert_eq!((reader.feed(token("a").as_bytes()).chunks, reader.reply().answering), (1, true));

        let whole = format!(r#"{{"choices":[{{"message":{{"content":null,"{field}":"Hm"}}}}]}}"#);
        for outcome in [chat(&[&thought, STOP]), chat(&[&whole])] {
            assert_eq!(outcome.answer(), "");
            assert_eq!((&outcome.reply.other_output[..], outcome.reply.answering), (&b"Hm"[..], false));
        }
    }
}

#[test]
fn any_fragment_of_a_tool_call_is_output() {
    let fragments = [
        r#"{"tool_calls":[{"index":0,"id":"call_1"}]}"#,
        r#"{"tool_calls":[{"id":"call_1","function":{"name":null,"arguments":""}}]}"#,
        r#"{"tool_calls":[{"function":{"name":"add"}}]}"#,
        r#"{"tool_calls":[{"function":{"arguments":{"a":1}}}]}"#,
        r#"{"function_call":{"arguments":"{"}}"#,
    ];
    for fragment in fragments {
        let outcome = chat(&[&delta(fragment), STOP]);
        assert_eq!((outcome.end, outcome.reply.chunks, outcome.reply.answering), (Ok(()), 1, true), "{fragment}");
    }
}

#[test]
fn every_way_to_frame_events_gives_the_same_reply() {
    let plain = [&token("a"), &token("b"), STOP, DONE].concat();
    let variants = [
        plain.replace("data: ", "data:"),
        plain.replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        plain.replace(":[", ":\ndata: ["),
        plain.replace(":[", ":\r\n: between\r\ndata:["),
        plain.replace("data: ", "event: message\nid: 1\ndata: "),
        plain.replace("\n\n", " \n\n\n"),
        plain.replace("\n\n", "\n"),
        plain.trim_end().to_owned(),
        format!("\u{feff}{plain}"),
    ];
    for variant in variants {
        let outcome = chat(&[&variant]);
        assert_eq!((outcome.answer(), outcome.reply), ("ab".into(), chat(&[&plain]).reply), "{variant:?}");
    }
}

#[test]
fn a_chunk_belongs_to_the_read_that_completes_it() {
    let one = token("a");
    assert_eq!(chunks_per_read(&[&one[..20], &one[20..], &one.repeat(3)]), [0, 1, 3]);
    assert_eq!(chunks_per_read(&[one.trim_end(), "\r", "\n", "\r", "\n"]), [0, 0, 0, 1, 0]);
    assert_eq!(open_chat().feed([&one, STOP, DONE].concat().as_bytes()).events, 3);
}

#[test]
fn text_survives_cuts_inside_characters_and_escapes() {
    let outcome = chat(&[&token("中"), &token(r#"\"\\\u00e9"#), &token(r"\ud83d"), &token(r"\ude00"), STOP]);
    assert_eq!((outcome.answer(), outcome.reply.chunks), ("中\"\\é😀".into(), 4));
    assert_eq!(Reply::unescape(br"half \ud83d"), r"half \ud83d");
}

#[test]
fn a_token_that_is_not_utf8_is_counted_and_replaced() {
    let body = [&token("a"), &token("~"), &token("b"), STOP].concat();
    let outcome =
        from_body(Api::Chat, body.bytes().map(|byte| if byte == b'~' { 0xe4 } else { byte }).collect::<Vec<_>>());
    assert_eq!((outcome.answer(), outcome.reply.chunks), ("a\u{fffd}b".into(), 3));
}

#[test]
fn a_document_may_follow_white_space_or_a_byte_order_mark() {
    for lead in ["\n\n  ", "\u{feff}"] {
        let outcome = chat(&[lead, r#"{"choices":[{"message":{"content":"a"}}]}"#]);
        assert_eq!((outcome.answer(), outcome.reply.chunks), ("a".into(), 0));
    }
}

#[test]
fn fields_that_are_not_needed_may_have_any_type() {
    let streams = [
        (
            Api::Chat,
            r#"{"object":?,"timings":?,"usage":?,"choices":[{"usage":?,"message":?,"delta":{"tool_calls":?,"function_call":?,"content":"a"}}]}"#,
        ),
        (Api::Messages, r#"{"type":"content_block_delta","message":?,"content":?,"usage":?,"delta":{"text":"a"}}"#),
        (Api::Responses, r#"{"type":"response.output_text.delta","item":?,"response":?,"output":?,"delta":"a"}"#),
    ];
    for (api, json) in streams {
        for value in ["null", "7", "-0.5", "true", r#""x""#, "[]", "[1,[2]]", "{}", r#"{"a":{"b":[]}}"#] {
            let outcome = from_body(api, event(&json.replace('?', value)) + DONE);
            assert_eq!((outcome.answer(), outcome.reply.chunks), ("a".into(), 1), "{api} with {value}");
        }
    }
}

#[test]
fn the_last_of_a_repeated_key_wins() {
    let repeated = event(r#"{"object":"a","object":"b","choices":[{"delta":{"content":"x","con\u0074ent":"y"}}]}"#);
    assert_eq!(chat(&[&repeated, &repeated, STOP]).answer(), "yy");
}

#[test]
fn content_may_come_in_parts() {
    let parts = delta(r#"{"content":[{"thinking":[{"text":"Hm"}]},"stray",{"type":"text","text":"a"}]}"#);
    let outcome = chat(&[&parts, STOP]);
    assert_eq!((outcome.answer(), outcome.reply.other_output), ("a".into(), b"Hm".to_vec()));
}

fn choice(index: u32, text: &str, finish: &str) -> String {
    event(&format!(r#"{{"choices":[{{"index":{index},"delta":{{"content":"{text}"}},"finish_reason":{finish}}}]}}"#))
}

#[test]
fn of_several_choices_the_first_is_the_answer_and_all_must_finish() {
    let tokens = [choice(0, "a", "null"), choice(1, "x", "null"), choice(1, "y", "null")].concat();
    let (first_ends, second_ends) = (choice(0, "b", r#""stop""#), choice(1, "", r#""stop""#));
    let outcome = chat(&[&tokens, &first_ends, &second_ends]);
    assert_eq!((outcome.answer(), outcome.reply.other_output, outcome.reply.chunks), ("ab".into(), b"xy".to_vec(), 4));
    for only_end in [first_ends, second_ends] {
        assert_eq!(chat(&[&tokens, &only_end]).failure().0, FailureKind::Truncated);
    }
}

#[test]
fn finish_reasons_are_sorted_into_kinds() {
    let reasons = [
        (r#""length""#, Some(Finish::Length)),
        (r#"{"type":"length","length":8}"#, Some(Finish::Length)),
        (r#""stop_sequence""#, Some(Finish::Stop)),
        (r#""content_filter""#, Some(Finish::ContentFilter)),
        (r#""something_new""#, Some(Finish::Other)),
        (r#""""#, None),
        (r#""null""#, None),
    ];
    for (reason, finish) in reasons {
        let outcome = chat(&[&choice(0, "a", reason), DONE]);
        assert_eq!((outcome.end, outcome.reply.finish), (Ok(()), finish), "{reason}");
    }
}
