//! Writes the body of a conversation's next request.

use loadstone_datasets::{Sample, Text, TraceRow, Turn};
use loadstone_plan::Length;
use loadstone_protocol::Api;
use loadstone_protocol::request::{BodyWriter, Role, Settings, Template};

use crate::lengths::draw;
use crate::random::{Key, Purpose};
use crate::vocabulary::TextId;
use crate::workload::Prepared;
use crate::{Conversation, Opening, Workload};

/// For a row with no output length, where the API needs a limit or defaults to a tiny one.
const FALLBACK_MAX_TOKENS: u32 = 1024;
/// Kept free under a context limit for the marks that a chat template puts around a new turn.
const TURN_FRAMING_TOKENS: u32 = 16;

/// What a request holds, by our own count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Composed {
    pub prompt_tokens: u32,
    /// The part of the prompt that earlier requests have too.
    pub shared_tokens: u32,
    /// The output length asked for.
    pub max_tokens: Option<u32>,
    /// Documents to embed or rank.
    pub inputs: u32,
    /// The context limit cut the history, the prompt or the output.
    pub trimmed: bool,
    pub(crate) dropped_turns: u16,
    pub(crate) turn_tokens: u32,
    /// What precedes this turn's text, by the server's count as far as it is known.
    pub(crate) earlier_context: u32,
}

/// One conversation's texts and lengths.
struct Script<'a> {
    workload: &'a Workload,
    prepared: &'a Prepared,
    opening: Opening,
    /// The stream that this conversation's draws come from.
    stream: Key,
    source: Source<'a>,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Drawn { input: Length, output: Option<Length> },
    Traced(TraceRow),
    Recorded { system: Option<&'a Text>, turns: &'a [Turn] },
}

/// The lengths of one turn, within the context limit.
struct Lengths {
    input: u32,
    output: Option<u32>,
    cut: bool,
}

impl Workload {
    /// Appends the body to `out`. The same conversation always gives the same bytes.
    #[inline]
    pub fn compose(&self, conversation: &Conversation, out: &mut Vec<u8>) -> Composed {
        let opening = conversation.opening;
        let prepared = &self.classes[usize::from(opening.class)];
        let source = match (&prepared.rows, &self.trace) {
            (Some(rows), _) => {
                let position = rows.position(&opening);
                match &rows.row(position).sample {
                    Sample::Conversation { system, turns } => Source::Recorded { system: system.as_ref(), turns },
                    Sample::TokenIds { ids, output_tokens } => {
                        return self.recorded_ids(&opening, ids, *output_tokens, out);
                    }
                    Sample::Request { input_tokens, .. } => {
                        out.extend_from_slice(&prepared.batch_bodies[position]);
                        return Composed { prompt_tokens: *input_tokens, inputs: 1, ..Composed::default() };
                    }
                }
            }
            (_, Some(trace)) => Source::Traced(trace.row(opening.index as usize)),
            _ => {
                Source::Drawn { input: prepared.class.input.unwrap_or(Length::fixed(1)), output: prepared.class.output }
            }
        };
        let script =
            Script { workload: self, prepared, opening, stream: self.stream(opening.stage, opening.phase), source };
        script.write(conversation, &prepared.forced, out)
    }

    /// A short request of a class's kind, with `settings` for its own, from a stream that no stage uses.
    pub fn compose_probe(&self, class: u16, settings: &Settings, attempt: u64, out: &mut Vec<u8>) -> Composed {
        let prepared = &self.classes[usize::from(class)];
        // Without a tokenizer the probe is also the check of our words, which a longer one does better.
        let longest = if self.tokenizer().is_some() { 32 } else { 256 };
        let input = Length::fixed(prepared.class.input.map_or(32, |input| input.typical().min(longest)));
        // OpenAI's Responses API refuses a limit under 16.
        let output =
            settings.api.generates().then_some(Length::fixed(if settings.api == Api::Responses { 16 } else { 2 }));
        let opening = Opening { stage: u16::MAX, index: attempt, class, turns: 1, ..Opening::default() };
        let script = Script {
            workload: self,
            prepared,
            opening,
            stream: self.seed.of(Purpose::Probe),
            source: Source::Drawn { input, output },
        };
        script.write(&Conversation::new(opening), &Template::new(settings), out)
    }

