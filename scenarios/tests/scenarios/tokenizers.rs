//! Small tokenizers of each family, as the text of a tokenizer.json.

use serde_json::{Map, Value, json};

fn syllables() -> Vec<String> {
    "bdfgklmnprst".chars().flat_map(|first| "aeiou".chars().map(move |second| format!("{first}{second}"))).collect()
}

fn numbered(pieces: impl Iterator<Item = String>) -> Map<String, Value> {
    pieces.zip(0..).map(|(piece, id)| (piece, json!(id))).collect()
}

fn file(normalizer: Value, pre_tokenizer: Value, model: Value) -> String {
    json!({
        "version": "1.0", "truncation": null, "padding": null, "added_tokens": [], "normalizer": normalizer,
        "pre_tokenizer": pre_tokenizer, "post_processor": null, "decoder": null, "model": model,
    })
    .to_string()
}

/// Each syllable is a piece, but only every other one is after `space`: the rest would spoil a count.
fn merged(space: &str, alphabet: impl Iterator<Item = String>) -> Value {
    let pairs = syllables().into_iter().map(|word| [word[..1].to_owned(), word[1..].to_owned()]);
    let spaced = syllables().into_iter().step_by(2).chain([space.to_owned()]).map(|word| [space.to_owned(), word]);
    let merges: Vec<_> = pairs.chain(spaced).collect();
    let vocab = numbered(alphabet.chain(merges.iter().map(|pair| pair.concat())));
    json!({"type": "BPE", "vocab": vocab, "merges": merges})
}

pub fn byte_level() -> String {
    let alphabet = ('!'..='~').chain('¡'..='¬').chain('®'..='Ń').map(String::from);
    let split = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true});
    file(Value::Null, split, merged("Ġ", alphabet))
}

/// As Llama 2's: no splitting into words, and bytes for what has no piece.
pub fn byte_fallback() -> String {
    let bytes = (0..=255).map(|byte| format!("<0x{byte:02X}>"));
    let mut model = merged("▁", bytes.chain(('a'..='z').chain(['▁']).map(String::from)));
    model["byte_fallback"] = true.into();
    let steps = json!([
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ]);
    file(json!({"type": "Sequence", "normalizers": steps}), Value::Null, model)
}

pub fn unigram() -> String {
    let letters = ('a'..='z').chain(['▁']).map(|letter| json!([letter, -9.0]));
    let words = syllables().into_iter().zip(["▁", ""].into_iter().cycle());
    let pieces = letters.chain(words.map(|(word, space)| json!([format!("{space}{word}"), -5.0])));
    let vocab = Vec::from_iter([json!(["<unk>", 0.0])].into_iter().chain(pieces));
    let split = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": true});
    file(Value::Null, split, json!({"type": "Unigram", "unk_id": 0, "vocab": vocab, "byte_fallback": false}))
}

pub fn word_piece() -> String {
    let letters = ('a'..='z').flat_map(|letter| [letter.to_string(), format!("##{letter}")]);
    let model = json!({
        "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100,
        "vocab": numbered(["[UNK]".to_owned()].into_iter().chain(letters).chain(syllables())),
    });
    let normalizer = json!({
        "type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "strip_accents": null,
        "lowercase": true,
    });
    file(normalizer, json!({"type": "BertPreTokenizer"}), model)
}
