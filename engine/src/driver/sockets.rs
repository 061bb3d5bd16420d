//! The sockets of a worker, and all that is done to them in the same way under either driver.

use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use loadstone_plan::Nanos;
use socket2::{Domain, Socket, Type};

use crate::clock::{Clock, StampMap};

/// One control message that holds a `timespec`.
pub const CONTROL_BYTES: usize = size_of::<libc::cmsghdr>() + size_of::<libc::timespec>();
/// Copying more in one call would keep the loop from its schedule for too long.
const MOST_SENT_AT_ONCE: usize = 128 << 10;
/// Linux 6.3 and later; not yet in the libc crate for every target.
const IP_LOCAL_PORT_RANGE: libc::c_int = 51;

/// Names one connection: its slot in the low half, and above it how many the slot has had. The top byte is free.
pub type Token = u64;

pub struct Entry {
    pub socket: Socket,
    pub token: Token,
    pub connected: bool,
    pub wants_room: bool,
}

pub struct Sockets {
    slots: Vec<Option<Entry>>,
    opened: u64,
    clock: Clock,
    stamps: StampMap,
    /// Connected to itself. `None` where there is no loopback.
    mirror: Option<Socket>,
}

/// A socket with the options that load needs, bound to `source` if there is one.
pub fn new_socket(remote: SocketAddr, source: Option<IpAddr>) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(remote), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    // Closing by reset leaves no TIME_WAIT to hold the port, and tells a server at once to stop generating.
    socket.set_linger(Some(Duration::ZERO))?;
    set_if_supported(&socket, libc::SOL_SOCKET, libc::SO_TIMESTAMPNS, 1);
    // With a range of its own, a socket may take odd ports as readily as even ones. Otherwise each connect
    // scans for a millisecond once half the ports are in use. The kernel narrows this to the system's range.
    set_if_supported(&socket, libc::IPPROTO_IP, IP_LOCAL_PORT_RANGE, u32::from(u16::MAX) << 16 | 1);
    if let Some(source) = source {
        // Leaves the choice of port to connect, which may share one between destinations.
        set_if_supported(&socket, libc::IPPROTO_IP, libc::IP_BIND_ADDRESS_NO_PORT, 1);
        socket.bind(&SocketAddr::new(source, 0).into())?;
    }
    Ok(socket)
}

/// For options that older kernels and sandboxes lack, and that the load can do without.
fn set_if_supported(socket: &Socket, level: libc::c_int, name: libc::c_int, value: u32) {
    // SAFETY: the pointer and the length describe `value`, which outlives the call; the kernel only reads it.
    unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const value).cast(), size_of::<u32>() as _) };
}

/// TCP lets a socket connect to its own address, which needs no listening port.
fn mirror() -> io::Result<Socket> {
    let anywhere = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    let socket = new_socket(anywhere, None)?;
    socket.bind(&anywhere.into())?;
    socket.connect_timeout(&socket.local_addr()?, Duration::from_millis(10))?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

/// A `recvmsg` header that asks for a stamp, and has no buffers yet.
pub fn blank_message() -> libc::msghdr {
    // SAFETY: `msghdr` holds only integers and raw pointers, for which zero is valid.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    message.msg_controllen = CONTROL_BYTES as _;
    message
}

impl Sockets {
    pub fn new(clock: Clock) -> Sockets {
        Sockets { slots: Vec::new(), opened: 0, stamps: StampMap::new(clock.offset()), mirror: mirror().ok(), clock }
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        self.clock.now()
    }

    /// Begins to connect. The socket becomes writable when that has ended, either way.
    pub fn connect(&mut self, slot: usize, remote: SocketAddr, source: Option<IpAddr>) -> io::Result<(RawFd, Token)> {
        let socket = new_socket(remote, source)?;
        match socket.connect(&remote.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
            _ => self.opened += 1,
        }
        if self.slots.len() <= slot {
            self.slots.resize_with(slot + 1, || None);
        }
        let (fd, token) = (socket.as_raw_fd(), (self.opened & 0xFF_FFFF) << 32 | slot as u64);
        self.slots[slot] = Some(Entry { socket, token, connected: false, wants_room: false });
        Ok((fd, token))
    }

    /// The connection that `token` names, unless it has been closed.
    #[inline]
    pub fn find(&mut self, token: Token) -> Option<(usize, &mut Entry)> {
        let slot = token as u32 as usize;
        Some((slot, self.slots.get_mut(slot)?.as_mut().filter(|entry| entry.token == token)?))
    }

    pub fn remove(&mut self, slot: usize) -> Option<Entry> {
        self.slots.get_mut(slot)?.take()
    }

    /// Returns how much was taken, and the connection if the driver must now watch it for room.
    #[inline]
    pub fn send(&mut self, slot: usize, bytes: &[u8]) -> io::Result<(usize, Option<&Entry>)> {
        let entry = self.slots[slot].as_mut().ok_or(io::ErrorKind::NotConnected)?;
        let taken = match entry.socket.send_with_flags(&bytes[..bytes.len().min(MOST_SENT_AT_ONCE)], libc::MSG_NOSIGNAL)
        {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
            sent => sent?,
        };
        let watch = taken < bytes.len() && !std::mem::replace(&mut entry.wants_room, true);
        Ok((taken, watch.then_some(entry)))
    }

    pub fn rehearse(&mut self) {
        let mut bytes = [0; 1024];
        if let Some(mirror) = &mut self.mirror {
            mirror.send_with_flags(&bytes, libc::MSG_NOSIGNAL).and_then(|_| mirror.read(&mut bytes)).ok();
        }
    }

    /// To be called before the stamps of a batch are read.
    #[inline]
    pub fn follow_real_time(&mut self) {
        self.stamps.observe(self.clock.offset());
    }

    /// The receive time in a read's control data.
    #[inline]
    pub fn stamp(&self, control: &[u8]) -> Option<Nanos> {
        let (header, time) = control.split_at_checked(size_of::<libc::cmsghdr>())?;
        let kind = [libc::SOL_SOCKET.to_ne_bytes(), libc::SCM_TIMESTAMPNS.to_ne_bytes()];
        let [seconds, nanos] = time.as_chunks().0 else { return None };
        let real = Nanos::SECOND * i64::from_ne_bytes(*seconds) + Nanos(i64::from_ne_bytes(*nanos));
        self.stamps.map(real, || self.now()).filter(|_| header.ends_with(kind.as_flattened()))
    }
}

impl Entry {
    /// What a socket's becoming writable means.
    pub fn on_writable(&mut self) -> Option<super::Event> {
        if std::mem::replace(&mut self.connected, true) {
            return std::mem::take(&mut self.wants_room).then_some(super::Event::Writable);
        }
        Some(match self.socket.take_error() {
            Ok(None) => super::Event::Connected,
            Ok(Some(error)) | Err(error) => super::Event::Closed(Some(error)),
        })
    }
}
