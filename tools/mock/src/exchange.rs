//! Plays out one generation request in time: the wait for a slot, the tokens, and any fault.
//! What the bytes say is left to `api`.

use std::io;

use crate::{
    api::{Api, Piece, Reply},
    clock::{self, Nanos},
    faults::Fault,
    http::{self, Refusal},
    link::Link,
    log::Entry,
    queue::Place,
    request::Order,
    schedule::Schedule,
    state::State,
    witness::Witness,
};

/// No socket buffer takes more in one write, so collecting more would only cost memory.
const LARGEST_WRITE: usize = 4 << 20;

pub(crate) struct Job<'a> {
    pub order: Order,
    pub arrived: Nanos,
    pub entry: Option<Entry<'a>>,
}

pub(crate) struct Exchange<'a, 'link> {
    state: &'a State,
    link: &'a mut Link<'link>,
    witness: Witness<'a>,
    reply: Reply<'a>,
    fault: Option<Fault>,
    closing: bool,
    arrived: Nanos,
    /// The latest moment known to have passed, which spares a look at the clock for each token of a batch.
    passed: Nanos,
}

impl<'a, 'link> Exchange<'a, 'link> {
    pub fn new(state: &'a State, link: &'a mut Link<'link>, job: Job<'a>, closing: bool) -> Self {
        let Job { order, arrived, entry } = job;
        let fault = state.faults.borrow_mut().deal();
        let tokens = fault.map_or(order.output_tokens, |fault| fault.tokens_of(order.output_tokens));
        let witness = Witness::new(&state.stats, entry, arrived, order.stream);
        let reply = Reply {
            number: state.next_request_number(),
            created: arrived / 1_000_000_000,
            model: &state.options.models[order.model],
            quoted_model: &state.quoted_models[order.model],
            tokens,
            reasoning_tokens: if order.api == Api::Chat { state.options.reasoning.min(tokens) } else { 0 },
            stops_early: fault == Some(Fault::Short),
            reports_usage: !state.options.no_usage,
            order,
        };
        Self { state, link, witness, reply, fault, closing, arrived, passed: arrived }
    }

    pub async fn run(&mut self) -> io::Result<()> {
        match self.fault {
            Some(Fault::Status(status)) => return self.refuse(&injected(status)).await,
            Some(Fault::Reset) => return self.end(None).await,
            _ => {}
        }
        let Some(place) = Place::take(&self.state.queue, self.arrived) else {
            return self.refuse(&Refusal::new(503, "the queue is full")).await;
        };
        self.state.stats.borrow_mut().admitted(self.reply.order.prompt_tokens, self.state.in_flight());

        let last_due = if self.reply.order.stream { self.stream(&place).await? } else { self.whole(&place).await? };
        if matches!(self.fault, Some(Fault::Stall | Fault::StallMidway)) {
            return self.end(Some(place)).await;
        }
        // Before the last send, so that the client's next request finds the slot free.
        place.release(last_due);
        self.end(None).await
    }

    /// Writes a streamed reply, leaving its last bytes in the outbox. Returns when they were due.
    async fn stream(&mut self, place: &Place<'_>) -> io::Result<Nanos> {
        let options = &self.state.options;
        let has_events = !matches!(self.fault, Some(Fault::Stall | Fault::Empty));
        self.witness.status = Some(200);
        http::stream_head(&mut self.link.outbox, self.closing);
        if has_events && !options.buffer {
            self.reply.opening(&mut self.link.outbox);
        }
        let mut schedule = self.wait_for_slot(place).await?;
        if has_events && options.buffer {
            self.wait_until(schedule.clone().advance(self.reply.tokens)).await?;
            self.reply.opening(&mut self.link.outbox);
        }

        let sound = self.is_sound();
        let mut piece = Piece::default();
        while let Some(next) = self.reply.piece_after(&piece, options.tokens_per_chunk.get(), sound) {
            piece = next;
            self.wait_until(schedule.advance(piece.tokens)).await?;
            if self.link.outbox.len() > LARGEST_WRITE {
                self.send().await?;
            }
            self.reply.piece(&mut self.link.outbox, &piece);
            self.witness.unsent += piece.tokens;
        }

        match self.fault {
            None | Some(Fault::Short) => self.reply.closing(&mut self.link.outbox, &piece),
            Some(Fault::Error) => self.reply.error(&mut self.link.outbox, &piece, &injected(500)),
            _ => {}
        }
        if !self.is_cut_off() {
            self.link.outbox.extend_from_slice(http::LAST_CHUNK);
        }
        Ok(schedule.advance(0))
    }

