//! Threads that give way to the workers, whose core they may share.

use std::{io, thread};

use thread_priority::{ThreadPriority, set_current_thread_priority};

/// Of 99, which is a niceness of about 10. The lowest would starve beside a worker that never sleeps.
const PRIORITY: u8 = 24;

/// The threads that `work` starts inherit its priority.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let lowered = || {
        // Refused where the whole process is already lower.
        PRIORITY.try_into().map(|value| set_current_thread_priority(ThreadPriority::Crossplatform(value))).ok();
        work();
    };
    thread::Builder::new().name(name.into()).spawn(lowered).map(drop)
}
