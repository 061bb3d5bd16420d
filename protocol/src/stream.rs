//! Applies a stream's events to its reply, and knows whether they made a complete one.

use crate::dialect::{decode, error_message, is_keep_alive};
use crate::reply::Choices;
use crate::shape::Shapes;
use crate::sse::Event;
use crate::{Expected, Failure, FailureKind, Reply};

const DONE: &[u8] = b"[DONE]";

#[derive(Debug, Default)]
pub(crate) struct Stream {
    pub reply: Reply,
    pub events: u32,
    /// They outlive the reply, as the next one on the connection has events of the same shapes.
    pub shapes: Shapes,
    choices: Choices,
}

impl Stream {
    pub fn reset(&mut self) {
        self.reply.reset();
        (self.events, self.choices) = (0, Choices::default());
    }

    #[inline]
    pub fn take(&mut self, expected: &Expected, event: Event<'_>) -> Result<(), Failure> {
        self.events += 1;
        if event.is_error {
            return Err(Failure::new(FailureKind::StreamError, error_message(event.data)));
        }
        if let Some((outline, text)) = self.shapes.recognise(event.data) {
            if let Some((_, channel)) = outline.text {
                self.reply.append(channel, text);
                self.reply.chunks += 1;
            }
            self.reply.finish = outline.finish.or(self.reply.finish);
            outline.usage.into_iter().for_each(|usage| self.reply.usage.update(usage));
            self.choices.add(outline.choices);
            return Ok(());
        }
        self.take_data(expected, event.data).or_else(|failure| self.take_lines(expected, event.data, failure))
    }

    /// Takes the event that the body ended in. Half of one is how a stream that broke off usually ends, and is
    /// left for [`Stream::is_complete`] to judge.
    pub fn take_last(&mut self, expected: &Expected, event: Event<'_>) -> Result<(), Failure> {
        let data = event.data.trim_ascii();
        let is_half = DONE.starts_with(data) || (data.starts_with(b"{") && !mentions_error(data));
        match self.take(expected, event) {
            Err(failure) if failure.kind == FailureKind::MalformedReply && is_half => Ok(()),
            outcome => outcome,
        }
    }

    pub fn is_complete(&self) -> bool {
        let answered = !self.reply.answer.is_empty();
        self.reply.terminated || (self.reply.finish.is_some() && !self.choices.left_open(answered))
    }

    fn take_data(&mut self, expected: &Expected, data: &[u8]) -> Result<(), Failure> {
        match data.trim_ascii() {
            DONE => self.reply.terminated = true,
            [] => {}
            text if text[0] != b'{' && is_keep_alive(text) => {}
            _ => {
                let effect = decode(expected.api, expected.inputs, data, &mut self.reply)?;
                self.reply.chunks += u32::from(effect.carried_output);
                self.choices.add(effect.choices);
                if let Some(outline) = effect.outline {
                    self.shapes.learn(data, outline);
                }
            }
        }
        Ok(())
    }

    /// Data that made no sense as a whole may be several events with no blank line between them.
    #[cold]
    fn take_lines(&mut self, expected: &Expected, data: &[u8], failure: Failure) -> Result<(), Failure> {
        if failure.kind != FailureKind::MalformedReply || !data.contains(&b'\n') {
            return Err(failure);
        }
        match data.split(|byte| *byte == b'\n').try_for_each(|line| self.take_data(expected, line)) {
            Err(of_a_line) if of_a_line.kind == FailureKind::MalformedReply => Err(failure),
            outcome => outcome,
        }
    }
}

/// Whether half a document has `error` as a key that is not null, or as a value.
fn mentions_error(json: &[u8]) -> bool {
    let word = b"\"error\"";
    memchr::memmem::find_iter(json, word).any(|at| {
        let value = json[at + word.len()..].iter().find(|byte| !matches!(byte, b':' | b' '));
        value != Some(&b'n')
    })
}
