//! What the user sees while a run goes, and the signals by which they end it.

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use indicatif::{ProgressBar, ProgressStyle};
use loadstone_engine::{Live, Observer};
use loadstone_plan::Nanos;
use loadstone_report::numbers::count;
use loadstone_results::Stop;
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

use crate::exit::Exit;

/// Between lines, where there is no terminal to redraw.
const LOG_EVERY: Nanos = Nanos::millis(5000);
const BAR_STEPS: u64 = 1000;

/// To standard output. A reader that has gone away must not cost the result.
pub fn print(text: &str) {
    std::io::stdout().write_all(text.as_bytes()).ok();
}

/// A line to standard error.
pub fn warn(line: &str) {
    writeln!(std::io::stderr(), "{line}").ok();
}

/// Ends the process on SIGINT or SIGTERM for as long as the flag is set. As a container's first process it
/// would otherwise ignore them.
pub fn exit_on_signals() -> std::io::Result<Arc<AtomicBool>> {
    let enabled = Arc::new(AtomicBool::new(true));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_shutdown(signal, Exit::Signal(signal as u8).code().into(), enabled.clone())?;
    }
    Ok(enabled)
}

pub struct Console {
    exits_at_once: Arc<AtomicBool>,
    signal: Arc<AtomicUsize>,
    /// `None` between stages, and without a terminal.
    bar: Option<ProgressBar>,
    /// The stage that was last shown, and when it is next due a line.
    shown: Option<(u16, Nanos)>,
    pub said: Vec<String>,
}

impl Console {
    pub fn new() -> std::io::Result<Console> {
        let signal = Arc::new(AtomicUsize::new(0));
        for number in [SIGINT, SIGTERM] {
            flag::register_usize(number, signal.clone(), number as usize)?;
        }
        // Handled, a limit on file size is an error that can be reported rather than the end of the process.
        flag::register(SIGXFSZ, Arc::default())?;
        Ok(Console { exits_at_once: exit_on_signals()?, signal, bar: None, shown: None, said: Vec::new() })
    }

    /// From now on a signal is only noted, so that what has been measured can be written.
    pub fn defer_signals(&self) {
        self.exits_at_once.store(false, Relaxed);
    }

    pub fn signal(&self) -> Option<u8> {
        Some(self.signal.load(Relaxed) as u8).filter(|signal| *signal > 0)
    }

    pub fn clear(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}

impl Observer for Console {
    fn say(&mut self, message: &str) {
        self.clear();
        warn(&format!("Note: {message}"));
        self.said.push(message.to_owned());
    }

    fn observe(&mut self, live: &Live<'_>) -> Option<Stop> {
        let (load, requests) = (&live.start.load, live.tally.requests());
        let title = format!("Stage {} ({})", live.number + 1, load.shape);
        let figures = format!(
            "{:.0} s: {} ok, {} failed, {} in flight, {} sent/s",
            live.elapsed.as_secs(),
            count(requests.succeeded),
            count(requests.failed),
            count(live.second.in_flight),
            count(live.second.sent)
        );
        if std::io::stderr().is_terminal() {
            let by_time = load
                .duration
                .map(|duration| live.elapsed.as_secs() / (load.warmup + duration + load.cooldown).as_secs());
            let by_count = load.requests.map(|limit| requests.scheduled as f64 / limit as f64);
            let done = by_time.unwrap_or(0.0).max(by_count.unwrap_or(0.0));
            let bar = self.bar.get_or_insert_with(|| {
                let style =
                    ProgressStyle::with_template("{prefix} [{bar:24}] {wide_msg}").expect("the template is a constant");
                ProgressBar::new(BAR_STEPS).with_style(style.progress_chars("=> "))
            });
            bar.set_prefix(title);
            bar.set_position((done * BAR_STEPS as f64) as u64);
            bar.set_message(figures);
        } else if self.shown.is_none_or(|(stage, _)| stage != live.number) {
            warn(&format!("{title} begins"));
            self.shown = Some((live.number, LOG_EVERY));
        } else if self.shown.is_some_and(|(_, due)| live.elapsed >= due) {
            warn(&format!("{title} {figures}"));
            self.shown = Some((live.number, live.elapsed + LOG_EVERY));
        }
        None
    }

    fn telemetry(&mut self, _: bool) -> Vec<(std::time::Instant, loadstone_results::telemetry::Reading)> {
        Vec::new()
    }

    fn interrupted(&self) -> bool {
        self.signal().is_some()
    }
}
