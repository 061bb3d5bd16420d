//! The live view on standard error: a dashboard on a terminal, plain lines anywhere else.
//!
//! A thread does the writing, so that a reader that stops reading holds up nothing else.

mod dashboard;
mod figures;
mod inline;

use std::env;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Sender, bounded, unbounded};
use loadstone_plan::Nanos;
use terminal_size::terminal_size_of;

use crate::{Snapshot, background};
pub use dashboard::Dashboard;

const LOG_EVERY: Nanos = Nanos::millis(5000);
/// For the thread to finish writing.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// Snapshots are dropped while this many orders wait.
const LONGEST_BACKLOG: usize = 8;

enum Order {
    Show(Arc<Snapshot>),
    Line(String),
    /// The sender is dropped once it is done.
    Clear(Sender<()>),
}

pub struct Screen {
    orders: Sender<Order>,
    /// Whether anything was ordered since the last clearing.
    used: bool,
}

impl Screen {
    pub fn on_stderr() -> io::Result<Screen> {
        let redraws = io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb");
        let styled = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let size = || terminal_size_of(io::stderr()).map_or((80, 24), |(columns, rows)| (columns.0, rows.0));
        if redraws { Screen::terminal(io::stderr(), size, styled) } else { Screen::log(io::stderr()) }
    }

    /// `size` gives the columns and rows, which may change.
    pub fn terminal(
        out: impl Write + Send + 'static,
        size: impl Fn() -> (u16, u16) + Send + 'static,
        styled: bool,
    ) -> io::Result<Screen> {
        Screen::start(out, inline::ERASE, move |now| {
            let (columns, rows) = size();
            inline::frame(now, columns, rows, styled)
        })
    }

    pub fn log(out: impl Write + Send + 'static) -> io::Result<Screen> {
        let (mut stage, mut due) = (None, LOG_EVERY);
        Screen::start(out, "", move |now| {
            if stage.replace(now.number) != Some(now.number) {
                due = LOG_EVERY;
                format!("{} begins\n", now.title())
            } else if now.elapsed >= due {
                due = Nanos((now.elapsed.0 / LOG_EVERY.0 + 1) * LOG_EVERY.0);
                figures::plain_line(now) + "\n"
            } else {
                String::new()
            }
        })
    }

    fn start(
        mut out: impl Write + Send + 'static,
        erase: &'static str,
        mut show: impl FnMut(&Snapshot) -> String + Send + 'static,
    ) -> io::Result<Screen> {
        let (orders, inbox) = unbounded();
        background::spawn("live view", move || {
            while let Ok(first) = inbox.recv() {
                // Held until nothing waits, so that after a stall no other text gets in before the clearing.
                let _turn = io::stderr().lock();
                for order in [first].into_iter().chain(inbox.try_iter()) {
                    let (text, _done) = match order {
                        Order::Show(now) => (show(&now), None),
                        Order::Line(line) => (format!("{erase}{line}\n"), None),
                        Order::Clear(done) => (erase.to_owned(), Some(done)),
                    };
                    // A reader that has gone away must not cost the result.
                    out.write_all(text.as_bytes()).ok();
                }
            }
        })?;
        Ok(Screen { orders, used: false })
    }

    /// Never waits.
    pub fn show(&mut self, now: Arc<Snapshot>) {
        if self.orders.len() < LONGEST_BACKLOG {
            self.order(Order::Show(now));
        }
    }

    /// Writes a line that stays, above the dashboard. Never waits.
    pub fn line(&mut self, line: String) {
        self.order(Order::Line(line));
    }

    /// Takes the dashboard away, and waits a moment until all is written, so that others can write.
    pub fn clear(&mut self) {
        if std::mem::take(&mut self.used) {
            let (done, wait) = bounded(0);
            self.orders.send(Order::Clear(done)).ok();
            wait.recv_timeout(LONGEST_WAIT).ok();
        }
    }

    fn order(&mut self, order: Order) {
        self.used = true;
        self.orders.send(order).ok();
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.clear();
    }
}
