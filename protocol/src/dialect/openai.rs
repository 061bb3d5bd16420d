//! Chat and text completions, as OpenAI and every server that imitates it send them.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Decoder, OpenAiUsage};
use crate::reply::Channel;
use crate::{Failure, Usage};

#[derive(Deserialize)]
struct Completion<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<OpenAiUsage>,
    timings: Option<LlamaTimings>,
    error: Option<&'a RawValue>,
    object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct LlamaTimings {
    cache_n: Option<u32>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    delta: Option<Message<'a>>,
    message: Option<Message<'a>>,
    finish_reason: Option<&'a RawValue>,
    usage: Option<Box<OpenAiUsage>>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<&'a RawValue>,
    reasoning: Option<&'a RawValue>,
    reasoning_content: Option<&'a RawValue>,
    tool_calls: Option<Vec<ToolCall<'a>>>,
    function_call: Option<Function<'a>>,
}

#[derive(Deserialize)]
struct ContentPart<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct ToolCall<'a> {
    #[serde(borrow)]
    function: Option<Function<'a>>,
}

#[derive(Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<&'a RawValue>,
    arguments: Option<&'a RawValue>,
}

pub(super) fn decode(decoder: &mut Decoder<'_>) -> Result<(), Failure> {
    let completion: Completion = decoder.parse()?;
    decoder.check(completion.error, completion.object)?;
    let counted_before = decoder.reply.usage.output;
    let choices = completion.choices.unwrap_or_default();
    let has_choice = !choices.is_empty();
    for choice in choices {
        let said = decoder.text(Channel::Answer, choice.text);
        if let Some(message) = choice.delta.or(choice.message).filter(|_| !said) {
            take_message(decoder, message)?;
        }
        decoder.finish(choice.finish_reason)?;
        if let Some(usage) = choice.usage {
            decoder.usage((*usage).into());
        }
    }
    if let Some(timings) = completion.timings {
        decoder.usage(Usage { cached: timings.cache_n, ..Usage::default() });
    }
    if let Some(usage) = completion.usage {
        decoder.usage(usage.into());
    }
    // A real token can have no text. Only a running count that rises in mid-stream shows it.
    let count_rose = counted_before.is_some() && decoder.reply.usage.output > counted_before;
    if count_rose && has_choice && decoder.reply.finish.is_none() {
        decoder.effect.carried_output = true;
    }
    Ok(())
}

fn take_message<'a>(decoder: &mut Decoder<'a>, message: Message<'a>) -> Result<(), Failure> {
    // Some versions of vLLM send the same reasoning under both names.
    if !decoder.text(Channel::Reasoning, message.reasoning) {
        decoder.text(Channel::Reasoning, message.reasoning_content);
    }
    decoder.text(Channel::Answer, message.content);
    decoder.text(Channel::Answer, message.refusal);
    if let Some(parts) = message.content.map(RawValue::get).filter(|content| content.starts_with('[')) {
        for part in serde_json::from_str::<Vec<ContentPart>>(parts).map_err(|error| decoder.malformed(error))? {
            decoder.text(Channel::Answer, part.text);
        }
    }
    let calls = message.tool_calls.into_iter().flatten().filter_map(|call| call.function);
    for function in calls.chain(message.function_call) {
        decoder.text(Channel::ToolCall, function.name);
        decoder.text(Channel::ToolCall, function.arguments);
    }
    Ok(())
}
