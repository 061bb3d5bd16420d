//! The time, and timers finer than monoio's millisecond wheel: one timerfd for all sleepers.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    io,
    os::fd::AsFd,
    pin::Pin,
    task::{Context, Poll, Waker},
    time::{Duration, SystemTime},
};

use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::readiness::Watched;

/// A span, or a moment since the Unix epoch: the kernel stamps packets on the real-time clock.
pub(crate) type Nanos = u64;

pub(crate) const NEVER: Nanos = Nanos::MAX;

pub(crate) fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().try_into().unwrap_or(NEVER)
}

pub(crate) fn now() -> Nanos {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, nanos)
}

/// The deadline, then a serial number that tells equal deadlines apart.
type Key = (Nanos, u64);

pub(crate) struct Timers {
    alarm: TimerFd,
    alarm_due: Cell<Nanos>,
    last_rung: Cell<Nanos>,
    /// A map rather than a heap, so that an abandoned sleep can be taken out.
    sleepers: RefCell<BTreeMap<Key, Waker>>,
    serial: Cell<u64>,
}

impl Timers {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            alarm: TimerFd::new(ClockId::CLOCK_REALTIME, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?,
            alarm_due: Cell::new(NEVER),
            last_rung: Cell::new(0),
            sleepers: RefCell::default(),
            serial: Cell::new(0),
        })
    }

    /// Always lets other tasks run, even if `due` has passed.
    pub fn sleep_until(&self, due: Nanos) -> Sleep<'_> {
        Sleep { timers: self, key: (due, self.serial.replace(self.serial.get() + 1)), listed: false }
    }

    /// Wakes sleepers in the order of their deadlines. Returns only on an error.
    pub async fn run(&self) -> io::Result<()> {
        let mut alarm = Watched::new(self.alarm.as_fd().try_clone_to_owned()?)?;
        loop {
            alarm.readable().await?;
            let now = now();
            self.last_rung.set(now);
            let mut sleepers = self.sleepers.borrow_mut();
            while let Some(sleeper) = sleepers.first_entry().filter(|sleeper| sleeper.key().0 <= now) {
                sleeper.remove().wake();
            }
            self.set_alarm(sleepers.first_key_value().map_or(NEVER, |((due, _), _)| *due));
        }
    }

    /// Setting a timerfd also clears its readiness, so it is never read.
    fn set_alarm(&self, due: Nanos) {
        self.alarm_due.set(due);
        let expiration = Expiration::OneShot(Duration::from_nanos(due).into());
        self.alarm.set(expiration, TimerSetTimeFlags::TFD_TIMER_ABSTIME).expect("an open timerfd takes any deadline");
    }
}

pub(crate) struct Sleep<'a> {
    timers: &'a Timers,
    key: Key,
    listed: bool,
}

impl Future for Sleep<'_> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        let (timers, (due, _)) = (self.timers, self.key);
        if !self.listed {
            self.listed = true;
            timers.sleepers.borrow_mut().insert(self.key, context.waker().clone());
            if due < timers.alarm_due.get() {
                timers.set_alarm(due);
            }
        } else if due <= timers.last_rung.get() {
            self.listed = false;
            return Poll::Ready(());
        }
        Poll::Pending
    }
}

impl Drop for Sleep<'_> {
    fn drop(&mut self) {
        if self.listed {
            self.timers.sleepers.borrow_mut().remove(&self.key);
        }
    }
}
