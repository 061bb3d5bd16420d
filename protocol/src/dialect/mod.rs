//! Reads each API's JSON, a stream's event or a whole reply, into a [`Reply`].

mod anthropic;
mod openai;
mod pooling;
mod responses;

use std::ops::Range;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::reply::Channel;
use crate::{Api, Failure, FailureKind, Finish, Reply, Usage};

/// Applies one JSON document to a reply, and notes what kind of effect it had.
pub(crate) struct Decoder<'a> {
    json: &'a [u8],
    reply: &'a mut Reply,
    effect: Effect,
}

#[derive(Debug, Default)]
pub(crate) struct Effect {
    pub carried_output: bool,
    /// Where the document's text stands, if that one string was all that it said.
    pub only_text: Option<(Range<usize>, Channel)>,
    facts: u32,
}

/// `inputs` is how many results an embeddings reply must hold.
pub(crate) fn decode(api: Api, inputs: u32, json: &[u8], reply: &mut Reply) -> Result<Effect, Failure> {
    let mut decoder = Decoder { json, reply, effect: Effect::default() };
    match api {
        Api::Chat | Api::Completions => openai::decode(&mut decoder),
        Api::Responses => responses::decode(&mut decoder),
        Api::Messages => anthropic::decode(&mut decoder),
        Api::Embeddings | Api::Rerank => pooling::decode(&mut decoder, api, inputs),
    }?;
    let mut effect = decoder.effect;
    effect.only_text.take_if(|_| effect.facts != 1);
    Ok(effect)
}

impl<'a> Decoder<'a> {
    fn parse<T: Deserialize<'a>>(&self) -> Result<T, Failure> {
        // One pass over the whole is faster than serde_json's check of each key and string.
        let text = std::str::from_utf8(self.json).map_err(|error| self.malformed(error))?;
        serde_json::from_str(text).map_err(|error| self.malformed(error))
    }

    fn malformed(&self, cause: impl std::fmt::Display) -> Failure {
        Failure::quoting(FailureKind::MalformedReply, format_args!("unexpected reply ({cause})"), self.json)
    }

    fn server_error(&self) -> Failure {
        Failure::new(FailureKind::StreamError, error_message(self.json))
    }

    /// Fails on an error in any of the forms that servers use: an `error` field, or a document of that type.
    fn check(&self, error: Option<&RawValue>, kind: Option<&RawValue>) -> Result<(), Failure> {
        let reported = error.is_some_and(|error| !matches!(error.get(), "\"\"" | "false" | "{}"));
        if reported || string(kind) == Some("error") { Err(self.server_error()) } else { Ok(()) }
    }

    /// Takes output text. Returns whether there was any.
    fn text(&mut self, channel: Channel, value: Option<&'a RawValue>) -> bool {
        let Some(text) = string(value) else { return false };
        self.reply.append(channel, text.as_bytes());
        let start = text.as_ptr().addr() - self.json.as_ptr().addr();
        self.effect.only_text = Some((start..start + text.len(), channel));
        self.effect.carried_output = true;
        self.effect.facts += 1;
        true
    }

    /// Takes output that has no text of its own to keep.
    fn textless_output(&mut self) {
        self.reply.answering = true;
        self.effect.carried_output = true;
        self.effect.facts += 1;
    }

    /// Counts are running totals on every server, so the latest of each wins.
    fn usage(&mut self, usage: Usage) {
        let known = &mut self.reply.usage;
        // Ollama sends zeros until the end.
        known.input = usage.input.filter(|count| *count > 0).or(known.input);
        known.output = usage.output.or(known.output);
        known.cached = usage.cached.or(known.cached);
        self.effect.facts += 1;
    }

    fn finish(&mut self, reason: Option<&RawValue>) -> Result<(), Failure> {
        match string(reason) {
            None => {}
            Some(reason @ ("abort" | "error")) => {
                return Err(Failure::new(
                    FailureKind::StreamError,
                    format!("the server ended the reply with `{reason}`"),
                ));
            }
            Some(reason) => {
                self.reply.finish = Some(Finish::from_reason(reason));
                self.effect.facts += 1;
            }
        }
        Ok(())
    }

    fn terminate(&mut self) {
        self.reply.terminated = true;
        self.effect.facts += 1;
    }
}

/// The still-escaped content of a string that is not empty.
fn string(value: Option<&RawValue>) -> Option<&str> {
    value?.get().strip_prefix('"')?.strip_suffix('"').filter(|text| !text.is_empty())
}

/// Token counts under the names of OpenAI's APIs, old and new.
#[derive(Deserialize)]
struct OpenAiUsage {
    prompt_tokens: Option<u32>,
    input_tokens: Option<u32>,
    completion_tokens: Option<u32>,
    output_tokens: Option<u32>,
    total_tokens: Option<u32>,
    prompt_tokens_details: Option<PromptDetails>,
    input_tokens_details: Option<PromptDetails>,
}

#[derive(Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u32>,
}

impl From<OpenAiUsage> for Usage {
    fn from(usage: OpenAiUsage) -> Usage {
        Usage {
            input: usage.prompt_tokens.or(usage.input_tokens),
            output: usage.completion_tokens.or(usage.output_tokens),
            cached: usage.prompt_tokens_details.or(usage.input_tokens_details).and_then(|part| part.cached_tokens),
        }
    }
}

/// The server's own words from an error body, or else the body.
pub(crate) fn error_message(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    ["/error/message", "/response/error/message", "/error", "/message", "/detail"]
        .iter()
        .find_map(|path| json.pointer(path)?.as_str().map(str::to_owned))
        .unwrap_or_else(|| String::from_utf8_lossy(body.trim_ascii()).into_owned())
}
