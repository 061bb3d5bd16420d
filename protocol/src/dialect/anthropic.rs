//! Anthropic's Messages API: typed events in a stream, or one message object.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Decoder, string};
use crate::reply::Channel;
use crate::{Failure, Usage};

/// An event and a message object, which share no field that they use differently.
#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<&'a RawValue>,
    message: Option<Opening>,
    delta: Option<Block<'a>>,
    content_block: Option<Block<'a>>,
    content: Option<Vec<Block<'a>>>,
    stop_reason: Option<&'a RawValue>,
    usage: Option<MessageUsage>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Opening {
    Message {
        usage: MessageUsage,
    },
    /// In an error body, `message` is text.
    Other(serde::de::IgnoredAny),
}

#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    thinking: Option<&'a RawValue>,
    name: Option<&'a RawValue>,
    partial_json: Option<&'a RawValue>,
    stop_reason: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct MessageUsage {
    input_tokens: Option<u32>,
    output_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
}

impl From<MessageUsage> for Usage {
    fn from(usage: MessageUsage) -> Usage {
        // Here `input_tokens` leaves out what was read from or written to the cache.
        let parts = [usage.input_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens];
        let input = parts.into_iter().flatten().reduce(u32::saturating_add);
        Usage { input, output: usage.output_tokens, cached: usage.cache_read_input_tokens }
    }
}

pub(super) fn decode(decoder: &mut Decoder<'_>) -> Result<(), Failure> {
    let document: Document = decoder.parse()?;
    decoder.check(document.error, document.kind)?;
    if let Some(Opening::Message { usage }) = document.message {
        // The opening's output count is a placeholder.
        decoder.usage(Usage { output: None, ..usage.into() });
    }
    for block in document.content.into_iter().flatten().chain(document.content_block).chain(document.delta) {
        decoder.text(Channel::Reasoning, block.thinking);
        decoder.text(Channel::Answer, block.text);
        decoder.text(Channel::ToolCall, block.name);
        decoder.text(Channel::ToolCall, block.partial_json);
        decoder.finish(block.stop_reason)?;
    }
    if let Some(usage) = document.usage.map(Usage::from) {
        // A closing event may repeat only some parts of the prompt's count.
        decoder.usage(Usage { input: usage.input.max(decoder.reply.usage.input), ..usage });
    }
    if string(document.kind) == Some("message_stop") {
        decoder.terminate();
    }
    decoder.finish(document.stop_reason)
}