    fn recorded_ids(&self, opening: &Opening, ids: &[u32], recorded: Option<u32>, out: &mut Vec<u8>) -> Composed {
        let prepared = &self.classes[usize::from(opening.class)];
        let asked =
            prepared.class.output.map(|length| draw(&length, || self.key(opening, Purpose::Lengths))).or(recorded);
        let room = prepared.room() - ids.len() as u32;
        let max_tokens = asked.map(|asked| asked.min(room));
        prepared.begin(&prepared.forced, max_tokens, room, out).finish_with_ids(|out| {
            for id in ids {
                out.extend_from_slice(itoa::Buffer::new().format(*id).as_bytes());
                out.push(b',');
            }
            out.pop_if(|last| *last == b',');
        });
        Composed { prompt_tokens: ids.len() as u32, max_tokens, trimmed: max_tokens != asked, ..Composed::default() }
    }
}

impl Prepared {
    /// `room` bounds a reply whose length is left to the model.
    #[inline]
    fn begin<'o>(&self, forced: &Template, length: Option<u32>, room: u32, out: &'o mut Vec<u8>) -> BodyWriter<'o> {
        match (length, self.class.api()) {
            (Some(_), _) | (_, Api::Embeddings | Api::Rerank) => forced.begin(out, length),
            (None, Api::Completions | Api::Messages) => self.natural.begin(out, Some(FALLBACK_MAX_TOKENS.min(room))),
            (None, Api::Chat | Api::Responses) => self.natural.begin(out, self.class.context_limit.map(|_| room)),
        }
    }
}

