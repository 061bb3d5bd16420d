//! The driver for where io_uring is not allowed: edge-triggered epoll, and a timerfd to wake on time.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::Duration;

use loadstone_plan::Nanos;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll};
use nix::sys::time::TimeSpec;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use super::sockets::{CONTROL_BYTES, Sockets, Token};
use super::{Driver, Event};
use crate::clock::Clock;

const BATCH: usize = 256;
const TIMER: mio::Token = mio::Token(usize::MAX);
const BOTH: Interest = Interest::READABLE.add(Interest::WRITABLE);

pub struct Epoll {
    sockets: Sockets,
    poll: Poll,
    events: Events,
    /// epoll's own timeout counts in milliseconds.
    timer: TimerFd,
    ready: VecDeque<Ready>,
    /// Sockets that had more to read. They wait for the next batch, so that one cannot starve the rest.
    unfinished: Vec<Ready>,
}

#[derive(Clone, Copy)]
struct Ready {
    token: Token,
    writable: bool,
    readable: bool,
    hung_up: bool,
}

impl Epoll {
    pub fn new(clock: Clock) -> io::Result<Epoll> {
        let poll = Poll::new()?;
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
        poll.registry().register(&mut SourceFd(&timer.as_fd().as_raw_fd()), TIMER, Interest::READABLE)?;
        let events = Events::with_capacity(BATCH);
        Ok(Epoll { sockets: Sockets::new(clock), poll, events, timer, ready: VecDeque::new(), unfinished: Vec::new() })
    }
}

impl Driver for Epoll {
    #[inline]
    fn now(&self) -> Nanos {
        self.sockets.now()
    }

    fn connect(&mut self, slot: usize, remote: SocketAddr, source: Option<IpAddr>) -> io::Result<()> {
        let (fd, token) = self.sockets.connect(slot, remote, source)?;
        self.poll
            .registry()
            .register(&mut SourceFd(&fd), mio::Token(token as usize), BOTH)
            .inspect_err(|_| self.close(slot))
    }

    #[inline]
    fn send(&mut self, slot: usize, bytes: &[u8]) -> io::Result<usize> {
        let (taken, to_watch) = self.sockets.send(slot, bytes)?;
        if let Some(entry) = to_watch {
            // Registering again gives a fresh edge even if the socket never filled up.
            self.poll.registry().reregister(
                &mut SourceFd(&entry.socket.as_raw_fd()),
                mio::Token(entry.token as usize),
                BOTH,
            )?;
        }
        Ok(taken)
    }

    fn rehearse(&mut self) {
        self.sockets.rehearse();
    }

    fn close(&mut self, slot: usize) {
        self.sockets.remove(slot);
    }

    fn look(&mut self, sleep: Option<Nanos>) -> io::Result<bool> {
        let sleep = sleep.filter(|sleep| *sleep > Nanos::ZERO && self.unfinished.is_empty());
        if let Some(sleep) = sleep {
            self.timer.set(Expiration::OneShot(TimeSpec::from_duration(sleep.into())), TimerSetTimeFlags::empty())?;
        }
        match self.poll.poll(&mut self.events, sleep.is_none().then_some(Duration::ZERO)) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        self.ready.extend(self.events.iter().filter(|event| event.token() != TIMER).map(|event| {
            let hung_up = event.is_read_closed() || event.is_error();
            let (writable, readable) = (event.is_writable() || hung_up, event.is_readable() || hung_up);
            Ready { token: event.token().0 as Token, writable, readable, hung_up }
        }));
        let complete = self.ready.len() < BATCH - 1;
        self.ready.extend(self.unfinished.drain(..));
        if !self.ready.is_empty() {
            self.sockets.follow_real_time();
        }
        Ok(complete)
    }

    #[inline]
    fn next(&mut self, buffer: &mut [u8]) -> Option<(usize, Event)> {
        while let Some(ready) = self.ready.pop_front() {
            let Some((slot, entry)) = self.sockets.find(ready.token) else { continue };
            if let Some(event) = ready.writable.then(|| entry.on_writable()).flatten() {
                self.ready.push_front(Ready { writable: false, ..ready });
                return Some((slot, event));
            }
            if !ready.readable {
                continue;
            }
            let mut control = Control([0; CONTROL_BYTES]);
            let event = match receive(entry.socket.as_raw_fd(), buffer, &mut control) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                Err(error) => Event::Closed(Some(error)),
                Ok((0, _)) => Event::Closed(None),
                Ok((len, control_len)) => {
                    // A short read emptied the socket, unless its end is still to be read.
                    if len == buffer.len() || ready.hung_up {
                        self.unfinished.push(Ready { writable: false, ..ready });
                    }
                    Event::Data { len, stamp: self.sockets.stamp(&control.0[..control_len]) }
                }
            };
            return Some((slot, event));
        }
        None
    }
}

#[repr(align(8))]
struct Control([u8; CONTROL_BYTES]);

/// Returns the lengths of the data and of the control data.
#[inline]
fn receive(fd: RawFd, buffer: &mut [u8], control: &mut Control) -> io::Result<(usize, usize)> {
    let mut part = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let mut message = super::sockets::blank_message();
    (message.msg_iov, message.msg_iovlen, message.msg_control) = (&raw mut part, 1, control.0.as_mut_ptr().cast());
    // SAFETY: `message` points to `part`, `buffer` and `control` with their true lengths, all are borrowed
    // mutably for the call, and the kernel keeps no pointer after it.
    let received = unsafe { libc::recvmsg(fd, &raw mut message, 0) };
    let len = usize::try_from(received).map_err(|_| io::Error::last_os_error())?;
    Ok((len, CONTROL_BYTES.min(message.msg_controllen as _)))
}
