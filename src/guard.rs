//! The one boundary that stops a panic before it reaches Slurm.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::slurm::log;
use crate::stats::STATS;

/// A panic may have left the totals half updated.
static DAMAGED: AtomicBool = AtomicBool::new(false);

/// `None` if `work` panicked. Locks are released as it unwinds.
pub fn run<R>(place: &str, work: impl FnOnce() -> R) -> Option<R> {
    let failed = |payload: Box<dyn std::any::Any + Send>| {
        DAMAGED.store(true, Relaxed);
        STATS.panics.fetch_add(1, Relaxed);
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        log::error(&format!("panic in {place}: {text}; usage will be counted again"));
    };
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(failed).ok()
}

/// Whether there has been a panic since this was last asked.
pub fn take_damage() -> bool {
    DAMAGED.load(Relaxed) && DAMAGED.swap(false, Relaxed)
}

/// Panics if the tests have asked for it, by making `quota-panic-<place>` under `StateSaveLocation`.
#[cfg(feature = "fault-injection")]
pub fn inject_fault(place: &str) {
    let request = crate::slurm::state_folder().join(format!("quota-panic-{place}"));
    assert!(std::fs::remove_file(request).is_err(), "injected fault");
}

#[cfg(not(feature = "fault-injection"))]
pub fn inject_fault(_place: &str) {}
