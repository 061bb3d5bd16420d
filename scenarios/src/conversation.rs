//! A conversation in progress. A lone request is a conversation of one turn.

use loadstone_plan::Phase;

use crate::Composed;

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
        self.opening.turns - self.turn - 1
    }

    /// Adds the turn that was `sent` and its reply to the history. A turn that failed is left out of it.
    pub fn remember(&mut self, sent: &Composed, reply: &[u8], server_input: Option<u32>, output_tokens: u32) {
        self.history.drain(..usize::from(sent.dropped_turns));
        let counted = server_input.map_or(0, |input| input.saturating_sub(sent.earlier_context));
        self.history.push(Exchange {
            turn: self.turn,
            reply: reply.to_vec(),
            tokens: sent.turn_tokens.saturating_add(output_tokens),
            context_tokens: counted.max(sent.turn_tokens).saturating_add(output_tokens),
        });
    }
}
