//! Recognises an event that differs from an earlier one only in its text.
//!
//! Nearly every event of a stream repeats the one before around a new token. Equal bytes on both sides of
//! one valid JSON string parse to the same thing, so the full parse can be skipped with nothing left unchecked.

use std::ops::Range;

use serde_json::value::RawValue;

use crate::reply::Channel;

/// Larger events carry log-probabilities or the like, which never repeat.
const MAX_SHAPE_BYTES: usize = 1024;

#[derive(Debug, Default)]
pub(crate) struct Shape {
    /// The event without its text, but with the quotes around it. Empty until one is learnt.
    frame: Vec<u8>,
    text_at: usize,
    channel: Channel,
}

impl Shape {
    /// Remembers an event whose only effect was the text at `text`.
    pub fn learn(&mut self, event: &[u8], text: Range<usize>, channel: Channel) {
        self.forget();
        if event.len() - text.len() <= MAX_SHAPE_BYTES {
            self.frame.extend_from_slice(&event[..text.start]);
            self.frame.extend_from_slice(&event[text.end..]);
            (self.text_at, self.channel) = (text.start, channel);
        }
    }

    pub fn forget(&mut self) {
        self.frame.clear();
    }

    /// The event's text, which is never empty, if the rest of it is as learnt.
    #[inline]
    pub fn text_of<'a>(&self, event: &'a [u8]) -> Option<(Channel, &'a [u8])> {
        let (before, after) = self.frame.split_at_checked(self.text_at).filter(|_| !self.frame.is_empty())?;
        let text = event.strip_suffix(after)?.strip_prefix(before).filter(|text| !text.is_empty())?;
        let plain = text.iter().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\'));
        let literal = &event[before.len() - 1..=before.len() + text.len()];
        (plain || serde_json::from_slice::<&RawValue>(literal).is_ok()).then_some((self.channel, text))
    }
}
