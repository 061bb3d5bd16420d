//! Why a request did not succeed.

use strum::{IntoStaticStr, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum FailureKind {
    /// A status other than 2xx.
    Http,
    /// An error reported inside a 2xx reply.
    StreamError,
    /// A 2xx reply with no output.
    EmptyReply,
    /// The reply ended with neither a finish reason nor a terminal event.
    Truncated,
    /// Fewer tokens than asked, where the plan counts that as a failure.
    ShortReply,
    MalformedHttp,
    MalformedReply,
    ReplyTooLarge,
    Connect,
    Tls,
    Proxy,
    /// The connection ended before any byte of the reply.
    ConnectionClosed,
    ConnectTimeout,
    FirstTokenTimeout,
    IdleTimeout,
    TotalTimeout,
    /// Not sent: the client had no file descriptor left.
    NoDescriptors,
    /// Not sent: the client had no local port left.
    NoPorts,
    /// Not sent: requests that the server had stopped answering held every descriptor or port.
    HeldByStalledServer,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// The reply's status, where `kind` is [`FailureKind::Http`].
    pub status: Option<u16>,
    /// May quote the server, so it must be cleared of secrets before anyone sees it.
    pub message: String,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Failure { kind, status: None, message: message.into() }
    }

    /// A failure that shows the bytes which caused it.
    pub(crate) fn quoting(kind: FailureKind, what: impl std::fmt::Display, bytes: &[u8]) -> Self {
        Failure::new(kind, format!("{what}: {}", quoted(bytes)))
    }

    pub(crate) fn too_large(what: &str, limit: usize) -> Self {
        Failure::new(FailureKind::ReplyTooLarge, format!("{what} is over the limit of {} KiB", limit >> 10))
    }
}

/// The start of what a server sent, as text.
pub(crate) fn quoted(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_QUOTED_BYTES)]).trim().to_owned()
}

/// Far more than is ever shown, so that an echoed secret is whole when it is searched for.
pub(crate) const MAX_QUOTED_BYTES: usize = 64 << 10;
