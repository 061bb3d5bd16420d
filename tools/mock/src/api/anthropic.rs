//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{Piece, Reply, text, typed_event};
use crate::http::{self, Refusal};

pub(super) fn opening(reply: &Reply, out: &mut Vec<u8>) {
    // Anthropic reports one output token here, which a client must replace and not add to.
    typed_event(out, &json!({"type": "message_start", "message": message(reply, json!([]), None, 1)}));
    typed_event(out, &json!({"type": "content_block_start", "index": 0, "content_block": block(0)}));
    typed_event(out, &json!({"type": "ping"}));
}

pub(super) fn piece(out: &mut Vec<u8>, piece: &Piece) {
    let (name, text) = ("content_block_delta", text(piece.tokens));
    let json = format_args!(r#"{{"type":"{name}","index":0,"delta":{{"type":"text_delta","text":"{text}"}}}}"#);
    http::event(out, Some(name), json);
}

pub(super) fn closing(reply: &Reply, out: &mut Vec<u8>) {
    let delta = json!({"type": "message_delta", "delta": {"stop_reason": stop_reason(reply), "stop_sequence": null}});
    typed_event(out, &json!({"type": "content_block_stop", "index": 0}));
    typed_event(out, &reply.with_usage(delta, json!({"output_tokens": reply.tokens})));
    typed_event(out, &json!({"type": "message_stop"}));
}

pub(super) fn error(out: &mut Vec<u8>, error: &Refusal) {
    typed_event(out, &json!({"type": "error", "error": {"type": "api_error", "message": error.message}}));
}

pub(super) fn whole(reply: &Reply) -> Value {
    message(reply, json!([block(reply.tokens)]), Some(stop_reason(reply)), reply.tokens)
}

fn message(reply: &Reply, content: Value, stop_reason: Option<&str>, output_tokens: u32) -> Value {
    let message = json!({
        "id": reply.id("msg_").to_string(),
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": null,
    });
    reply.with_usage(message, json!({"input_tokens": reply.order.prompt_tokens, "output_tokens": output_tokens}))
}

fn block(tokens: u32) -> Value {
    json!({"type": "text", "text": text(tokens).to_string()})
}

fn stop_reason(reply: &Reply) -> &'static str {
    if reply.stops_early { "end_turn" } else { "max_tokens" }
}
