//! A plan's traffic, made ready to send: files read, words found and media encoded.

use anyhow::{Context, ensure};
use loadstone_datasets::{Skipped, Trace, TraceOptions, load_trace};
use loadstone_plan::{Checked, Class, Frames, Nanos, Phase, Replay, Shape, Stage};
use loadstone_protocol::request::{MediaKind, Settings, Template};

use crate::corpus::Corpus;
use crate::media::Media;
use crate::random::{Key, Purpose};
use crate::rows::{self, Rows};
use crate::vocabulary::Vocabulary;
use crate::{Conversation, Opening, Tokenizer};

/// Traces count images but give no size.
const TRACE_IMAGE: Frames = Frames { width: 512, height: 512, count: 0 };

pub struct Workload {
    pub(crate) seed: Key,
    pub(crate) classes: Vec<Prepared>,
    pub(crate) words: Vocabulary,
    pub(crate) ids: Option<Vocabulary>,
    pub(crate) trace: Option<Trace>,
    pub(crate) block_tokens: u32,
    /// Where each class's share of 0 to 1 ends.
    class_ends: Vec<f64>,
    tokenizer: Option<Tokenizer>,
}

pub(crate) struct Prepared {
    pub class: Class,
    /// Asks for exactly the output length.
    pub forced: Template,
    /// Lets the model stop, for rows that give no length.
    pub natural: Template,
    pub corpus: Option<Corpus>,
    pub rows: Option<Rows>,
    pub batch_bodies: Vec<Vec<u8>>,
    pub images: Option<Media>,
    /// Video and audio, each with its number of files.
    pub other_media: Vec<(Media, u32)>,
    /// Tokens that the server adds around a prompt.
    pub overhead: u32,
    mean_turns: f64,
}

impl Workload {
    pub fn load(checked: &Checked) -> anyhow::Result<Workload> {
        let tokenizer = checked.plan.client.tokenizer.as_deref().map(Tokenizer::load).transpose()?;
        Workload::with_tokenizer(checked, tokenizer)
    }

    /// Reads and checks the plan's local files only, without its tokenizer. Returns what [`Workload::notes`] would.
    pub fn check_local_files(checked: &Checked) -> anyhow::Result<Vec<String>> {
        let local =
            |source: &Option<String>| source.as_deref().is_none_or(|source| !loadstone_datasets::is_remote(source));
        let mut checked = checked.clone();
        checked.classes.retain(|class| local(&class.dataset) && local(&class.corpus) && !class.token_ids);
        checked.plan.replay.trace.take_if(|source| loadstone_datasets::is_remote(source));
        Ok(Workload::with_tokenizer(&checked, None)?.notes())
    }

    fn with_tokenizer(checked: &Checked, tokenizer: Option<Tokenizer>) -> anyhow::Result<Workload> {
        let seed = Key(checked.seed);
        let needs_words = checked.classes.iter().any(|class| class.dataset.is_none() || class.prefix_tokens.is_some());
        let found = tokenizer.as_ref().filter(|_| needs_words).map(Vocabulary::from_tokenizer).transpose()?;
        let (words, ids) = found.map_or_else(|| (Vocabulary::common(), None), |(words, ids)| (words, Some(ids)));
        ensure!(
            ids.is_some() || checked.classes.iter().all(|class| !class.token_ids),
            "--token-ids needs --tokenizer, to know which ids are ordinary words"
        );
        let options = trace_options(&checked.plan.replay);
        let trace = checked.plan.replay.trace.as_deref().map(|source| load_trace(source, &options)).transpose()?;
        let traced_images =
            trace.as_ref().is_some_and(|trace| (0..trace.len()).any(|index| trace.row(index).images > 0));
        let prepare = |(index, class): (usize, &Class)| {
            Prepared::new(class.clone(), tokenizer.as_ref(), seed.of(Purpose::Order).child(index as u64), traced_images)
        };
        let classes = checked.classes.iter().enumerate().map(prepare).collect::<anyhow::Result<Vec<_>>>()?;
        let total: f64 = classes.iter().map(|prepared| prepared.class.weight).sum();
        let ends = classes.iter().scan(0.0, |end, prepared| {
            *end += prepared.class.weight / total;
            Some(*end)
        });
        let class_ends = ends.collect();
        Ok(Workload { seed, classes, words, ids, trace, block_tokens: options.block_tokens, class_ends, tokenizer })
    }

