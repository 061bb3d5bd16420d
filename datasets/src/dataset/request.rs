//! A line of an OpenAI batch file: a path and a whole request body.

use anyhow::{Result, anyhow, ensure};
use serde_json::{Map, Value};

use super::CountTokens;
use super::draft::{Content, EMPTY_PROMPT};
use crate::input::{Record, show};

pub(super) fn read(record: &Record) -> Result<Content> {
    if let Some(method) = record.get("method") {
        let method = method.text()?;
        ensure!(method.trim().eq_ignore_ascii_case("POST"), "`method` is {}; only POST is sent", show(&method));
    }
    let path = record.require("url")?.text()?.trim().to_owned();
    ensure!(
        path.starts_with('/') && path.bytes().all(|byte| byte.is_ascii_graphic()),
        "`url` is {}; write a path such as /v1/chat/completions",
        show(&path)
    );
    let body = record.require("body")?.raw();
    let invalid = |error| anyhow!("`body` {} is not a valid JSON object ({error} of the body); correct it", show(body));
    let body: Map<String, Value> = serde_json::from_str(body).map_err(invalid)?;
    let is_blank = |input: &Value| input.is_null() || input == "" || input.as_array().is_some_and(Vec::is_empty);
    if body.is_empty() || ["messages", "prompt", "input"].iter().find_map(|key| body.get(*key)).is_some_and(is_blank) {
        return Ok(Content::Unusable(EMPTY_PROMPT));
    }
    Ok(Content::Request { path, body })
}

/// The tokens in the parts of a body that the model reads, for any of the usual endpoints.
pub(super) fn input_tokens(body: &Map<String, Value>, count: CountTokens) -> u32 {
    const INPUTS: [&str; 9] =
        ["messages", "prompt", "input", "instructions", "system", "query", "documents", "content", "text"];
    INPUTS.iter().filter_map(|key| body.get(*key)).map(|value| tokens_in(value, count)).fold(0, u32::saturating_add)
}

fn tokens_in(value: &Value, count: CountTokens) -> u32 {
    match value {
        Value::String(text) => count(text),
        // A token id.
        Value::Number(_) => 1,
        Value::Array(items) => items.iter().map(|item| tokens_in(item, count)).fold(0, u32::saturating_add),
        Value::Object(part) => input_tokens(part, count),
        Value::Null | Value::Bool(_) => 0,
    }
}
