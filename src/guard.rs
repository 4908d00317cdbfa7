//! The one boundary that stops a panic before it reaches Slurm.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::slurm::log;
use crate::stats::STATS;

/// A panic may have left the totals half updated.
static DAMAGED: AtomicBool = AtomicBool::new(false);

/// Sends panics to slurmctld's log. The plugin has its own copy of Rust's runtime, so no other's
/// hook is replaced.
pub fn report_panics() {
    // This runs before unwinding frees our mutex, so nobody judges by the damaged totals.
    panic::set_hook(Box::new(|panic| {
        DAMAGED.store(true, Relaxed);
        STATS.panics.fetch_add(1, Relaxed);
        let payload = panic.payload();
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        let source = panic.location().map(ToString::to_string).unwrap_or_default();
        log::error(&format!("panic: {text} ({source}); usage will be counted again"));
    }));
}

/// `None` if `work` panicked. Locks are released as it unwinds.
pub fn run<R>(place: &str, work: impl FnOnce() -> R) -> Option<R> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    outcome.map_err(|_| log::error(&format!("stopped the panic in {place}"))).ok()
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