    pub fn tokenizer(&self) -> Option<&Tokenizer> {
        self.tokenizer.as_ref()
    }

    pub fn classes(&self) -> impl ExactSizeIterator<Item = &Class> {
        self.classes.iter().map(|prepared| &prepared.class)
    }

    #[inline]
    pub fn class(&self, index: u16) -> &Class {
        &self.classes[usize::from(index)].class
    }

    /// Puts what the probe found in force: the settings that the server takes, and the tokens that it adds.
    pub fn adapt(&mut self, class: u16, settings: Settings, overhead: Option<u32>) -> anyhow::Result<()> {
        let prepared = &mut self.classes[usize::from(class)];
        prepared.class.settings = settings;
        prepared.overhead = overhead.unwrap_or(0);
        if prepared.class.exact_input {
            let added =
                overhead.context("--exact-input needs the server's own count of the probe, and there is none")?;
            let asked = prepared.class.input.map_or(u32::MAX, |input| input.typical());
            ensure!(
                asked > added,
                "--exact-input: the server adds {added} tokens to a prompt, so ask for more than {asked}"
            );
        }
        prepared.render()
    }

    /// What the prompts are, which matters to speculative decoding.
    pub fn prompt_kind(&self, class: u16) -> String {
        let prepared = &self.classes[usize::from(class)];
        match (&prepared.rows, &prepared.corpus) {
            (Some(rows), _) => format!("dataset ({})", rows.format),
            (_, Some(_)) => "corpus".into(),
            _ if prepared.class.token_ids => "random token ids".into(),
            _ if self.tokenizer.is_some() => "random words".into(),
            _ => "random common words".into(),
        }
    }

    /// What was read from files, and what of it was left out.
    pub fn notes(&self) -> Vec<String> {
        let left_out = |skipped: &[Skipped]| -> String {
            skipped.iter().map(|Skipped { reason, rows }| format!("; {rows} skipped: {reason}")).collect()
        };
        let trace = self.trace.iter().map(|trace| {
            let span = Nanos(trace.row(trace.len() - 1).at_ns as i64).as_secs();
            let rate = if span > 0.0 {
                format!(", {:.3} requests/s at speed 1", trace.len() as f64 / span)
            } else {
                String::new()
            };
            format!(
                "The trace ({}) has {} rows over {span:.3} s{rate}{}.",
                trace.format,
                trace.len(),
                left_out(&trace.skipped)
            )
        });
        let datasets = self.classes.iter().filter_map(|prepared| {
            let (rows, source) = (prepared.rows.as_ref()?, prepared.class.dataset.as_ref()?);
            Some(format!(
                "The dataset {source} ({}) has {} rows to send{}.",
                rows.format,
                rows.len(),
                left_out(&rows.skipped)
            ))
        });
        trace.chain(datasets).collect()
    }

    /// The number of conversations after which every dataset has been used once; `None` with generated prompts.
    pub fn dataset_rows(&self) -> Option<u64> {
        self.classes
            .iter()
            .map(|prepared| prepared.rows.as_ref().map(Rows::len))
            .try_fold(0, |most, rows| Some(rows?.max(most)))
    }

    /// Requests in a conversation, on average.
    pub fn mean_turns(&self) -> f64 {
        let weighted = self.classes.iter().map(|prepared| prepared.class.weight * prepared.mean_turns);
        weighted.sum::<f64>() / self.classes().map(|class| class.weight).sum::<f64>()
    }

    /// The number of turns, if every conversation has the same.
    pub(crate) fn fixed_turns(&self) -> Option<u16> {
        let turns = self.classes.first()?.mean_turns;
        let fixed = |prepared: &Prepared| prepared.mean_turns == turns && (prepared.rows.is_none() || turns == 1.0);
        self.classes.iter().all(fixed).then_some(turns as u16)
    }

