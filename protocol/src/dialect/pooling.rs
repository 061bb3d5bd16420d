//! Embeddings and rerank replies: one result for each input, and no generated text.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{Decoder, OpenAiUsage};
use crate::{Api, Failure, FailureKind, Usage};

#[derive(Default, Deserialize)]
struct Document<'a> {
    data: Option<Vec<IgnoredAny>>,
    results: Option<Vec<IgnoredAny>>,
    usage: Option<OpenAiUsage>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    object: Option<&'a RawValue>,
}

pub(super) fn decode(decoder: &mut Decoder<'_>, api: Api, inputs: u32) -> Result<(), Failure> {
    // SGLang and Text Embeddings Inference rerank into a bare array.
    let bare = decoder.json.trim_ascii_start().starts_with(b"[");
    let document =
        if bare { Document { results: decoder.parse()?, ..Document::default() } } else { decoder.parse()? };
    decoder.check(document.error, document.object)?;
    let results = document.data.or(document.results).map_or(0, |results| results.len());
    if results == 0 {
        return Err(Failure::quoting(FailureKind::EmptyReply, "the reply holds no result", decoder.json));
    }
    // Rerank may be asked for only the best few.
    if api == Api::Embeddings && results < inputs as usize {
        return Err(Failure::new(
            FailureKind::Truncated,
            format!("{results} embeddings came back for {inputs} inputs"),
        ));
    }
    if let Some(usage) = document.usage {
        let input = usage.prompt_tokens.or(usage.total_tokens);
        decoder.usage(Usage { input, ..Usage::default() });
    }
    decoder.textless_output();
    Ok(())
}