    /// Leaves a reply that is not streamed in the outbox. Returns when it was due.
    async fn whole(&mut self, place: &Place<'_>) -> io::Result<Nanos> {
        // Embeddings and rankings have no tokens, and take as long as a first one.
        let due = self.wait_for_slot(place).await?.advance(self.reply.tokens.max(1));
        let mut body = match self.fault {
            Some(Fault::Error) => injected(500).body(),
            Some(Fault::Empty) => String::new(),
            _ => self.reply.whole().to_string(),
        }
        .into_bytes();
        let full_length = body.len();
        body.truncate(match self.fault {
            Some(Fault::Stall) => 0,
            Some(Fault::StallMidway | Fault::ResetMidway | Fault::Truncate) => full_length / 2,
            _ => full_length,
        });
        let promised = if self.is_cut_off() { full_length } else { body.len() };

        self.wait_until(due).await?;
        self.witness.status = Some(200);
        self.witness.unsent = if self.is_sound() { self.reply.tokens } else { 0 };
        http::sized_head(&mut self.link.outbox, 200, http::JSON, promised, self.closing);
        self.link.outbox.append(&mut body);
        Ok(due)
    }

    fn is_sound(&self) -> bool {
        matches!(self.fault, None | Some(Fault::Short))
    }

    /// Whether the HTTP body itself is left unfinished.
    fn is_cut_off(&self) -> bool {
        matches!(self.fault, Some(Fault::Stall | Fault::StallMidway | Fault::ResetMidway))
    }

    async fn wait_for_slot(&mut self, place: &Place<'_>) -> io::Result<Schedule> {
        let start = match place.start() {
            Some(start) => start,
            None => {
                self.send().await?;
                self.link.unless_closed(place.started()).await?
            }
        };
        Ok(Schedule::new(&self.state.options, self.reply.number, start))
    }

    /// Sends the outbox only if there is time to wait, so whatever is due together shares a write.
    async fn wait_until(&mut self, due: Nanos) -> io::Result<()> {
        if due > self.passed {
            self.passed = clock::now();
        }
        if due > self.passed {
            self.send().await?;
            self.link.unless_closed(self.state.timers.sleep_until(due)).await?;
            self.passed = due;
        }
        Ok(())
    }

    async fn send(&mut self) -> io::Result<()> {
        self.witness.sending();
        self.link.flush().await
    }

    async fn refuse(&mut self, refusal: &Refusal) -> io::Result<()> {
        self.witness.status = Some(refusal.status);
        self.witness.write_log();
        refusal.write(&mut self.link.outbox, self.closing);
        self.link.flush().await
    }

    /// Sends the last bytes, after the log line, so that a client with a reply can always find its line.
    /// A stalled request keeps its slot for as long as it keeps its client.
    async fn end(&mut self, stalled: Option<Place<'_>>) -> io::Result<()> {
        self.witness.sending();
        self.witness.write_log();
        self.link.flush().await?;
        match self.fault {
            _ if stalled.is_some() => self.link.stall().await?,
            Some(Fault::Reset | Fault::ResetMidway) => self.link.reset()?,
            _ if self.is_sound() => self.witness.completed(),
            _ => {}
        }
        Ok(())
    }
}

fn injected(status: u16) -> Refusal {
    Refusal::new(status, "injected fault")
}
