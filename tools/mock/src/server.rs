//! Binds the port, starts the runtime and accepts connections.

use std::{
    io::{self, ErrorKind},
    net::{SocketAddr, TcpListener, ToSocketAddrs},
    rc::Rc,
    thread,
};

use anyhow::Context;
use monoio::{FusionDriver, FusionRuntime, IoUringDriver, LegacyDriver, RuntimeBuilder};
use nix::{
    fcntl::{FcntlArg, fcntl},
    sys::{
        resource::{Resource, getrlimit, setrlimit},
        socket::{setsockopt, sockopt},
    },
};
use socket2::{Domain, Socket, Type};

use crate::{
    Options,
    clock::{self, Nanos},
    connection,
    options::Driver,
    readiness::Watched,
    state::{Setup, State},
};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;
const PREGROWN_DESCRIPTORS: u64 = 65_536;
/// A burst of connections is taken in slices, so that tokens keep their times meanwhile.
const ACCEPTS_PER_TURN: usize = 64;
const PAUSE_WITHOUT_DESCRIPTORS: Nanos = 10_000_000;

/// A mock server that has its port. Clients may connect at once, and are answered when it runs.
pub struct Server {
    setup: Setup,
    listener: TcpListener,
    address: SocketAddr,
}

impl Server {
    /// Checks the options, opens the files that they name, and listens. Raises the soft limit on
    /// descriptors for the whole process.
    pub fn bind(options: Options) -> anyhow::Result<Self> {
        check_driver(options.driver)?;
        let setup = Setup::load(options)?;
        let Options { host, port, .. } = &setup.options;
        let listener = listen(host, *port).with_context(|| format!("cannot listen on {host}:{port}"))?;
        // A sandbox may forbid this, and the server is still good for smaller loads.
        _ = make_room_for_descriptors(&listener);
        Ok(Self { address: listener.local_addr()?, listener, setup })
    }

    /// Where the server listens, with the port that `--port 0` picked.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The base URL, such as `http://127.0.0.1:8000`.
    pub fn url(&self) -> String {
        let scheme = if self.setup.options.tls_cert.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.address)
    }

    /// Serves on the calling thread for ever. Returns only if the runtime fails.
    pub fn run(self) -> anyhow::Result<()> {
        let state = Rc::new(State::new(self.setup));
        let outcome = runtime(state.options.driver)?.block_on(async {
            monoio::select! {
                outcome = state.timers.run() => outcome,
                outcome = accept(&state, &self.listener) => outcome,
            }
        });
        outcome.context("the mock server stopped")
    }
}

fn runtime(driver: Driver) -> anyhow::Result<FusionRuntime<IoUringDriver, LegacyDriver>> {
    let epoll = || RuntimeBuilder::<LegacyDriver>::new().build().map(Into::into).context("cannot start epoll");
    match driver {
        // monoio probes with a tiny ring, which can fit a limit on locked memory that the real one does not.
        Driver::Auto => RuntimeBuilder::<FusionDriver>::new().build().or_else(|_| epoll()),
        Driver::Uring => {
            let runtime = RuntimeBuilder::<IoUringDriver>::new().build();
            runtime.map(Into::into).context("cannot start io_uring: use --driver epoll")
        }
        Driver::Epoll => epoll(),
    }
}

/// A runtime cannot move between threads, so this one only shows that `run` will get its own. It has
/// a thread to itself because closing a ring interrupts a later system call of the thread that made it.
fn check_driver(driver: Driver) -> anyhow::Result<()> {
    thread::spawn(move || runtime(driver).map(drop)).join().expect("building a runtime does not panic")
}

fn listen(host: &str, port: u16) -> io::Result<TcpListener> {
    let address = (host, port).to_socket_addrs()?.next().ok_or(ErrorKind::AddrNotAvailable)?;
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    // Accepted sockets inherit these two. Where the kernel gives no stamps, a link reads the clock.
    socket.set_tcp_nodelay(true)?;
    _ = setsockopt(&socket, sockopt::ReceiveTimestampns, &true);
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// Each doubling of the descriptor table stops a threaded process for milliseconds, so it is done
/// now, by opening one descriptor with a high number.
fn make_room_for_descriptors(any: &TcpListener) -> nix::Result<()> {
    let (_, limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, limit, limit)?;
    let highest = limit.min(PREGROWN_DESCRIPTORS) - 1;
    nix::unistd::close(fcntl(any, FcntlArg::F_DUPFD_CLOEXEC(highest as i32))?)
}

async fn accept(state: &Rc<State>, listener: &TcpListener) -> io::Result<()> {
    let mut backlog = Watched::new(listener.try_clone()?)?;
    loop {
        backlog.readable().await?;
        let accepted = listener.incoming().take(ACCEPTS_PER_TURN).try_for_each(|stream| {
            let (state, stream) = (Rc::clone(state), stream?);
            state.stats.borrow_mut().connected();
            monoio::spawn(async move { connection::serve(&state, stream).await });
            io::Result::Ok(())
        });
        match accepted.map_err(|error| error.kind()) {
            Err(ErrorKind::WouldBlock | ErrorKind::ConnectionAborted) => {}
            Ok(()) => state.timers.sleep_until(clock::now()).await,
            Err(_) => state.timers.sleep_until(clock::now() + PAUSE_WITHOUT_DESCRIPTORS).await,
        }
    }
}
