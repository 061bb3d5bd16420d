//! OpenAI's Responses API: typed events in a stream, or one response object.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Decoder, OpenAiUsage, string};
use crate::reply::Channel;
use crate::{Failure, Finish};

/// An event and a response object, which share no field that they use differently.
#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<&'a RawValue>,
    delta: Option<&'a RawValue>,
    item: Option<Item<'a>>,
    response: Option<Box<Document<'a>>>,
    status: Option<&'a RawValue>,
    output: Option<Vec<Item<'a>>>,
    incomplete_details: Option<Incomplete<'a>>,
    usage: Option<OpenAiUsage>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Incomplete<'a> {
    #[serde(borrow)]
    reason: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<&'a RawValue>,
    content: Option<Vec<Content<'a>>>,
    name: Option<&'a RawValue>,
    arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
}

pub(super) fn decode(decoder: &mut Decoder<'_>) -> Result<(), Failure> {
    let mut document: Document = decoder.parse()?;
    decoder.check(document.error, document.kind)?;
    let (channel, text) = match string(document.kind).unwrap_or_default() {
        "response.output_text.delta" | "response.refusal.delta" => (Channel::Answer, document.delta),
        "response.reasoning_text.delta" | "response.reasoning_summary_text.delta" => {
            (Channel::Reasoning, document.delta)
        }
        "response.function_call_arguments.delta" => (Channel::ToolCall, document.delta),
        "response.output_item.added" => (Channel::ToolCall, document.item.and_then(|item| item.name)),
        "response.failed" => return Err(decoder.server_error()),
        "response.completed" | "response.incomplete" => {
            decoder.terminate();
            return document.response.map_or(Ok(()), |response| conclude(decoder, *response));
        }
        _ => {
            for item in document.output.take().into_iter().flatten() {
                let channel = if string(item.kind) == Some("reasoning") { Channel::Reasoning } else { Channel::Answer };
                for content in item.content.into_iter().flatten() {
                    decoder.text(channel, content.text);
                }
                decoder.text(Channel::ToolCall, item.name);
                decoder.text(Channel::ToolCall, item.arguments);
            }
            return conclude(decoder, document);
        }
    };
    decoder.text(channel, text);
    Ok(())
}

fn conclude(decoder: &mut Decoder<'_>, response: Document<'_>) -> Result<(), Failure> {
    match string(response.status) {
        Some("failed" | "cancelled") => return Err(decoder.server_error()),
        Some("completed") => decoder.reply.finish = Some(Finish::Stop),
        Some("incomplete") => decoder.reply.finish = Some(Finish::Length),
        _ => {}
    }
    if let Some(usage) = response.usage {
        decoder.usage(usage.into());
    }
    decoder.finish(response.incomplete_details.and_then(|details| details.reason))
}
