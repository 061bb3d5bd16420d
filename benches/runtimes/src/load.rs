//! What is sent and when. A runtime adds only its sockets and its timer.

use std::{
    cell::{Cell, OnceCell},
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::ensure;

pub const CONNECTIONS: usize = 64;
pub const READ_SIZE: usize = 4096;

const PROMPT_WORDS: usize = 170;
const LAST_CHUNK: &[u8] = b"\r\n0\r\n\r\n";

pub trait Connection {
    async fn sleep_until(due: Instant);
    async fn send(&mut self, request: &'static [u8]) -> anyhow::Result<()>;
    /// Returns no bytes once the server has closed the connection.
    async fn receive(&mut self) -> anyhow::Result<&[u8]>;
}

pub struct Load {
    pub server: SocketAddr,
    request: &'static [u8],
    rate: f64,
    duration: Duration,
    /// Set by the first request, so that connecting is not on the clock.
    start: OnceCell<Instant>,
    claimed: Cell<u64>,
}

impl Load {
    pub fn new(server: SocketAddr, rate: f64, duration: Duration) -> Self {
        let prompt = " words".repeat(PROMPT_WORDS);
        let body = format!(r#"{{"model":"mock","prompt":"{prompt}","max_tokens":1,"stream":true}}"#);
        let head = format!("POST /v1/completions HTTP/1.1\r\nhost: {server}\r\ncontent-length: {}", body.len());
        let request = format!("{head}\r\n\r\n{body}").leak().as_bytes();
        Self { server, request, rate, duration, start: OnceCell::new(), claimed: Cell::new(0) }
    }

    /// Sends on one connection until the time is up. Whenever it is free, it claims the next deadline.
    pub async fn drive<C: Connection>(&self, mut connection: C) -> anyhow::Result<()> {
        let mut reply = Vec::new();
        while let Some(due) = self.claim() {
            // A timer that rounds up would make a late request later still.
            if due > Instant::now() {
                C::sleep_until(due).await;
            }
            connection.send(self.request).await?;
            reply.clear();
            while !reply.ends_with(LAST_CHUNK) {
                let bytes = connection.receive().await?;
                ensure!(!bytes.is_empty(), "the server closed the connection");
                reply.extend_from_slice(bytes);
                // An error has no last chunk, so waiting for one would never end.
                let status = reply.get(9..12).unwrap_or(b"200");
                ensure!(status == b"200", "the server answered {}", String::from_utf8_lossy(&reply));
            }
        }
        Ok(())
    }

    fn claim(&self) -> Option<Instant> {
        let start = *self.start.get_or_init(Instant::now);
        let index = self.claimed.replace(self.claimed.get() + 1);
        let offset = if self.rate > 0.0 { index as f64 / self.rate } else { 0.0 };
        let offset = Duration::try_from_secs_f64(offset).ok()?;
        (offset.max(start.elapsed()) < self.duration).then(|| start + offset)
    }
}
