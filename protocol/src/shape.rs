//! Recognises an event that differs from an earlier one only in its text, its id and its time.
//!
//! Nearly every event of a stream repeats the one before around a new token, and a stream opens and closes
//! as the last one on its connection did. Equal bytes around one valid JSON string, an id and a number parse
//! to the same thing, so the full parse can be skipped with nothing left unchecked.

use std::ops::Range;

use serde_json::value::RawValue;

use crate::reply::{Channel, Choices};
use crate::{Finish, Usage};

/// Larger events carry log-probabilities or the like, which never repeat.
const MAX_SHAPE_BYTES: usize = 1024;

/// An event whose meaning does not depend on those before it, and where its changing parts stand.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outline {
    pub text: Option<(Range<usize>, Channel)>,
    /// The inside of the id's string, and the digits of the time. Empty where there is none.
    pub id: Range<usize>,
    pub time: Range<usize>,
    pub finish: Option<Finish>,
    pub usage: Option<Usage>,
    pub choices: Choices,
}

/// The latest event of each kind: a token, a finish, a usage, and one that says nothing.
#[derive(Debug, Default)]
pub(crate) struct Shapes([Shape; 4]);

#[derive(Debug, Default)]
struct Shape {
    /// Empty until one is learnt.
    event: Vec<u8>,
    outline: Outline,
}

impl Shapes {
    pub fn learn(&mut self, event: &[u8], outline: Outline) {
        let kind = match outline {
            Outline { finish: Some(_), .. } => 1,
            Outline { usage: Some(_), .. } => 2,
            Outline { text: Some(_), .. } => 0,
            _ => 3,
        };
        if event.len() <= MAX_SHAPE_BYTES {
            let shape = &mut self.0[kind];
            shape.event.clear();
            shape.event.extend_from_slice(event);
            shape.outline = outline;
        }
    }

    pub fn forget(&mut self) {
        self.0.iter_mut().for_each(|shape| shape.event.clear());
    }

    /// The outline that the event has, and its text, which is empty only if the outline has none.
    #[inline]
    pub fn recognise<'a>(&mut self, event: &'a [u8]) -> Option<(&Outline, &'a [u8])> {
        let same = self.0.iter().enumerate().find_map(|(kind, shape)| Some((kind, shape.text_of(event)?)));
        let (kind, text) = same.or_else(|| {
            let mut shapes = self.0.iter_mut().enumerate();
            shapes
                .find_map(|(kind, shape)| Some((kind, shape.adopt_id_and_time(event).then(|| shape.text_of(event))??)))
        })?;
        Some((&self.0[kind].outline, text))
    }
}

impl Shape {
    #[inline]
    fn text_of<'a>(&self, event: &'a [u8]) -> Option<&'a [u8]> {
        let learnt = Some(&self.event[..]).filter(|learnt| !learnt.is_empty())?;
        let Some((place, _)) = &self.outline.text else { return (event == learnt).then_some(&[]) };
        let (before, after) = (&learnt[..place.start], &learnt[place.end..]);
        let text = event.strip_suffix(after)?.strip_prefix(before).filter(|text| !text.is_empty())?;
        let plain = text.iter().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\'));
        let literal = &event[before.len() - 1..=before.len() + text.len()];
        (plain || serde_json::from_slice::<&RawValue>(literal).is_ok()).then_some(text)
    }

    /// Takes what stands in `event` where its id and time would be, if that could be them. Even if it is not,
    /// the learnt event means what it did. Returns whether anything changed.
    fn adopt_id_and_time(&mut self, event: &[u8]) -> bool {
        let is_id = |bytes: &[u8]| bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'));
        let is_time = |bytes: &[u8]| bytes.iter().all(u8::is_ascii_digit) && !bytes.starts_with(b"0");
        let (Outline { id, time, text, .. }, learnt) = (&self.outline, &mut self.event);
        let mut adopt = |place: &Range<usize>, is_valid: &dyn Fn(&[u8]) -> bool| {
            // What follows the text has moved with the text's length.
            let follows_text = text.as_ref().is_some_and(|(text, _)| text.start < place.start);
            let start = if follows_text { (place.start + event.len()).checked_sub(learnt.len())? } else { place.start };
            let (old, new) = (learnt.get_mut(place.clone())?, event.get(start..start + place.len())?);
            (old != new && is_valid(new)).then(|| old.copy_from_slice(new))
        };
        adopt(id, &is_id).is_some() | adopt(time, &is_time).is_some()
    }
}
