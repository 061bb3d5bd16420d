//! A thread that does a worker's TLS handshakes, each of which would cost it many deadlines.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::Scope;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, unbounded};
use loadstone_protocol::Failure;

use crate::route::Route;
use crate::wire::Wire;

/// One step of one connection's handshake, on its way out or back.
pub struct Step {
    pub slot: usize,
    /// Tells the connection from a later one in the same slot.
    pub serial: u64,
    pub target: usize,
    pub wire: Wire,
    /// What was received; on the way back, what to send.
    pub bytes: Vec<u8>,
}

pub struct Handshakes {
    steps: Sender<Step>,
    /// Each with whether the connection is now ready.
    done: Receiver<(Step, Result<bool, Failure>)>,
    outstanding: usize,
    began: Instant,
    /// Nanoseconds that the thread has worked.
    worked: Arc<AtomicU64>,
}

impl Handshakes {
    /// The thread shares the caller's cores, and ends when this is dropped. Plain routes need none.
    pub fn spawn<'scope>(scope: &'scope Scope<'scope, '_>, routes: &'scope [Route]) -> std::io::Result<Handshakes> {
        let ((steps, inbox), (outbox, done)) = (unbounded::<Step>(), unbounded());
        let worked = Arc::new(AtomicU64::new(0));
        if !routes.iter().all(Route::is_plain) {
            let worked = worked.clone();
            std::thread::Builder::new().name("handshakes".into()).spawn_scoped(scope, move || {
                for mut step in inbox {
                    let (received, began) = (std::mem::take(&mut step.bytes), Instant::now());
                    let outcome = step.wire.negotiate(&routes[step.target], &received, &mut step.bytes);
                    worked.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
                    if outbox.send((step, outcome)).is_err() {
                        return;
                    }
                }
            })?;
        }
        Ok(Handshakes { steps, done, outstanding: 0, began: Instant::now(), worked })
    }

    /// The share of its life that the thread has spent working. Near one, it is what connections wait for.
    pub fn busy_share(&self) -> f64 {
        self.worked.load(Relaxed) as f64 / self.began.elapsed().as_nanos().max(1) as f64
    }

    pub fn submit(&mut self, step: Step) {
        self.outstanding += usize::from(self.steps.send(step).is_ok());
    }

    #[inline]
    pub fn is_busy(&self) -> bool {
        self.outstanding > 0
    }

    #[inline]
    pub fn collect(&mut self) -> Option<(Step, Result<bool, Failure>)> {
        self.is_busy().then(|| self.done.try_recv().ok())?.inspect(|_| self.outstanding -= 1)
    }
}
