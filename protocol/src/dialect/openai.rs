//! Chat and text completions, as OpenAI and every server that imitates it send them.

use super::lenient::{List, Raw, count, items, object, string};
use super::{Decoder, OpenAiUsage};
use crate::reply::{Channel, Choices};
use crate::{Failure, Usage};

object! {
    struct Completion<'a> {
        choices: List<Choice<'a>>,
        usage: OpenAiUsage<'a>,
        timings: LlamaTimings<'a>,
        error: Raw<'a>,
        object: Raw<'a>,
        id: Raw<'a>,
        created: Raw<'a>,
    }
}

object! {
    struct LlamaTimings<'a> {
        cache_n: Raw<'a>,
    }
}

object! {
    struct Choice<'a> {
        index: Raw<'a>,
        text: Raw<'a>,
        delta: Message<'a>,
        message: Box<Message<'a>>,
        finish_reason: Raw<'a>,
        usage: Box<OpenAiUsage<'a>>,
        error: Raw<'a>,
    }
}

object! {
    struct Message<'a> {
        content: Raw<'a>,
        refusal: Raw<'a>,
        reasoning: Raw<'a>,
        reasoning_content: Raw<'a>,
        tool_calls: List<ToolCall<'a>>,
        function_call: Function<'a>,
    }
}

object! {
    struct ContentPart<'a> {
        text: Raw<'a>,
        thinking: List<ContentPart<'a>>,
    }
}

object! {
    struct ToolCall<'a> {
        id: Raw<'a>,
        function: Function<'a>,
    }
}

object! {
    struct Function<'a> {
        name: Raw<'a>,
        arguments: Raw<'a>,
    }
}

pub(super) fn decode(decoder: &mut Decoder<'_>) -> Result<(), Failure> {
    let completion: Completion = decoder.parse_object()?;
    decoder.check(completion.error, completion.object)?;
    let counted_before = decoder.reply.usage.output;
    let choices = items(completion.choices);
    let (has_choice, has_usage) = (!choices.is_empty(), completion.usage.is_some());
    if !has_choice && !has_usage {
        decoder.check_foreign()?;
    }
    for choice in choices {
        take_choice(decoder, choice)?;
    }
    if let Some(timings) = completion.timings {
        decoder.usage(Usage { cached: count(timings.cache_n), ..Usage::default() });
    }
    if let Some(usage) = completion.usage {
        decoder.usage(usage.into());
    }
    // A real token can have no text. Only a running count that rises in mid-stream, past the events seen, shows it.
    let reply = &decoder.reply;
    let count_rose = counted_before.is_some_and(|before| reply.usage.output > Some(before.max(reply.chunks)));
    decoder.effect.carried_output |= count_rose && has_choice && reply.finish.is_none();
    // With both a choice and a count, that makes the event depend on the last count.
    decoder.stands_alone = has_choice != decoder.outline.usage.is_some() && (has_choice || has_usage);
    let digits =
        completion.created.map(|time| time.get()).filter(|time| time.bytes().all(|byte| byte.is_ascii_digit()));
    let plain_id = string(completion.id).filter(|id| id.is_ascii() && !id.contains('\\'));
    [decoder.outline.id, decoder.outline.time] =
        [plain_id, digits].map(|part| part.map_or(0..0, |part| decoder.place_of(part)));
    Ok(())
}

fn take_choice<'a>(decoder: &mut Decoder<'a>, choice: Choice<'a>) -> Result<(), Failure> {
    decoder.check(choice.error, None)?;
    let index = count(choice.index).unwrap_or(0);
    // Of several choices, the first is the answer that a conversation goes on with.
    let channel = if index == 0 { Channel::Answer } else { Channel::Aside };
    if index > 0 {
        decoder.effect.choices.begun |= Choices::bit(index);
        decoder.facts += 1;
    }
    if !decoder.text(channel, choice.text)
        && let Some(message) = choice.delta.or_else(|| choice.message.map(|message| *message))
    {
        take_message(decoder, channel, message);
    }
    if decoder.finish(choice.finish_reason)? {
        decoder.effect.choices.finished |= Choices::bit(index);
    }
    if let Some(usage) = choice.usage {
        decoder.usage((*usage).into());
    }
    Ok(())
}

fn take_message<'a>(decoder: &mut Decoder<'a>, channel: Channel, message: Message<'a>) {
    // Some versions of vLLM send the same reasoning under both names.
    if !decoder.text(Channel::Reasoning, message.reasoning) {
        decoder.text(Channel::Reasoning, message.reasoning_content);
    }
    if !decoder.text(channel, message.content)
        && let Some(parts) = message.content.map(|content| content.get()).filter(|json| json.starts_with('['))
    {
        for part in items::<ContentPart>(serde_json::from_str(parts).ok()) {
            for thought in items(part.thinking) {
                decoder.text(Channel::Reasoning, thought.text);
            }
            decoder.text(channel, part.text);
        }
    }
    decoder.text(channel, message.refusal);
    let legacy_call = message.function_call.map(|function| ToolCall { id: None, function: Some(function) });
    for call in items(message.tool_calls).into_iter().chain(legacy_call) {
        let function = call.function.unwrap_or_default();
        let said = decoder.text(Channel::Aside, function.name) | decoder.arguments(function.arguments);
        // The model has begun a call by the time that the server gives it an id.
        if !said && string(call.id).is_some() {
            decoder.textless_output();
        }
    }
}
