//! Slurm can unload and load the plugin while it holds the locks that our threads wait for, so they
//! cannot be joined. Each ends when it finds that its generation has passed.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static CURRENT: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
pub struct Generation(u64);

impl Generation {
    /// Ends the one before.
    pub fn next() -> Self {
        Self(CURRENT.fetch_add(1, Relaxed) + 1)
    }

    pub fn is_current(self) -> bool {
        CURRENT.load(Relaxed) == self.0
    }
}