    /// Requests per second that a stage asks for on average; `None` where the server sets the pace.
    pub fn requested_rate(&self, stage: &Stage) -> Option<f64> {
        match stage.shape {
            Shape::Rate { rate, ramp_to, .. } => Some(rate.midpoint(ramp_to.unwrap_or(rate))),
            Shape::Trace { .. } => {
                let dues = self.trace_dues(stage).filter(|due| *due >= stage.warmup);
                let (count, first, last) = dues.fold((0.0, Nanos::NEVER, Nanos::ZERO), |(count, first, _), due| {
                    (count + 1.0, first.min(due), due)
                });
                (last > first).then(|| (count - 1.0) / (last - first).as_secs())
            }
            Shape::AllAtOnce | Shape::Concurrency { .. } => None,
        }
    }

    /// The most requests that a stage has due within one `window`, on average for random arrivals.
    pub fn most_due_within(&self, stage: &Stage, window: Nanos) -> u64 {
        let most = match stage.shape {
            Shape::Rate { rate, ramp_to, burst, .. } => {
                ((rate.max(ramp_to.unwrap_or(0.0)) * window.as_secs()).ceil() as u64).max(burst.into())
            }
            Shape::AllAtOnce => self.dataset_rows().filter(|_| stage.requests.is_none()).unwrap_or(u64::MAX),
            Shape::Concurrency { users, .. } => users.into(),
            Shape::Trace { .. } => {
                let mut behind = self.trace_dues(stage).enumerate().peekable();
                let counts = self.trace_dues(stage).enumerate().map(|(index, due)| {
                    while behind.next_if(|(_, earlier)| *earlier + window < due).is_some() {}
                    (index + 1 - behind.peek().map_or(index, |(first, _)| *first)) as u64
                });
                counts.max().unwrap_or(0)
            }
        };
        most.min(stage.requests.unwrap_or(u64::MAX)).min(stage.max_in_flight.map_or(u64::MAX, u64::from))
    }

    /// The time of a trace's row within a stage that replays it.
    pub(crate) fn trace_due(&self, index: u64, speed: f64) -> Option<Nanos> {
        let trace = self.trace.as_ref().filter(|trace| index < trace.len() as u64)?;
        Some(Nanos((trace.row(index as usize).at_ns as f64 / speed) as i64))
    }

    fn trace_dues(&self, stage: &Stage) -> impl Iterator<Item = Nanos> {
        let speed = if let Shape::Trace { speed } = stage.shape { speed } else { 1.0 };
        let (end, warmup) = (stage.warmup + stage.duration.unwrap_or(Nanos::NEVER), stage.warmup);
        let mut left = stage.requests.unwrap_or(u64::MAX) as i128;
        (0..).map_while(move |index| {
            let due = self.trace_due(index, speed).filter(|due| *due < end)?;
            left -= i128::from(due >= warmup);
            (left >= 0).then_some(due)
        })
    }

    /// The key of a phase's stream of conversations.
    #[inline]
    pub(crate) fn stream(&self, stage: u16, phase: Phase) -> Key {
        self.seed.child(u64::from(stage) << 8 | phase as u64)
    }

    #[inline]
    pub(crate) fn key(&self, opening: &Opening, purpose: Purpose) -> Key {
        self.stream(opening.stage, opening.phase).of(purpose).child(opening.index)
    }

    /// The conversation at one place of a stage, with all the turns that it has.
    #[inline]
    pub(crate) fn opening(&self, stage: u16, phase: Phase, index: u64) -> Opening {
        let mut opening = Opening { stage, phase, index, class: 0, turns: 1 };
        if let [ends @ .., _] = &self.class_ends[..]
            && !ends.is_empty()
        {
            let drawn = self.key(&opening, Purpose::Class).fraction();
            opening.class = ends.partition_point(|end| *end <= drawn) as u16;
        }
        let prepared = &self.classes[usize::from(opening.class)];
        opening.turns = match &prepared.rows {
            Some(rows) => rows::turns(rows.row(rows.position(&opening))),
            None => prepared.class.turns.unwrap_or(1),
        };
        opening
    }

