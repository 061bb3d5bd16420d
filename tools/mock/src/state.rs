//! What all connections share. There is one thread, so cells are enough.

use std::{
    cell::{Cell, RefCell},
    num::NonZeroUsize,
    sync::Arc,
};

use anyhow::Context;
use rustls::ServerConfig;
use serde_json::json;

use crate::{Options, clock::Timers, faults::Dealer, log::Log, queue::Queue, slots::Slots, stats::Stats, tls};

/// The part of the state that can fail to load. It is made before the server moves to its thread.
pub(crate) struct Setup {
    pub options: Options,
    tls: Option<Arc<ServerConfig>>,
    log: Option<Log>,
    faults: Dealer,
    timers: Timers,
}

impl Setup {
    pub fn load(options: Options) -> anyhow::Result<Self> {
        Ok(Self {
            faults: Dealer::new(&options.faults, options.fault_after)?,
            tls: tls::configure(&options)?,
            log: options.log.as_deref().map(Log::open).transpose()?,
            timers: Timers::new().context("cannot create a timer")?,
            options,
        })
    }
}

pub(crate) struct State {
    pub options: Options,
    /// `--model`, as JSON strings.
    pub quoted_models: Vec<String>,
    pub tls: Option<Arc<ServerConfig>>,
    pub log: Option<Log>,
    pub faults: RefCell<Dealer>,
    pub timers: Timers,
    pub queue: Queue,
    pub stats: RefCell<Stats>,
    /// Every read lands here first, so that a waiting connection holds no more than it was sent.
    pub scratch: RefCell<Vec<u8>>,
    requests: Cell<u64>,
}

impl State {
    pub fn new(Setup { options, tls, log, faults, timers }: Setup) -> Self {
        Self {
            quoted_models: options.models.iter().map(|model| json!(model).to_string()).collect(),
            tls,
            log,
            faults: faults.into(),
            timers,
            queue: Slots::new(options.slots.map(NonZeroUsize::get), options.queue).into(),
            stats: Stats::new().into(),
            scratch: vec![0; 256 << 10].into(),
            requests: 0.into(),
            options,
        }
    }

    pub fn next_request_number(&self) -> u64 {
        self.requests.replace(self.requests.get() + 1)
    }

    pub fn in_flight(&self) -> usize {
        let slots = self.queue.borrow();
        slots.running() + slots.waiting()
    }
}
