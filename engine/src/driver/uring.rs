//! The io_uring driver: one multishot `recvmsg` for each connection, so that receiving costs no system call
//! of its own, and neither does finding that nothing has arrived.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use io_uring::types::{CancelBuilder, Fd, RecvMsgOut, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};
use loadstone_plan::Nanos;
use socket2::Socket;

use super::buffer_ring::{BUFFERS, BufferRing, GROUP};
use super::sockets::{Sockets, Token, blank_message};
use super::{Driver, Event};
use crate::clock::Clock;

/// Small, as rings count against the locked-memory limit.
const SUBMISSIONS: u32 = 256;
const COMPLETIONS: u32 = 1024;
/// Recent kernels do about this many receives in one entry, and leave the rest for the next.
const KERNEL_BATCH: usize = 16;

/// The operation, in the free top byte of a token.
const RECEIVE: u64 = 1 << 56;
const AWAIT_ROOM: u64 = 2 << 56;
const CANCEL: u64 = 3 << 56;
const OPERATION: u64 = 0xFF << 56;

pub struct Uring {
    ring: IoUring,
    buffers: BufferRing,
    sockets: Sockets,
    /// Tells each receive how to lay out its buffers. Boxed, as queued entries point to it.
    layout: Box<libc::msghdr>,
    /// Held until the queue has been submitted: a queued entry names a descriptor, which must not be reused.
    closed: Vec<Socket>,
    /// Entries for which the queue had no room.
    overflow: Vec<squeue::Entry>,
}

impl Uring {
    /// Must be called on the thread that will use it. Needs Linux 6.1.
    pub fn new(clock: Clock) -> io::Result<Uring> {
        let ring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            .setup_submit_all()
            .setup_cqsize(COMPLETIONS)
            .build(SUBMISSIONS)?;
        let buffers = BufferRing::register(&ring.submitter())?;
        // A sandbox may allow a ring to be made and not to be entered.
        ring.submit()?;
        let (sockets, layout) = (Sockets::new(clock), Box::new(blank_message()));
        Ok(Uring { ring, buffers, sockets, layout, closed: Vec::new(), overflow: Vec::new() })
    }

    fn queue(&mut self, entry: squeue::Entry) {
        // SAFETY: the only pointer in any of our entries is to `layout`, which stays in place until after
        // `drop` has cancelled them all. Their descriptors stay open until submitted; see `closed`.
        if !self.overflow.is_empty() || unsafe { self.ring.submission().push(&entry) }.is_err() {
            self.overflow.push(entry);
        }
    }

    fn receive(&mut self, fd: RawFd, token: Token) {
        self.queue(
            opcode::RecvMsgMulti::new(Fd(fd), &raw const *self.layout, GROUP).build().user_data(token | RECEIVE),
        );
    }

    fn await_room(&mut self, fd: RawFd, token: Token) {
        self.queue(opcode::PollAdd::new(Fd(fd), libc::POLLOUT as u32).build().user_data(token | AWAIT_ROOM));
    }

    /// `received` is the length and stamp of what the completion's buffer held.
    #[inline]
    fn on_completion(
        &mut self,
        completion: &cqueue::Entry,
        received: Option<(usize, Option<Nanos>)>,
    ) -> Option<(usize, Event)> {
        let (operation, token) = (completion.user_data() & OPERATION, completion.user_data() & !OPERATION);
        let (slot, entry) = self.sockets.find(token).filter(|_| operation != CANCEL)?;
        let (fd, result) = (entry.socket.as_raw_fd(), completion.result());
        let event = match received {
            // Out of buffers: the data waits in the socket.
            _ if result == -libc::ENOBUFS => None,
            _ if result < 0 => Some(Event::Closed(Some(io::Error::from_raw_os_error(-result)))),
            _ if operation == AWAIT_ROOM => entry.on_writable(),
            None | Some((0, _)) => Some(Event::Closed(None)),
            Some((len, stamp)) => Some(Event::Data { len, stamp }),
        };
        let receive_ended = operation == RECEIVE && !cqueue::more(completion.flags());
        match event {
            Some(Event::Connected) => self.receive(fd, token),
            Some(Event::Data { .. }) | None if receive_ended => self.receive(fd, token),
            _ => {}
        }
        Some((slot, event?))
    }
}

