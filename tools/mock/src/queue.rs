//! Lets tasks wait for slots, and gives a place back however its request ends.

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    rc::Rc,
    task::{Poll, Waker},
};

use crate::{
    clock::{self, Nanos},
    slots::{Admission, Slots, Ticket},
};

pub(crate) type Queue = RefCell<Slots<Rc<Turn>>>;

#[derive(Default)]
pub(crate) struct Turn {
    start: Cell<Option<Nanos>>,
    waker: Cell<Option<Waker>>,
}

/// A slot, or a place in the queue for one.
pub(crate) struct Place<'a> {
    queue: &'a Queue,
    turn: Rc<Turn>,
    ticket: Option<Ticket>,
    due_to_end: Option<Nanos>,
}

impl<'a> Place<'a> {
    /// `None` if the queue is full.
    pub fn take(queue: &'a Queue, arrived: Nanos) -> Option<Self> {
        let turn = Rc::<Turn>::default();
        let mut ticket = None;
        match queue.borrow_mut().admit(arrived, Rc::clone(&turn)) {
            Admission::Start(start) => turn.start.set(Some(start)),
            Admission::Queued(queued) => ticket = Some(queued),
            Admission::Full => return None,
        }
        Some(Self { queue, turn, ticket, due_to_end: None })
    }

    /// When the request got its slot, if it has one yet.
    pub fn start(&self) -> Option<Nanos> {
        self.turn.start.get()
    }

    pub async fn started(&self) -> Nanos {
        poll_fn(|context| {
            self.turn.waker.set(Some(context.waker().clone()));
            self.start().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Frees the slot as of `due`. Merely dropping a place frees it as of now.
    pub fn release(mut self, due: Nanos) {
        self.due_to_end = Some(due);
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut slots = self.queue.borrow_mut();
        if let (None, Some(ticket)) = (self.start(), self.ticket) {
            slots.leave_queue(ticket);
        } else if let Some((next, start)) = slots.release(self.due_to_end.unwrap_or_else(clock::now)) {
            next.start.set(Some(start));
            if let Some(waker) = next.waker.take() {
                waker.wake();
            }
        }
    }
}
