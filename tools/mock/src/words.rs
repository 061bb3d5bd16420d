//! The mock's stand-in for a tokenizer: it counts words as the JSON is parsed, and keeps no text.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor},
};

/// The size of a string, a list of token ids, or any nesting of those in lists and messages.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Words {
    pub count: u64,
    /// How many separate inputs the value is: one for a string or a list of ids, else the list's length.
    pub inputs: usize,
}

fn count_words(text: &[u8]) -> u64 {
    let Some((first, rest)) = text.split_first() else { return 0 };
    // A block's count fits a byte, which lets the compiler use full-width vectors.
    let blocks = text.chunks(128).zip(rest.chunks(128));
    let starts = blocks.map(|(before, here)| {
        before.iter().zip(here).fold(0u8, |sum, (before, here)| sum + u8::from((*before <= b' ') & (*here > b' ')))
    });
    u64::from(*first > b' ') + starts.map(u64::from).sum::<u64>()
}

/// Roles, types and media addresses are not prompt text.
#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Key {
    Content,
    Text,
    #[serde(other)]
    Other,
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Counter)
    }
}

struct Counter;

impl<'de> Visitor<'de> for Counter {
    type Value = Words;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("text, token ids or messages")
    }

    fn visit_unit<E>(self) -> Result<Words, E> {
        Ok(Words::default())
    }

    fn visit_u64<E>(self, _id: u64) -> Result<Words, E> {
        Ok(Words { count: 1, inputs: 0 })
    }

    fn visit_str<E>(self, text: &str) -> Result<Words, E> {
        Ok(Words { count: count_words(text.as_bytes()), inputs: 1 })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Words, A::Error> {
        let (mut count, mut inputs) = (0, 0);
        while let Some(item) = items.next_element::<Words>()? {
            count += item.count;
            inputs += item.inputs.min(1);
        }
        Ok(Words { count, inputs: inputs.max(count.min(1) as usize) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Words, A::Error> {
        let mut count = 0;
        while let Some(key) = fields.next_key()? {
            match key {
                Key::Content | Key::Text => count += fields.next_value::<Words>()?.count,
                Key::Other => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        Ok(Words { count, inputs: 1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_and_ids_count() {
        for (json, count, inputs) in [
            (r#""""#, 0, 1),
            (r#"" one\ntwo\t 三 ""#, 3, 1),
            ("[5, 6, 7]", 3, 1),
            ("[[5, 6], [7]]", 3, 2),
            (r#"["a b", "c"]"#, 3, 2),
            (r#"[{"role": "user", "content": "a b"}, {"role": "assistant", "content": null}]"#, 2, 2),
            (r#"[{"content": [{"type": "text", "text": "a"}, {"image_url": {"url": "b c"}}]}]"#, 1, 1),
        ] {
            let words: Words = serde_json::from_str(json).unwrap();
            assert_eq!((words.count, words.inputs), (count, inputs), "{json}");
        }
    }

    #[test]
    fn a_word_counts_once_wherever_a_block_ends() {
        let text = "a bc  def ".repeat(70);
        for length in 0..text.len() {
            assert_eq!(count_words(&text.as_bytes()[..length]), text[..length].split_whitespace().count() as u64);
        }
    }
}
