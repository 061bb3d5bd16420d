//! The buffers that the kernel receives into, and the ring by which it is lent them.
//!
//! A buffer is the kernel's from when it is put on the ring until a completion names it. Memory that the
//! kernel can reach is held by raw pointer only, so that no Rust reference ever covers a buffer on loan.

use std::io;
use std::ptr::NonNull;

use io_uring::Submitter;
use io_uring::types::BufRingEntry;

use super::READ_BYTES;

pub const GROUP: u16 = 0;
/// Also the bound on the receives that one entry into the kernel can complete. A power of two.
pub const BUFFERS: u16 = 128;
/// Not a multiple of the page size, so that the buffers' first lines do not all meet in one cache set.
const BUFFER_BYTES: usize = READ_BYTES - 576;

#[repr(C, align(65536))]
struct Memory {
    /// The kernel wants this on a page boundary, whatever the page size.
    ring: [BufRingEntry; BUFFERS as usize],
    buffers: [[u8; BUFFER_BYTES]; BUFFERS as usize],
}

/// Leaks its memory unless it is given to [`BufferRing::release`].
pub struct BufferRing {
    memory: NonNull<Memory>,
    tail: u16,
}

impl BufferRing {
    pub fn register(submitter: &Submitter<'_>) -> io::Result<BufferRing> {
        let memory = NonNull::from(Box::leak(Box::<Memory>::new_zeroed())).cast::<Memory>();
        let mut ring = BufferRing { memory, tail: 0 };
        // SAFETY: `memory` begins with `BUFFERS` zeroed entries on a page boundary, and is freed only by
        // `release`, after the kernel has let go of it.
        unsafe { submitter.register_buf_ring_with_flags(memory.as_ptr() as u64, BUFFERS, GROUP, 0) }?;
        (0..BUFFERS).for_each(|id| ring.lend(id));
        Ok(ring)
    }

    /// Shows `read` the first `len` bytes of a buffer, and then lends it again.
    ///
    /// # Safety
    /// `id` must come from a completion, and be used once.
    #[inline]
    pub unsafe fn take<T>(&mut self, id: u16, len: usize, read: impl FnOnce(&[u8]) -> T) -> T {
        // SAFETY: the kernel gave this buffer back in the caller's completion and does not touch it until it
        // is lent below, by when the slice is gone. Its bytes were zeroed at first, so all are initialised.
        let value = read(unsafe { std::slice::from_raw_parts(self.buffer(id), len.min(BUFFER_BYTES)) });
        self.lend(id);
        value
    }

    /// Frees the memory, if the kernel confirms that it has no more use for it.
    ///
    /// # Safety
    /// No receive may be in flight, and nothing may be called on `self` afterwards.
    pub unsafe fn release(&mut self, submitter: &Submitter<'_>) {
        if submitter.unregister_buf_ring(GROUP).is_ok() {
            // SAFETY: the pointer is that of the box leaked in `register`. With no receive in flight and the
            // ring gone, the kernel holds nothing of it, and the caller promises no later use.
            drop(unsafe { Box::from_raw(self.memory.as_ptr()) });
        }
    }

    fn buffer(&self, id: u16) -> *mut u8 {
        // SAFETY: `memory` is live, the index is checked, and no reference is made.
        unsafe { (&raw mut (*self.memory.as_ptr()).buffers[usize::from(id)]).cast() }
    }

    #[inline]
    fn lend(&mut self, id: u16) {
        let (ring, address) = (self.memory.as_ptr().cast::<BufRingEntry>(), self.buffer(id) as u64);
        // SAFETY: the ring has a place for every buffer and this one is not on it, so the place at the tail
        // is free. The kernel reads the ring only inside this thread's own calls (DEFER_TASKRUN), so not now.
        let entry = unsafe { &mut *ring.add(usize::from(self.tail % BUFFERS)) };
        entry.set_addr(address);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: `ring` is the registered ring's first entry, and every entry before the tail is filled in.
        unsafe { BufRingEntry::publish_tail(ring, self.tail) };
    }
}
