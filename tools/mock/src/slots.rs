//! The arithmetic of `--slots` and `--queue`, without clocks or tasks.
//!
//! Times here are ideal ones. A slot passes on at the moment its reply was due to end, however late
//! the timer rang, so the server's capacity does not depend on the machine.

use std::collections::{BTreeMap, VecDeque};

use crate::clock::Nanos;

pub(crate) type Ticket = u64;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    Start(Nanos),
    Queued(Ticket),
    Full,
}

/// `W` is the caller's handle on a waiting request.
pub(crate) struct Slots<W> {
    running: usize,
    never_used: usize,
    /// When each idle slot came free, oldest first. Not kept when slots have no limit.
    idle_since: Option<VecDeque<Nanos>>,
    queue_limit: usize,
    queue: BTreeMap<Ticket, (Nanos, W)>,
    next_ticket: Ticket,
}

impl<W> Slots<W> {
    pub fn new(slots: Option<usize>, queue_limit: Option<usize>) -> Self {
        Self {
            running: 0,
            never_used: slots.unwrap_or(usize::MAX),
            idle_since: slots.map(|_| VecDeque::new()),
            queue_limit: queue_limit.unwrap_or(usize::MAX),
            queue: BTreeMap::new(),
            next_ticket: 0,
        }
    }

    pub fn running(&self) -> usize {
        self.running
    }

    pub fn waiting(&self) -> usize {
        self.queue.len()
    }

    pub fn admit(&mut self, arrived: Nanos, waiter: W) -> Admission {
        if let Some(free_since) = self.take_slot() {
            self.running += 1;
            // A request that we read late may have arrived while the slot was still taken.
            return Admission::Start(arrived.max(free_since));
        }
        if self.queue.len() >= self.queue_limit {
            return Admission::Full;
        }
        self.next_ticket += 1;
        self.queue.insert(self.next_ticket, (arrived, waiter));
        Admission::Queued(self.next_ticket)
    }

    fn take_slot(&mut self) -> Option<Nanos> {
        if self.never_used == 0 {
            return self.idle_since.as_mut()?.pop_front();
        }
        self.never_used -= 1;
        Some(0)
    }

    /// Frees a slot as of `ended`. Returns the request that takes it over, and when that one starts.
    pub fn release(&mut self, ended: Nanos) -> Option<(W, Nanos)> {
        if let Some((_, (arrived, waiter))) = self.queue.pop_first() {
            return Some((waiter, arrived.max(ended)));
        }
        self.running -= 1;
        if let Some(idle_since) = &mut self.idle_since {
            idle_since.push_back(ended);
        }
        None
    }

    pub fn leave_queue(&mut self, ticket: Ticket) {
        self.queue.remove(&ticket);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_saturated_server_finishes_exactly_its_slots_in_each_service_time() {
        const SERVICE: Nanos = 1000;
        let mut slots = Slots::new(Some(4), None);
        let mut ends = VecDeque::new();
        for request in 0..400 {
            if let Admission::Start(start) = slots.admit(0, request) {
                ends.push_back(start + SERVICE);
            }
        }
        let (mut served, mut last_end) = (Vec::new(), 0);
        while let Some(end) = ends.pop_front() {
            last_end = end;
            if let Some((request, start)) = slots.release(end) {
                served.push(request);
                ends.push_back(start + SERVICE);
            }
        }
        assert_eq!(last_end, 100 * SERVICE);
        assert_eq!(served, Vec::from_iter(4..400));
        assert_eq!((slots.running(), slots.waiting()), (0, 0));
    }

    #[test]
    fn a_request_starts_neither_before_it_arrived_nor_before_the_slot_was_free() {
        let mut slots = Slots::new(Some(1), None);
        assert_eq!(slots.admit(10, "first"), Admission::Start(10));
        slots.admit(105, "queued while the timer was late");
        assert_eq!(slots.release(100), Some(("queued while the timer was late", 105)));
        assert_eq!(slots.release(200), None);
        assert_eq!(slots.admit(195, "read late"), Admission::Start(200));
    }

    #[test]
    fn leaving_a_full_queue_makes_room_at_its_back() {
        let mut slots = Slots::new(Some(1), Some(2));
        slots.admit(0, 'a');
        let Admission::Queued(ticket) = slots.admit(1, 'b') else { panic!("the slot is taken") };
        slots.admit(2, 'c');
        assert_eq!(slots.admit(3, 'd'), Admission::Full);
        slots.leave_queue(ticket);
        slots.admit(4, 'e');
        assert_eq!([10, 20, 30].map(|end| slots.release(end)), [Some(('c', 10)), Some(('e', 20)), None]);
    }

    #[test]
    fn without_a_limit_every_request_starts_as_it_arrives() {
        let mut slots = Slots::new(None, None);
        assert!((0..1000).all(|arrived| slots.admit(arrived, ()) == Admission::Start(arrived)));
        assert_eq!(slots.running(), 1000);
    }
}
