//! Chat and text completions, as vLLM sends them. Streams are formatted straight into the outbox,
//! since these are the APIs that the fastest loads use.

use std::fmt::{self, Display};

use serde_json::{Value, json};

use super::{Api, Piece, Reply, text};
use crate::http::{self, Refusal};

const DONE: &str = "[DONE]";

pub(super) fn opening(reply: &Reply, out: &mut Vec<u8>) {
    if reply.order.api == Api::Chat {
        let choice = r#"{"index":0,"delta":{"role":"assistant","content":""},"logprobs":null,"finish_reason":null}"#;
        chunk(reply, out, choice, reply.order.running_usage.then_some(0));
    }
}

pub(super) fn piece(reply: &Reply, out: &mut Vec<u8>, piece: &Piece) {
    let (before, after) = match reply.order.api {
        Api::Chat if piece.reasoning => (r#""delta":{"reasoning_content":"#, "}"),
        Api::Chat => (r#""delta":{"content":"#, "}"),
        _ => (r#""text":"#, ""),
    };
    let finish = fmt::from_fn(|out| match piece.finishes {
        true => write!(out, "\"{}\"", finish_reason(reply)),
        false => out.write_str("null"),
    });
    let text = text(piece.tokens);
    let choice = format_args!(r#"{{"index":0,{before}"{text}"{after},"logprobs":null,"finish_reason":{finish}}}"#);
    chunk(reply, out, choice, reply.order.running_usage.then_some(piece.tokens_so_far));
}

pub(super) fn closing(reply: &Reply, out: &mut Vec<u8>) {
    if reply.order.final_usage && reply.reports_usage {
        chunk(reply, out, "", Some(reply.tokens));
    }
    http::event(out, None, DONE);
}

pub(super) fn error(out: &mut Vec<u8>, error: &Refusal) {
    http::event(out, None, error.body());
    http::event(out, None, DONE);
}

/// `usage` is the number of output tokens to report, if any.
fn chunk(reply: &Reply, out: &mut Vec<u8>, choice: impl Display, usage: Option<u32>) {
    let object = if reply.order.api == Api::Chat { "chat.completion.chunk" } else { "text_completion" };
    let (id, created, model) = (id(reply), reply.created, reply.quoted_model);
    let json = fmt::from_fn(|out| {
        write!(out, r#"{{"id":"{id}","object":"{object}","created":{created},"model":{model},"choices":[{choice}]"#)?;
        if let Some(output) = usage.filter(|_| reply.reports_usage) {
            let prompt = reply.order.prompt_tokens;
            let total = prompt + u64::from(output);
            write!(
                out,
                r#","usage":{{"prompt_tokens":{prompt},"total_tokens":{total},"completion_tokens":{output}}}"#
            )?;
        }
        out.write_str("}")
    });
    http::event(out, None, json);
}

pub(super) fn whole(reply: &Reply) -> Value {
    let answer = text(reply.tokens - reply.reasoning_tokens).to_string();
    let mut choice = json!({"index": 0, "logprobs": null, "finish_reason": finish_reason(reply)});
    let object = if reply.order.api == Api::Chat {
        let reasoning = (reply.reasoning_tokens > 0).then(|| text(reply.reasoning_tokens).to_string());
        choice["message"] = json!({"role": "assistant", "content": answer, "reasoning_content": reasoning});
        "chat.completion"
    } else {
        choice["text"] = answer.into();
        "text_completion"
    };
    let (id, prompt) = (id(reply).to_string(), reply.order.prompt_tokens);
    reply.with_usage(
        json!({"id": id, "object": object, "created": reply.created, "model": reply.model, "choices": [choice]}),
        json!({"prompt_tokens": prompt, "total_tokens": reply.total_tokens(), "completion_tokens": reply.tokens}),
    )
}

fn id(reply: &Reply) -> impl Display {
    reply.id(if reply.order.api == Api::Chat { "chatcmpl-" } else { "cmpl-" })
}

fn finish_reason(reply: &Reply) -> &'static str {
    if reply.stops_early { "stop" } else { "length" }
}
