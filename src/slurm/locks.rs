//! Proof that Slurm's locks are held.

use std::marker::PhantomData;
use std::time::Instant;

use super::ffi;
use crate::stats::STATS;

/// Slurm's job, node, partition and configuration locks are held, at least for reading.
#[derive(Clone, Copy)]
pub struct Read<'lock>(PhantomData<&'lock *const ()>);

/// The job lock is held for writing. Nothing read through it outlives a change made through it.
pub struct Write<'lock>(Read<'lock>);

impl Read<'_> {
    /// # Safety
    /// Slurm must hold its locks for as long as the result is used.
    pub unsafe fn in_hook() -> Self {
        Self(PhantomData)
    }
}

impl Write<'_> {
    /// # Safety
    /// Slurm must hold its job write lock for as long as the result is used.
    pub unsafe fn in_hook() -> Self {
        Self(Read(PhantomData))
    }

    pub fn read(&self) -> Read<'_> {
        self.0
    }
}

/// Slurm's locks, taken by the governor.
struct Lock {
    write: bool,
    since: Instant,
}

impl Lock {
    /// `None` unless this controller is in control. One that is stopping skips its last save if it
    /// finds a lock held, so that is asked before as well as after.
    fn take(write: bool) -> Option<Self> {
        in_control().then(|| Self::new(write)).filter(|_| in_control())
    }

    fn new(write: bool) -> Self {
        // SAFETY: only the governor comes here, and it has none of Slurm's locks yet.
        unsafe { ffi::sq_lock(write) };
        Self { write, since: Instant::now() }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // SAFETY: these are the locks that `new` took.
        unsafe { ffi::sq_unlock(self.write) };
        STATS.lock.record(self.since.elapsed());
    }
}

/// Runs `work` under the read locks, if this controller is in control. Never call it in a hook.
pub fn with_read_lock<R>(work: impl FnOnce(Read) -> R) -> Option<R> {
    let _lock = Lock::take(false)?;
    Some(work(Read(PhantomData)))
}

/// Likewise, under the write locks.
pub fn with_write_lock<R>(work: impl FnOnce(&mut Write) -> R) -> Option<R> {
    let _lock = Lock::take(true)?;
    Some(work(&mut Write(Read(PhantomData))))
}

pub fn in_control() -> bool {
    // SAFETY: it reads three words, and the answer is checked again under the locks.
    unsafe { ffi::sq_in_control() }
}