impl Driver for Uring {
    #[inline]
    fn now(&self) -> Nanos {
        self.sockets.now()
    }

    fn connect(&mut self, slot: usize, remote: SocketAddr, source: Option<IpAddr>) -> io::Result<()> {
        let (fd, token) = self.sockets.connect(slot, remote, source)?;
        self.await_room(fd, token);
        Ok(())
    }

    #[inline]
    fn send(&mut self, slot: usize, bytes: &[u8]) -> io::Result<usize> {
        let (taken, to_watch) = self.sockets.send(slot, bytes)?;
        if let Some((fd, token)) = to_watch.map(|entry| (entry.socket.as_raw_fd(), entry.token)) {
            self.await_room(fd, token);
        }
        Ok(taken)
    }

    fn rehearse(&mut self) {
        self.sockets.rehearse();
    }

    fn close(&mut self, slot: usize) {
        let Some(entry) = self.sockets.remove(slot) else { return };
        // An operation in flight keeps the socket open, whatever happens to its descriptor.
        let in_flight = [(RECEIVE, entry.connected), (AWAIT_ROOM, entry.wants_room || !entry.connected)];
        for (operation, _) in in_flight.into_iter().filter(|(_, in_flight)| *in_flight) {
            self.queue(opcode::AsyncCancel::new(entry.token | operation).build().user_data(CANCEL));
        }
        self.closed.push(entry.socket);
    }

    #[inline]
    fn look(&mut self, sleep: Option<Nanos>) -> io::Result<bool> {
        if !self.overflow.is_empty() {
            std::mem::take(&mut self.overflow).into_iter().for_each(|entry| self.queue(entry));
        }
        let pending = {
            let queue = self.ring.submission();
            !queue.is_empty() || queue.taskrun() || queue.cq_overflow()
        };
        let entered = match sleep.filter(|_| self.overflow.is_empty() && self.closed.is_empty()) {
            Some(sleep) => {
                // Without the flag, the node's dashboards would show this core as waiting for a disk.
                let flags =
                    if self.ring.params().is_feature_no_iowait() { EnterFlags::NO_IOWAIT } else { EnterFlags::empty() };
                let timeout = Timespec::from(Duration::from(sleep));
                self.ring.submitter().submit_with_args_and_flags(1, &SubmitArgs::new().timespec(&timeout), flags)
            }
            None if pending => self.ring.submit(),
            None => Ok(0),
        };
        match entered {
            Err(error)
                if !matches!(error.raw_os_error(), Some(libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN)) =>
            {
                return Err(error);
            }
            _ => {}
        }
        if !self.closed.is_empty() && self.overflow.is_empty() && self.ring.submission().is_empty() {
            self.closed.clear();
        }
        let gathered = self.ring.completion().len();
        if gathered > 0 {
            self.sockets.follow_real_time();
        }
        // With its buffers used up, the kernel leaves data in the sockets.
        Ok(gathered < KERNEL_BATCH || (gathered < BUFFERS.into() && !self.ring.submission().taskrun()))
    }

    #[inline]
    fn next(&mut self, buffer: &mut [u8]) -> Option<(usize, Event)> {
        loop {
            let completion = self.ring.completion().next()?;
            let copy_out = |filled: &[u8]| {
                let message = RecvMsgOut::parse(filled, &self.layout).ok()?;
                let payload = message.payload_data();
                buffer[..payload.len()].copy_from_slice(payload);
                Some((payload.len(), self.sockets.stamp(message.control_data())))
            };
            // Even a closed connection's completion holds a buffer, which must go back.
            let received = cqueue::buffer_select(completion.flags()).and_then(|id| {
                // SAFETY: the id is from this completion, which is taken off the queue once.
                unsafe { self.buffers.take(id, completion.result().max(0) as usize, copy_out) }
            });
            if let Some(event) = self.on_completion(&completion, received) {
                return Some(event);
            }
        }
    }
}

impl Drop for Uring {
    fn drop(&mut self) {
        let submitter = self.ring.submitter();
        let cancelled = submitter.register_sync_cancel(Some(Timespec::new().sec(1)), CancelBuilder::any());
        if cancelled.is_ok() || cancelled.is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            // SAFETY: every submitted operation has been cancelled, those still queued will never be
            // submitted, and nothing uses the buffers after `drop`.
            unsafe { self.buffers.release(&submitter) };
        }
    }
}
