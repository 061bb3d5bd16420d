//! A conversation in progress. A lone request is a conversation of one turn.

use loadstone_plan::Phase;

use crate::Composed;
use crate::prepared::FRAMING_TOKENS;

/// Everything that a conversation's requests are derived from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Opening {
    /// The stage's place in the run.
    pub stage: u16,
    pub phase: Phase,
    /// Counted from 0 in each phase, over all workers and shards.
    pub index: u64,
    pub class: u16,
    pub turns: u16,
}

impl Opening {
    /// Unique within the stage: the index, or a negative number outside the measured phase.
    pub fn id(&self) -> i64 {
        match self.phase {
            Phase::Measured => self.index as i64,
            Phase::Warmup => !(2 * self.index) as i64,
            Phase::Cooldown => !(2 * self.index + 1) as i64,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Conversation {
    pub opening: Opening,
    /// The turn to send next, from 0.
    pub turn: u16,
    pub(crate) history: Vec<Exchange>,
}

/// An earlier turn. The user's side of it is made again from the seed.
#[derive(Clone, Debug)]
pub(crate) struct Exchange {
    pub turn: u16,
    /// JSON-escaped, as it came.
    pub reply: Vec<u8>,
    /// Both sides, by our count.
    pub tokens: u32,
    /// Both sides with their framing, by the server's count where it gave one.
    pub context_tokens: u32,
}

impl Conversation {
    pub fn new(opening: Opening) -> Conversation {
        Conversation { opening, turn: 0, history: Vec::new() }
    }

    pub fn turns_left(&self) -> u16 {
        self.opening.turns.saturating_sub(self.turn).saturating_sub(1)
    }

    /// The latest exchanges that fit in `room` tokens, and the tokens that they take.
    #[inline]
    pub(crate) fn history_within(&self, room: u64) -> (&[Exchange], u32) {
        let (mut first, mut context) = (self.history.len(), 0);
        while let Some(earlier) = first.checked_sub(1)
            && context + u64::from(self.history[earlier].context_tokens) <= room
        {
            (first, context) = (earlier, context + u64::from(self.history[earlier].context_tokens));
        }
        (&self.history[first..], context.try_into().unwrap_or(u32::MAX))
    }

    /// Adds the turn that was `sent` and its reply to the history. A turn that failed is left out of it.
    pub fn remember(&mut self, sent: &Composed, reply: &[u8], server_input: Option<u32>, output_tokens: u32) {
        self.history.drain(..usize::from(sent.dropped_turns));
        // A count that is missing, or too low to hold this turn, says nothing of its framing.
        let counted = server_input.and_then(|input| input.checked_sub(sent.earlier_context));
        let framed =
            counted.filter(|counted| *counted >= sent.turn_tokens).unwrap_or(sent.turn_tokens + FRAMING_TOKENS);
        self.history.push(Exchange {
            turn: self.turn,
            reply: reply.to_vec(),
            tokens: sent.turn_tokens.saturating_add(output_tokens),
            context_tokens: framed.saturating_add(output_tokens),
        });
    }
}