impl Script<'_> {
    fn write(&self, conversation: &Conversation, template: &Template, out: &mut Vec<u8>) -> Composed {
        let class = &self.prepared.class;
        if !class.api().generates() {
            return self.write_documents(template.begin(out, None));
        }
        let Lengths { input, output, cut } = self.lengths(conversation.turn);
        let lead = self.lead_tokens();
        let (mut history, room) = (&conversation.history[..], self.prepared.room() - lead - input);
        let mut context = history.iter().fold(0, |sum: u32, exchange| sum.saturating_add(exchange.context_tokens));
        while let [oldest, later @ ..] = history
            && context.saturating_add(TURN_FRAMING_TOKENS + output.unwrap_or(1)) > room
        {
            (history, context) = (later, context.saturating_sub(oldest.context_tokens));
        }
        let dropped_turns = (conversation.history.len() - history.len()) as u16;
        let framing = if history.is_empty() { 0 } else { TURN_FRAMING_TOKENS };
        let mut body = self.prepared.begin(template, output, room.saturating_sub(context + framing), out);
        if class.token_ids {
            body.finish_with_ids(|out| self.write_turn(out, 0, input, true));
        } else {
            // Media come before a message's text, and a dataset's prompt is the user's own: both keep the lead apart.
            let lead_apart = self.has_media() || matches!(self.source, Source::Recorded { .. });
            if lead_apart && lead > 0 {
                body.text(Role::System, |out| self.write_lead(out));
            }
            let earlier = history
                .iter()
                .map(|exchange| (exchange.turn, self.lengths(exchange.turn).input, Some(&exchange.reply)));
            for (place, (turn, tokens, reply)) in earlier.chain([(conversation.turn, input, None)]).enumerate() {
                let text = |out: &mut Vec<u8>| self.write_turn(out, turn, tokens, place == 0 && !lead_apart);
                if turn == 0 && self.has_media() {
                    body.media_and_text(|out| self.write_media(out), text);
                } else {
                    body.text(Role::User, text);
                }
                if let Some(reply) = reply {
                    body.text(Role::Assistant, |out| out.extend_from_slice(reply));
                }
            }
            body.finish();
        }
        let remembered = history.iter().fold(0, |sum: u32, exchange| sum.saturating_add(exchange.tokens));
        let shared_before = match self.source {
            Source::Traced(row) => row.shared_tokens.min(input),
            _ if conversation.turn == 0 => self.shared_by_ratio(input),
            _ if dropped_turns == 0 => remembered,
            _ => 0,
        };
        Composed {
            prompt_tokens: remembered.saturating_add(lead + input),
            shared_tokens: shared_before.saturating_add(self.prefix_tokens()),
            max_tokens: output,
            inputs: 1,
            trimmed: cut || dropped_turns > 0,
            dropped_turns,
            turn_tokens: input,
            earlier_context: context.saturating_add(self.prepared.overhead + lead),
        }
    }

    /// An embeddings or rerank request. Each document is drawn as a turn of its own would be.
    fn write_documents(&self, mut body: BodyWriter<'_>) -> Composed {
        let class = &self.prepared.class;
        let mut composed = Composed { inputs: class.batch_size.unwrap_or(1), ..Composed::default() };
        if let Some(query) = class.query {
            let family = self.stream.of(Purpose::Text).child(u32::MAX);
            body.text(Role::User, |out| {
                self.write_text(out, TextId { family, serial: self.opening.index }, query.min, false)
            });
            composed.prompt_tokens += query.min;
        }
        for document in 0..composed.inputs {
            let index = self.opening.index * u64::from(composed.inputs) + u64::from(document);
            let opening = Opening { index, ..self.opening };
            let source = match (self.source, &self.prepared.rows) {
                (Source::Recorded { .. }, Some(rows)) => match &rows.row(rows.position(&opening)).sample {
                    Sample::Conversation { turns, .. } => Source::Recorded { system: None, turns },
                    _ => self.source,
                },
                _ => self.source,
            };
            let opening = if let Source::Traced(_) = source { self.opening } else { opening };
            let script = Script { opening, source, ..*self };
            let Lengths { input, cut, .. } = script.lengths(0);
            body.text(Role::User, |out| script.write_turn(out, 0, input, true));
            composed.prompt_tokens = composed.prompt_tokens.saturating_add(script.prefix_tokens() + input);
            composed.shared_tokens =
                composed.shared_tokens.saturating_add(script.prefix_tokens() + script.shared_by_ratio(input));
            composed.trimmed |= cut;
        }
        body.finish();
        composed
    }

    #[inline]
    fn lengths(&self, turn: u16) -> Lengths {
        let class = &self.prepared.class;
        let drawn = |length: Length, side: u64| {
            draw(&length, || {
                self.stream.of(Purpose::Lengths).child(self.opening.index).child(u64::from(turn) << 1 | side)
            })
        };
        let (input, output) = match self.source {
            Source::Drawn { input, output } => (drawn(input, 0), output.map(|length| drawn(length, 1))),
            Source::Traced(row) => (row.input_tokens, Some(row.output_tokens)),
            Source::Recorded { turns, .. } => {
                let recorded = &turns[usize::from(turn)];
                (recorded.prompt.tokens, class.output.map(|length| drawn(length, 1)).or(recorded.output_tokens))
            }
        };
        let output = output.filter(|_| class.api().generates());
        let added = if class.exact_input && turn == 0 { self.prepared.overhead } else { 0 };
        let input = input.saturating_sub(added).max(1);
        let room = self.prepared.room() - self.lead_tokens();
        // The prompt gives way first, down to half the room, unless it is the user's own text.
        let fitted_input = match self.source {
            Source::Recorded { .. } => input,
            _ => input.min(room - output.unwrap_or(0).min(room / 2)),
        };
        let fitted_output = output.map(|output| output.min(room - fitted_input));
        Lengths { input: fitted_input, output: fitted_output, cut: (fitted_input, fitted_output) != (input, output) }
    }

    fn is_probe(&self) -> bool {
        self.opening.stage == u16::MAX
    }

    fn prefix_tokens(&self) -> u32 {
        self.prepared.class.prefix_tokens.filter(|_| !self.is_probe()).unwrap_or(0)
    }

    fn shared_by_ratio(&self, input: u32) -> u32 {
        self.prepared.class.prefix_ratio.map_or(0, |ratio| (ratio.0 * f64::from(input)).round() as u32)
    }

    fn system(&self) -> Option<&Text> {
        if let Source::Recorded { system, .. } = self.source { system } else { None }
    }

    /// What stays at the front however much history is dropped.
    fn lead_tokens(&self) -> u32 {
        self.prefix_tokens() + self.system().map_or(0, |system| system.tokens)
    }

    fn write_lead(&self, out: &mut Vec<u8>) {
        self.write_text(out, self.prefix_id(), self.prefix_tokens(), false);
        if let Some(system) = self.system() {
            write_recorded(out, system, self.prefix_tokens() > 0);
        }
    }

    /// Shared by a stage and its warm-up, and by no other stage or class.
    fn prefix_id(&self) -> TextId {
        let groups = self.prepared.class.prefix_groups.unwrap_or(1);
        let group = self.stream.of(Purpose::Prefix).child(self.opening.index).fraction() * f64::from(groups);
        TextId { family: self.stage_key().child(self.opening.class), serial: group as u64 }
    }

    fn stage_key(&self) -> Key {
        self.workload.seed.of(Purpose::Prefix).child(self.opening.stage)
    }

    /// The user's text of one turn, after the shared prefix if it `leads`.
    #[inline]
    fn write_turn(&self, out: &mut Vec<u8>, turn: u16, tokens: u32, leads: bool) {
        let by_ratio = if turn == 0 { self.shared_by_ratio(tokens) } else { 0 };
        let shared = by_ratio + if leads { self.prefix_tokens() } else { 0 };
        if shared > 0 {
            self.write_text(out, self.prefix_id(), shared, false);
        }
        let (mut left, mut continues) = (tokens - by_ratio, shared > 0);
        match (self.source, &self.workload.trace) {
            (Source::Recorded { turns, .. }, _) => {
                return write_recorded(out, &turns[usize::from(turn)].prompt, continues);
            }
            (Source::Traced(_), Some(trace)) => {
                let family = self.stage_key().child(u64::MAX);
                for serial in trace.blocks(self.opening.index as usize) {
                    let block = left.min(self.workload.block_tokens);
                    self.write_text(out, TextId { family, serial }, block, continues);
                    (left, continues) = (left - block, true);
                }
            }
            _ => {}
        }
        let family = self.stream.of(Purpose::Text).child(turn);
        self.write_text(out, TextId { family, serial: self.opening.index }, left, continues);
    }

    #[inline]
    fn write_text(&self, out: &mut Vec<u8>, id: TextId, tokens: u32, continues: bool) {
        let Workload { words, ids, .. } = self.workload;
        match (&self.prepared.corpus, ids) {
            (Some(corpus), _) => corpus.write(words, out, id, tokens, continues),
            (_, Some(ids)) if self.prepared.class.token_ids => ids.write(out, id, tokens, continues),
            _ => words.write(out, id, tokens, continues),
        }
    }

    fn image_count(&self) -> u32 {
        match (self.prepared.class.images, self.source) {
            (Some(frames), _) => frames.count,
            (_, Source::Traced(row)) => row.images.into(),
            _ => 0,
        }
    }

    fn has_media(&self) -> bool {
        self.image_count() > 0 || !self.prepared.other_media.is_empty()
    }

    fn write_media(&self, out: &mut Vec<u8>) {
        let images = self.prepared.images.iter().map(|image| (image, self.image_count()));
        let others = self.prepared.other_media.iter().map(|(media, count)| (media, *count));
        for (place, (media, count)) in images.chain(others).enumerate() {
            let key = self.stream.of(Purpose::Media).child(self.opening.index).child(place as u64);
            media.write(out, self.prepared.class.api(), key, count);
        }
    }
}

fn write_recorded(out: &mut Vec<u8>, text: &Text, continues: bool) {
    if continues {
        out.push(b' ');
    }
    out.extend_from_slice(text.escaped.as_bytes());
}