    /// The wait after the conversation's current turn.
    #[inline]
    pub fn think_time(&self, conversation: &Conversation) -> Nanos {
        let Some(pause) = self.class(conversation.opening.class).think_time else { return Nanos::ZERO };
        let fraction = self.key(&conversation.opening, Purpose::Think).child(conversation.turn).fraction();
        pause.shortest + Nanos::from_secs((pause.longest - pause.shortest).as_secs() * fraction)
    }

    /// The header that names a class's conversations, if it has one.
    pub fn session_header(&self, class: u16) -> Option<&str> {
        let prepared = &self.classes[usize::from(class)];
        prepared.class.session_header.as_deref().or((prepared.mean_turns > 1.0).then_some("x-session-id"))
    }

    /// A conversation's id for that header: the same in each turn, and in no other conversation or run.
    pub fn session_id(&self, opening: &Opening) -> u64 {
        self.key(opening, Purpose::Session).0
    }
}

impl Prepared {
    fn new(
        mut class: Class,
        tokenizer: Option<&Tokenizer>,
        order: Key,
        traced_images: bool,
    ) -> anyhow::Result<Prepared> {
        let rows = class.dataset.clone().map(|source| Rows::load(&source, &mut class, tokenizer, order)).transpose()?;
        ensure!(
            !traced_images || MediaKind::Image.frame(class.api()).is_some(),
            "the trace has images, which the {} API does not take: give --api chat",
            class.api()
        );
        let images = class.images.or(traced_images.then_some(TRACE_IMAGE));
        let video = class.video.map(|frames| Ok((Media::picture(MediaKind::Video, frames)?, frames.count)));
        let audio = class.audio.map(|length| Ok((Media::sound(length)?, 1)));
        let template = Template::new(&class.settings);
        let mut prepared = Prepared {
            forced: template.clone(),
            natural: template,
            corpus: class.corpus.as_deref().map(|source| Corpus::load(source, tokenizer)).transpose()?,
            rows,
            batch_bodies: Vec::new(),
            images: images.map(|frames| Media::picture(MediaKind::Image, frames)).transpose()?,
            other_media: video.into_iter().chain(audio).collect::<anyhow::Result<_>>()?,
            overhead: 0,
            mean_turns: class.turns.unwrap_or(1).into(),
            class,
        };
        prepared.render()?;
        Ok(prepared)
    }

    /// Brings what is derived from the class's settings and overhead up to date.
    fn render(&mut self) -> anyhow::Result<()> {
        self.forced = Template::new(&self.class.settings);
        self.natural = Template::new(&Settings { ignore_eos: false, ..self.class.settings.clone() });
        let room = self.room().saturating_sub(self.class.prefix_tokens.unwrap_or(0));
        ensure!(
            room >= 2,
            "--context-limit leaves no room beside the prefix and the server's own {} tokens",
            self.overhead
        );
        if let Some(rows) = &mut self.rows {
            rows.fit(room)?;
            self.mean_turns = rows.mean_turns();
            self.batch_bodies = rows.batch_bodies(&self.class);
        }
        Ok(())
    }

    /// Tokens that our text and the output may take together.
    pub fn room(&self) -> u32 {
        self.class.context_limit.map_or(u32::MAX, |limit| limit.saturating_sub(self.overhead))
    }
}

fn trace_options(replay: &Replay) -> TraceOptions {
    let nanos = |time: Nanos| time.0 as u64;
    TraceOptions {
        from_ns: replay.trace_from.map_or(0, nanos),
        until_ns: replay.trace_until.map(nanos),
        block_tokens: replay.trace_block_tokens.unwrap_or(TraceOptions::default().block_tokens),
        time_unit_ns: replay.trace_time_unit.map(nanos),
    }
}
