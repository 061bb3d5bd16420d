//! The load on monoio, with its own timers. It cannot spin: a task that does starves the others.

use std::{rc::Rc, time::Instant};

use anyhow::Context;
use monoio::{
    IoUringDriver, RuntimeBuilder,
    io::{AsyncReadRent, AsyncWriteRentExt},
    net::TcpStream,
};

use crate::load::{CONNECTIONS, Connection, Load, READ_SIZE};

pub fn run(load: Load) -> anyhow::Result<()> {
    let load = Rc::new(load);
    let runtime = RuntimeBuilder::<IoUringDriver>::new().enable_timer().build();
    runtime.context("cannot start monoio on io_uring")?.block_on(async {
        let mut users = Vec::new();
        for _ in 0..CONNECTIONS {
            let (load, stream) = (Rc::clone(&load), TcpStream::connect_addr(load.server).await?);
            stream.set_nodelay(true)?;
            users.push(async move { load.drive(Socket { stream, buffer: Vec::with_capacity(READ_SIZE) }).await });
        }
        for task in Vec::from_iter(users.into_iter().map(monoio::spawn)) {
            task.await?;
        }
        Ok(())
    })
}

struct Socket {
    stream: TcpStream,
    buffer: Vec<u8>,
}

impl Connection for Socket {
    async fn sleep_until(due: Instant) {
        monoio::time::sleep_until(due.into()).await;
    }

    async fn send(&mut self, request: &'static [u8]) -> anyhow::Result<()> {
        self.stream.write_all(request).await.0?;
        Ok(())
    }

    async fn receive(&mut self) -> anyhow::Result<&[u8]> {
        let length;
        (length, self.buffer) = self.stream.read(std::mem::take(&mut self.buffer)).await;
        Ok(&self.buffer[..length?])
    }
}
