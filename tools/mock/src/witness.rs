//! Notes when one request's tokens really left, for `/stats` and `--log`.

use std::cell::RefCell;

use crate::{
    clock::{self, Nanos},
    log::Entry,
    stats::Stats,
};

pub(crate) struct Witness<'a> {
    stats: &'a RefCell<Stats>,
    entry: Option<Entry<'a>>,
    arrived: Nanos,
    streamed: bool,
    first_token: Option<Nanos>,
    last_send: Nanos,
    sent: u32,
    /// Tokens in the outbox, which the next send will carry.
    pub unsent: u32,
    /// Of the head, once there is one.
    pub status: Option<u16>,
}

impl<'a> Witness<'a> {
    pub fn new(stats: &'a RefCell<Stats>, entry: Option<Entry<'a>>, arrived: Nanos, streamed: bool) -> Self {
        stats.borrow_mut().arrived(arrived);
        Self { stats, entry, arrived, streamed, first_token: None, last_send: 0, sent: 0, unsent: 0, status: None }
    }

    /// Call just before a send: on loopback the client has the bytes before the call returns.
    pub fn sending(&mut self) {
        let (now, tokens) = (clock::now(), std::mem::take(&mut self.unsent));
        let mut stats = self.stats.borrow_mut();
        if self.streamed && tokens > 0 && self.first_token.is_none() {
            self.first_token = Some(now);
            stats.ttft.record(now.saturating_sub(self.arrived));
        }
        self.last_send = now;
        self.sent += tokens;
        stats.sent(tokens);
        if let Some(entry) = &mut self.entry {
            entry.sent(tokens, now);
        }
    }

    /// The last send completed a sound reply.
    pub fn completed(&self) {
        let mut stats = self.stats.borrow_mut();
        stats.e2e.record(self.last_send.saturating_sub(self.arrived));
        if let (Some(first), 2..) = (self.first_token, self.sent) {
            stats.tpot.record(self.last_send.saturating_sub(first) / u64::from(self.sent - 1));
        }
    }

    /// Does nothing the second time.
    pub fn write_log(&mut self) {
        if let Some(entry) = self.entry.take() {
            entry.write(self.status);
        }
    }
}

/// A request whose client hung up is logged with the tokens that it got.
impl Drop for Witness<'_> {
    fn drop(&mut self) {
        self.write_log();
    }
}
