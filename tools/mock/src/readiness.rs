//! All that the server asks of monoio's drivers: to be told when a descriptor is ready.
//!
//! Reads and writes are plain non-blocking calls made elsewhere. monoio's own would drop the
//! kernel's receive stamps, and on io_uring would leave some time after we had noted the send.

use std::{
    future::poll_fn,
    io,
    os::fd::{AsRawFd, OwnedFd, RawFd},
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use monoio::net::UnixStream;

type Wait = Pin<Box<dyn Future<Output = io::Result<()>>>>;

pub(crate) struct Watched {
    /// monoio has no wrapper for a bare descriptor, but this one takes any kind without a check.
    stream: Rc<UnixStream>,
    /// Outlives each caller's wait, or every token would submit a poll and then cancel it.
    readable: Option<Wait>,
}

impl Watched {
    pub fn new(descriptor: impl Into<OwnedFd>) -> io::Result<Self> {
        Ok(Self { stream: Rc::new(UnixStream::from_std(descriptor.into().into())?), readable: None })
    }

    pub fn descriptor(&self) -> RawFd {
        self.stream.as_raw_fd()
    }

    pub fn poll_readable(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        let wait = self.readable.get_or_insert_with(|| {
            let stream = Rc::clone(&self.stream);
            Box::pin(async move { stream.readable(false).await })
        });
        let result = ready!(wait.as_mut().poll(context));
        self.readable = None;
        Poll::Ready(result)
    }

    pub async fn readable(&mut self) -> io::Result<()> {
        poll_fn(|context| self.poll_readable(context)).await
    }

    pub async fn writable(&self) -> io::Result<()> {
        self.stream.writable(false).await
    }
}
