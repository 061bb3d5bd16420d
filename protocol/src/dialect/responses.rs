//! OpenAI's Responses API: typed events in a stream, or one response object.

use super::lenient::{List, Raw, items, object, string};
use super::{Decoder, OpenAiUsage};
use crate::reply::Channel;
use crate::{Failure, Finish};

object! {
    /// An event and a response object, which share no field that they use differently.
    struct Document<'a> {
        r#type: Raw<'a>,
        delta: Raw<'a>,
        item: Item<'a>,
        response: Box<Document<'a>>,
        status: Raw<'a>,
        output: List<Item<'a>>,
        incomplete_details: Incomplete<'a>,
        usage: OpenAiUsage<'a>,
        error: Raw<'a>,
    }
}

object! {
    struct Incomplete<'a> {
        reason: Raw<'a>,
    }
}

object! {
    struct Item<'a> {
        r#type: Raw<'a>,
        content: List<Content<'a>>,
        summary: List<Content<'a>>,
        name: Raw<'a>,
        arguments: Raw<'a>,
    }
}

object! {
    struct Content<'a> {
        text: Raw<'a>,
        refusal: Raw<'a>,
    }
}

pub(super) fn decode(decoder: &mut Decoder<'_>) -> Result<(), Failure> {
    let document: Document = decoder.parse_object()?;
    decoder.check(document.error, document.r#type)?;
    let (channel, text) = match string(document.r#type).unwrap_or("response") {
        "response.output_text.delta" | "response.refusal.delta" => (Channel::Answer, document.delta),
        "response.reasoning_text.delta" | "response.reasoning_summary_text.delta" | "response.reasoning.delta" => {
            (Channel::Reasoning, document.delta)
        }
        "response.function_call_arguments.delta" | "response.custom_tool_call_input.delta" => {
            (Channel::Aside, document.delta)
        }
        "response.output_item.added" => (Channel::Aside, document.item.and_then(|item| item.name)),
        "response.failed" | "response.cancelled" => return Err(decoder.server_error()),
        "response.completed" | "response.incomplete" => {
            decoder.terminate();
            return document.response.map_or(Ok(()), |response| take_response(decoder, *response));
        }
        "response" => {
            if document.output.is_none() {
                decoder.check_foreign()?;
            }
            return take_response(decoder, document);
        }
        _ => return Ok(()),
    };
    decoder.text(channel, text);
    Ok(())
}

fn take_response<'a>(decoder: &mut Decoder<'a>, response: Document<'a>) -> Result<(), Failure> {
    decoder.check(response.error, None)?;
    match string(response.status) {
        Some("failed" | "cancelled") => return Err(decoder.server_error()),
        Some("completed") => decoder.finish_as(Finish::Stop),
        Some("incomplete") => decoder.finish_as(Finish::Length),
        _ => {}
    }
    // A stream's last event repeats what its deltas said. As the effect depends on that, it is a fact of its own.
    decoder.facts += 1;
    if !decoder.reply.has_output() {
        for item in items(response.output) {
            let channel = if string(item.r#type) == Some("reasoning") { Channel::Reasoning } else { Channel::Answer };
            for content in items(item.summary).into_iter().chain(items(item.content)) {
                decoder.text(channel, content.text.or(content.refusal));
            }
            decoder.text(Channel::Aside, item.name);
            decoder.arguments(item.arguments);
        }
    }
    if let Some(usage) = response.usage {
        decoder.usage(usage.into());
    }
    decoder.finish(response.incomplete_details.and_then(|details| details.reason)).map(drop)
}
