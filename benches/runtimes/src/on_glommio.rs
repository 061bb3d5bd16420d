//! The load on glommio, spinning between requests, which gives its best timing at the cost of a core.

use std::{
    io,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::Context;
use futures_lite::{AsyncReadExt, AsyncWriteExt};
use glommio::{LocalExecutorBuilder, Placement, net::TcpStream};

use crate::load::{CONNECTIONS, Connection, Load, READ_SIZE};

/// glommio spins when it runs out of work, not ahead of a deadline, so this has to span a whole gap.
const SPIN: Duration = Duration::from_secs(1);

pub fn run(load: Load) -> anyhow::Result<()> {
    let load = Rc::new(load);
    // An executor that is not pinned ignores `spin_before_park`.
    let core = core_affinity::get_core_ids().and_then(|mut allowed| allowed.pop()).context("no core is allowed")?;
    let executor = LocalExecutorBuilder::new(Placement::Fixed(core.id)).spin_before_park(SPIN).make();
    executor.map_err(io::Error::from).context("cannot start glommio")?.run(async {
        let mut users = Vec::new();
        for _ in 0..CONNECTIONS {
            let (load, stream) = (Rc::clone(&load), TcpStream::connect(load.server).await.map_err(io::Error::from)?);
            stream.set_nodelay(true).map_err(io::Error::from)?;
            users.push(async move { load.drive(Socket { stream, buffer: vec![0; READ_SIZE] }).await });
        }
        for task in Vec::from_iter(users.into_iter().map(glommio::spawn_local)) {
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
        glommio::timer::sleep(due.saturating_duration_since(Instant::now())).await;
    }

    async fn send(&mut self, request: &'static [u8]) -> anyhow::Result<()> {
        Ok(self.stream.write_all(request).await?)
    }

    async fn receive(&mut self) -> anyhow::Result<&[u8]> {
        let length = self.stream.read(&mut self.buffer).await?;
        Ok(&self.buffer[..length])
    }
}
