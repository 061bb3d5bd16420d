//! OpenAI's Responses API. A reply that reaches its token limit ends as `incomplete`.

use serde_json::{Value, json};

use super::{Piece, Reply, text, typed_event};
use crate::http::{self, Refusal};

/// The sequence number of the last opening event.
const OPENED: u32 = 3;

pub(super) fn opening(reply: &Reply, out: &mut Vec<u8>) {
    let response = response(reply, "in_progress", json!([]));
    let events = [
        json!({"type": "response.created", "response": response}),
        json!({"type": "response.in_progress", "response": response}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": item(reply, "in_progress", json!([]))}),
        about_part(reply, json!({"type": "response.content_part.added", "part": part(0)})),
    ];
    numbered(out, 0, events);
}

pub(super) fn piece(reply: &Reply, out: &mut Vec<u8>, piece: &Piece) {
    let (name, number) = ("response.output_text.delta", OPENED + piece.number);
    let (item, text) = (reply.id("msg_"), text(piece.tokens));
    let place = format_args!(r#""item_id":"{item}","output_index":0,"content_index":0"#);
    let json = format_args!(r#"{{"type":"{name}",{place},"delta":"{text}","sequence_number":{number}}}"#);
    http::event(out, Some(name), json);
}

pub(super) fn closing(reply: &Reply, out: &mut Vec<u8>, last: &Piece) {
    let (response, part) = (whole(reply), part(reply.tokens));
    let events = [
        about_part(reply, json!({"type": "response.output_text.done", "text": part["text"]})),
        about_part(reply, json!({"type": "response.content_part.done", "part": part})),
        json!({"type": "response.output_item.done", "output_index": 0, "item": response["output"][0]}),
        json!({"type": format!("response.{}", final_status(reply)), "response": response}),
    ];
    numbered(out, OPENED + last.number + 1, events);
}

pub(super) fn error(out: &mut Vec<u8>, last: &Piece, error: &Refusal) {
    let event = json!({"type": "error", "code": "server_error", "message": error.message, "param": null});
    numbered(out, OPENED + last.number + 1, [event]);
}

pub(super) fn whole(reply: &Reply) -> Value {
    let status = final_status(reply);
    let mut response = response(reply, status, json!([item(reply, status, json!([part(reply.tokens)]))]));
    if !reply.stops_early {
        response["incomplete_details"] = json!({"reason": "max_output_tokens"});
    }
    let input = reply.order.prompt_tokens;
    let usage = json!({"input_tokens": input, "output_tokens": reply.tokens, "total_tokens": reply.total_tokens()});
    reply.with_usage(response, usage)
}

fn numbered(out: &mut Vec<u8>, first: u32, events: impl IntoIterator<Item = Value>) {
    for (number, mut event) in (first..).zip(events) {
        event["sequence_number"] = number.into();
        typed_event(out, &event);
    }
}

fn about_part(reply: &Reply, mut event: Value) -> Value {
    event["item_id"] = reply.id("msg_").to_string().into();
    event["output_index"] = 0.into();
    event["content_index"] = 0.into();
    event
}

fn response(reply: &Reply, status: &str, output: Value) -> Value {
    json!({
        "id": reply.id("resp_").to_string(),
        "object": "response",
        "created_at": reply.created,
        "status": status,
        "error": null,
        "incomplete_details": null,
        "model": reply.model,
        "output": output,
        "usage": null,
    })
}

fn item(reply: &Reply, status: &str, content: Value) -> Value {
    let id = reply.id("msg_").to_string();
    json!({"id": id, "type": "message", "status": status, "role": "assistant", "content": content})
}

fn part(tokens: u32) -> Value {
    json!({"type": "output_text", "text": text(tokens).to_string(), "annotations": []})
}

fn final_status(reply: &Reply) -> &'static str {
    if reply.stops_early { "completed" } else { "incomplete" }
}
