//! Words that are one token wherever they stand, so that a prompt's length is its number of words.

use std::collections::HashSet;

use anyhow::ensure;
use rand::Rng;

use crate::Tokenizer;
use crate::random::Key;

/// Enough variety for any cache, and a table that stays in the processor's.
const MOST_WORDS: usize = 2048;
const ENOUGH_WORDS: usize = 256;
const FEWEST_WORDS: usize = 16;
const LONGEST_WORD: usize = 14;
/// The words that spell a text's serial number.
const SERIAL_WORDS: u32 = 4;
const DRAW_BITS: u32 = MOST_WORDS.ilog2();
const WORDS_PER_DRAW: usize = (u64::BITS / DRAW_BITS) as usize;
const BLOCK_WORDS: usize = 100 * WORDS_PER_DRAW;

/// A separator and a word, padded to one size so that copying it is one move. The last byte is its length.
type Entry = [u8; LONGEST_WORD + 2];

pub(crate) struct Vocabulary {
    /// A power of two of them.
    entries: Vec<Entry>,
}

/// Which text to write. Texts of one family and different serials differ within their first words.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TextId {
    pub family: Key,
    pub serial: u64,
}

impl Vocabulary {
    /// English words that the tokenizers of current models all keep whole.
    pub fn common() -> Vocabulary {
        Vocabulary::of(' ', include_str!("common-words.txt").split_whitespace())
    }

    /// The tokenizer's commonest whole words: as text, and as ids.
    pub fn from_tokenizer(tokenizer: &Tokenizer) -> anyhow::Result<(Vocabulary, Vocabulary)> {
        let words = stable_words(tokenizer);
        ensure!(
            words.len() >= FEWEST_WORDS,
            "the tokenizer has only {} words that are single tokens, too few for prompts: use --dataset",
            words.len()
        );
        let text = Vocabulary::of(' ', words.iter().map(|(word, _)| word));
        // Each word was tried alone. A tokenizer that merges across spaces shows only in a long run of them.
        let (mut trial, length) = (Vec::new(), 2 * MOST_WORDS as u32);
        text.write(&mut trial, TextId { family: Key(0), serial: 0 }, length, false);
        ensure!(
            tokenizer.count(&String::from_utf8_lossy(&trial)) == length,
            "the tokenizer merges tokens across spaces, so prompts of an exact length cannot be made: use --dataset"
        );
        Ok((text, Vocabulary::of(',', words.iter().map(|(_, id)| id))))
    }

    fn of(separator: char, words: impl Iterator<Item = impl std::fmt::Display>) -> Vocabulary {
        let entry = |word| {
            let (text, mut entry) = (format!("{separator}{word}"), Entry::default());
            entry[..text.len()].copy_from_slice(text.as_bytes());
            entry[LONGEST_WORD + 1] = text.len() as u8;
            entry
        };
        let mut entries: Vec<Entry> = words.map(entry).collect();
        entries.truncate(1 << entries.len().ilog2());
        Vocabulary { entries }
    }

    /// Appends exactly `tokens` tokens; a shorter text of the same id is the start of a longer one.
    /// `continues` says that other words precede these.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, id: TextId, tokens: u32, continues: bool) {
        let (bits, mask) = (self.entries.len().ilog2(), self.entries.len() as u64 - 1);
        let (mut serial, mut word) = (id.family.0.wrapping_add(id.serial), 0);
        for position in 0..tokens.min(SERIAL_WORDS) {
            // Each digit is shifted by the word before it, which keeps it a digit but hides the counting.
            word = serial.wrapping_add(word * 2_654_435_761) & mask;
            serial >>= bits;
            let entry = &self.entries[word as usize];
            out.extend_from_slice(&entry[usize::from(position == 0 && !continues)..entry[LONGEST_WORD + 1].into()]);
        }
        let mut rng = id.family.child(id.serial).rng();
        let mut left = tokens.saturating_sub(SERIAL_WORDS) as usize;
        while left > 0 {
            // Room is made for many words at once, so that each is a single move with nothing to grow.
            let (words, start) = (left.min(BLOCK_WORDS), out.len());
            out.resize(start + words * size_of::<Entry>(), 0);
            let (block, mut end) = (&mut out[start..], 0);
            let mut put = |draw: u64, count: usize| {
                for place in 0..count as u32 {
                    let entry = &self.entries[(draw >> (place * DRAW_BITS) & mask) as usize];
                    block[end..][..entry.len()].copy_from_slice(entry);
                    end += usize::from(entry[LONGEST_WORD + 1]);
                }
            };
            (0..words / WORDS_PER_DRAW).for_each(|_| put(rng.next_u64(), WORDS_PER_DRAW));
            if words % WORDS_PER_DRAW > 0 {
                put(rng.next_u64(), words % WORDS_PER_DRAW);
            }
            out.truncate(start + end);
            left -= words;
        }
    }
}

/// Words that are one token both after a space and at the start, since chat templates trim a message.
fn stable_words(tokenizer: &Tokenizer) -> Vec<(String, u32)> {
    let mut candidates: Vec<(bool, u32, String)> = tokenizer
        .pieces()
        .filter_map(|(piece, id)| {
            let word = piece.trim_start_matches(['Ġ', '▁', ' ']);
            let unusual = word.len() < 3 || !word.bytes().all(|byte| byte.is_ascii_lowercase());
            let usable =
                (1..=LONGEST_WORD).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
            usable.then(|| (unusual, id, word.to_owned()))
        })
        .collect();
    // Low ids are the commonest pieces.
    candidates.sort_unstable();
    let (mut words, mut seen) = (Vec::new(), HashSet::new());
    for (unusual, _, word) in candidates {
        if words.len() >= if unusual { ENOUGH_WORDS } else { MOST_WORDS } {
            break;
        }
        if let [_, id] = tokenizer.encode(&format!("{word} {word}"))[..]
            && tokenizer.count(&word) == 1
            && seen.insert(id)
        {
            words.push((word, id));
        }
    }
    words
}
