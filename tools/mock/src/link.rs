//! One client's socket, with or without TLS: stamped bytes in, bytes out at once. It knows no HTTP.

use std::{
    future::{pending, poll_fn},
    io::{self, ErrorKind, IoSliceMut},
    net::TcpStream,
    pin::pin,
    task::{Context, Poll},
};

use nix::{
    errno::Errno,
    libc,
    sys::socket::{self, ControlMessageOwned, MsgFlags, SockaddrIn},
};

use crate::{
    clock::{self, Nanos},
    http,
    readiness::Watched,
    state::State,
    tls::Tls,
};

/// What a buffer may keep between requests, so that one large request does not cost memory for good.
const SPARE_CAPACITY: usize = 64 << 10;

/// Any error from a link means that the connection is over.
pub(crate) struct Link<'a> {
    state: &'a State,
    socket: Watched,
    tls: Option<Tls>,
    inbox: Vec<u8>,
    received_at: Nanos,
    /// Filled by the caller and emptied by `flush`.
    pub outbox: Vec<u8>,
}

impl<'a> Link<'a> {
    pub fn new(state: &'a State, stream: TcpStream) -> io::Result<Self> {
        let tls = state.tls.clone().map(Tls::new).transpose()?;
        Ok(Self { state, socket: Watched::new(stream)?, tls, inbox: Vec::new(), received_at: 0, outbox: Vec::new() })
    }

    pub fn inbox(&self) -> &[u8] {
        &self.inbox
    }

    /// When the newest byte of the inbox reached the kernel.
    pub fn received_at(&self) -> Nanos {
        self.received_at
    }

    pub fn consume(&mut self, length: usize) {
        self.inbox.drain(..length);
        self.inbox.shrink_to(SPARE_CAPACITY);
    }

    /// Waits for more bytes, and answers any step of the TLS handshake among them.
    pub async fn receive(&mut self) -> io::Result<()> {
        let received = poll_fn(|context| self.poll_receive(context)).await;
        // Also after a failed handshake, whose alert tells the client why.
        self.flush().await?;
        received
    }

    /// Waits for `event`, unless the client hangs up first.
    pub async fn unless_closed<T>(&mut self, event: impl Future<Output = T>) -> io::Result<T> {
        let mut event = pin!(event);
        poll_fn(|context| match self.poll_receive(context) {
            Poll::Ready(Err(error)) => Poll::Ready(Err(error)),
            _ => event.as_mut().poll(context).map(Ok),
        })
        .await
    }

    /// Stays silent until the client gives up.
    pub async fn stall(&mut self) -> io::Result<()> {
        self.unless_closed(pending()).await
    }

    /// Reads until the socket is dry, and always leaves a wait behind. Starting that wait before the
    /// reply is sent keeps one quick client from being served over and over ahead of the others.
    fn poll_receive(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        let mut progress = Poll::Pending;
        while self.socket.poll_readable(context)?.is_ready() {
            self.read()?;
            progress = Poll::Ready(Ok(()));
        }
        progress
    }

    fn read(&mut self) -> io::Result<()> {
        let mut scratch = self.state.scratch.borrow_mut();
        let (mut parts, mut control) = ([IoSliceMut::new(&mut scratch)], [0; 64]);
        let flags = MsgFlags::MSG_DONTWAIT;
        let message = match socket::recvmsg::<()>(self.socket.descriptor(), &mut parts, Some(&mut control), flags) {
            Err(Errno::EAGAIN | Errno::EINTR) => return Ok(()),
            result => result?,
        };
        self.received_at = match message.cmsgs()?.next() {
            Some(ControlMessageOwned::ScmTimestampns(stamp)) => clock::nanos(stamp.into()),
            _ => clock::now(),
        };
        let length = message.bytes;
        match &mut self.tls {
            _ if length == 0 => return Err(ErrorKind::UnexpectedEof.into()),
            _ if self.inbox.len() > http::MAX_HEAD + http::MAX_BODY => return Err(ErrorKind::OutOfMemory.into()),
            Some(tls) => tls.decrypt(&scratch[..length], &mut self.inbox)?,
            None => self.inbox.extend_from_slice(&scratch[..length]),
        }
        Ok(())
    }

    /// Sends the outbox before returning to the runtime, unless the client has stopped reading.
    pub async fn flush(&mut self) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            tls.encrypt(&mut self.outbox)?;
        }
        let mut unsent = &self.outbox[..];
        while !unsent.is_empty() {
            match socket::send(self.socket.descriptor(), unsent, MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL) {
                Err(Errno::EAGAIN | Errno::EINTR) => self.socket.writable().await?,
                sent => unsent = &unsent[sent?..],
            }
        }
        self.outbox.clear();
        self.outbox.shrink_to(SPARE_CAPACITY);
        Ok(())
    }

    /// Ends the connection in good order. Dropping a link ends it without notice.
    pub async fn close(mut self) -> io::Result<()> {
        self.flush().await?;
        if let Some(tls) = &mut self.tls {
            tls.say_goodbye();
        }
        self.flush().await
    }

    /// Sends a TCP reset, which is what Linux does when a socket is connected to `AF_UNSPEC`.
    /// `SO_LINGER` would need a borrowed descriptor, which monoio does not lend.
    pub fn reset(&mut self) -> io::Result<()> {
        let nowhere = SockaddrIn::from(libc::sockaddr_in {
            sin_family: libc::AF_UNSPEC as _,
            sin_port: 0,
            sin_addr: libc::in_addr { s_addr: 0 },
            sin_zero: [0; 8],
        });
        socket::connect(self.socket.descriptor(), &nowhere)?;
        Err(ErrorKind::ConnectionReset.into())
    }
}
