//! Slurm behind safe types. With `lib.rs`, the only code that is `unsafe`.
//!
//! [`Read`] and [`Write`] prove that Slurm's locks are held, and everything borrowed from Slurm
//! has their lifetime.

mod cluster;
mod descriptor;
pub mod log;
mod record;
mod request;

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int};
use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::Instant;

pub use descriptor::{Descriptor, HoldChange, Submission, Text, Update};
use once_cell::sync::Lazy;
use quota_policy::job::JobId;
use quota_policy::report::Private;
pub use record::{Clocks, Record, RecordMut};

use crate::stats::STATS;

#[allow(non_camel_case_types, non_upper_case_globals, dead_code, clippy::all)]
#[allow(clippy::undocumented_unsafe_blocks)]
pub mod ffi {
    include!(concat!(env!("OUT_DIR"), "/shim.rs"));
}

pub use ffi::sq_pulse as Pulse;

/// Slurm's job, node, partition and configuration locks are held, at least for reading.
#[derive(Clone, Copy)]
pub struct Read<'lock>(PhantomData<&'lock *const ()>);

/// The job lock is held for writing.
#[derive(Clone, Copy)]
pub struct Write<'lock>(pub Read<'lock>);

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
pub fn with_write_lock<R>(work: impl FnOnce(Write) -> R) -> Option<R> {
    let _lock = Lock::take(true)?;
    Some(work(Write(Read(PhantomData))))
}

pub fn in_control() -> bool {
    // SAFETY: it reads three words, and the answer is checked again under the locks.
    unsafe { ffi::sq_in_control() }
}

/// By the clock that Slurm stamps its changes with, which can lag the precise one by a tick.
pub fn now() -> i64 {
    // SAFETY: with NULL it writes nothing.
    unsafe { libc::time(std::ptr::null_mut()) }
}

pub fn pulse() -> Pulse {
    // SAFETY: it reads counters, of which a stale value costs only a later look.
    unsafe { ffi::sq_pulse() }
}

/// Has Slurm save the jobs that we changed, and schedule them. Call it with no lock held.
pub fn announce_changes(schedule_now: bool) {
    // SAFETY: it takes the locks that it needs, and only signals Slurm's threads.
    unsafe { ffi::sq_announce_changes(schedule_now) }
}

/// Like [`Read::layout_fault`], for slurmctld's variables, which are there from the start.
pub static GLOBAL_FAULT: Lazy<Option<String>> = Lazy::new(|| {
    // SAFETY: it reads only the symbol table, and returns NULL or a constant.
    let name = unsafe { text(ffi::sq_global_layout_fault()) };
    (!name.is_empty()).then(|| name.into_owned())
});

pub fn config_folder() -> PathBuf {
    // SAFETY: Slurm has read its configuration before it loads a plugin.
    let file = PathBuf::from(&*unsafe { text(ffi::sq_config_file()) });
    file.parent().map(PathBuf::from).unwrap_or_default()
}

pub fn state_folder() -> PathBuf {
    // SAFETY: as for `config_folder`.
    PathBuf::from(&*unsafe { text(ffi::sq_state_folder()) })
}

impl<'lock> Read<'lock> {
    /// # Safety
    /// Slurm must hold its locks for as long as the result is used.
    pub unsafe fn in_hook() -> Self {
        Self(PhantomData)
    }

    pub fn job(self, id: JobId) -> Option<Record<'lock>> {
        // SAFETY: the job lock keeps the record in place.
        unsafe { Record::new(ffi::sq_find_job(id)) }
    }

    /// Walks the whole job list.
    pub fn job_ids(self) -> Vec<JobId> {
        // SAFETY: the job lock is held, and the shim writes no more than `room` ids.
        collect::<_, 0>(self.job_count(), |ids, room| unsafe { ffi::sq_job_ids(ids, room) })
            .into_vec()
    }

    pub fn job_count(self) -> usize {
        // SAFETY: the job lock is held.
        unsafe { ffi::sq_job_count() }
    }

    pub fn id_sequence(self) -> ffi::sq_id_sequence {
        // SAFETY: the job, configuration and federation locks are held, and a peek changes nothing.
        unsafe { ffi::sq_id_sequence() }
    }

    /// Whether every submission that a hook accepted has been answered.
    pub fn no_other_request(self, in_hook: bool) -> bool {
        // SAFETY: the configuration lock is held.
        unsafe { ffi::sq_no_other_rpc(in_hook) }
    }

    pub fn is_operator(self, uid: u32) -> bool {
        // SAFETY: it takes the assoc_mgr lock itself, which comes after those that are held.
        unsafe { ffi::sq_is_operator(uid) }
    }

    pub fn max_array_size(self) -> u32 {
        // SAFETY: the configuration lock is held.
        unsafe { ffi::sq_max_array_size() }
    }

    pub fn private_data(self) -> Private {
        // SAFETY: the configuration lock is held.
        unsafe {
            Private {
                jobs: ffi::sq_private_jobs(),
                usage: ffi::sq_private_usage(),
                partitions: ffi::sq_private_partitions(),
            }
        }
    }

    /// The struct, if any, that this slurmctld lays out otherwise than our headers do.
    pub fn layout_fault(self, descriptor: Option<&Descriptor>) -> Option<String> {
        if let Some(name) = &*GLOBAL_FAULT {
            return Some(name.clone());
        }
        let descriptor = descriptor.map_or(std::ptr::null(), |it| it.pointer().cast_const());
        // SAFETY: the shim follows no pointer in a struct before it has checked the struct's size.
        let name = unsafe { text(ffi::sq_layout_fault(descriptor)) };
        (!name.is_empty()).then(|| name.into_owned())
    }
}

impl<'lock> Write<'lock> {
    /// # Safety
    /// Slurm must hold its job write lock for as long as the result is used.
    pub unsafe fn in_hook() -> Self {
        Self(Read(PhantomData))
    }

    pub fn job(self, id: JobId) -> Option<RecordMut<'lock>> {
        // SAFETY: the write lock is held.
        self.0.job(id).map(|record| unsafe { RecordMut::new(record.pointer()) })
    }
}

/// A hook's answer to Slurm.
#[must_use]
#[derive(Default)]
pub struct Reply {
    code: c_int,
    lines: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Refuse {
    ByPolicy,
    /// `sbatch`, `srun` and `salloc` try again a second later.
    ForNow,
    InvalidArray,
    Impossible,
    /// With the code that Slurm itself gives.
    As(c_int),
}

impl Reply {
    pub fn accept() -> Self {
        Self::default()
    }

    pub fn refuse(how: Refuse) -> Self {
        let code = match how {
            Refuse::ByPolicy => ffi::SQ_REFUSED as c_int,
            Refuse::ForNow => ffi::SQ_ASK_AGAIN as c_int,
            Refuse::InvalidArray => ffi::SQ_INVALID_ARRAY as c_int,
            Refuse::Impossible => ffi::SQ_IMPOSSIBLE as c_int,
            Refuse::As(code) => code,
        };
        Self { code, lines: Vec::new() }
    }

    pub fn internal_error() -> Self {
        Self::refuse(Refuse::As(ffi::SQ_INTERNAL as c_int))
            .say("internal error; try again, and tell your administrator if it lasts")
    }

    /// Adds a line for the user.
    pub fn say(self, line: impl AsRef<str>) -> Self {
        self.with_raw_line(format!("quota: {}", line.as_ref()))
    }

    pub fn with_raw_line(mut self, line: String) -> Self {
        self.lines.push(line);
        self
    }

    /// For a hook that Slurm gives no way to reach the user.
    pub fn log(self) -> c_int {
        for line in &self.lines {
            log::info(line.trim_start_matches("quota: "));
        }
        self.code
    }

    /// # Safety
    /// `slot` must be NULL, or hold NULL or a string from Slurm's allocator.
    pub unsafe fn send(self, slot: *mut *mut c_char) -> c_int {
        if !self.lines.is_empty() {
            // SAFETY: the caller vouches for the slot, and the shim copies the text.
            unsafe { ffi::sq_append_message(slot, c_text(&self.lines.join("\n")).as_ptr()) };
        }
        self.code
    }
}

/// NULL is empty.
///
/// # Safety
/// `pointer` must be NULL or a string that outlives `'a`.
unsafe fn text<'a>(pointer: *const c_char) -> Cow<'a, str> {
    if pointer.is_null() {
        return Cow::Borrowed("");
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy()
}

fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// Calls a shim function that fills in up to `room` items and returns how many there are.
fn collect<T: Clone + Default, const INLINE: usize>(
    expected: usize,
    mut fill: impl FnMut(*mut T, usize) -> usize,
) -> smallvec::SmallVec<[T; INLINE]> {
    let mut items = smallvec::SmallVec::new();
    let mut count = expected.max(INLINE);
    loop {
        items.resize(count, T::default());
        count = fill(items.as_mut_ptr(), items.len());
        if count <= items.len() {
            items.truncate(count);
            return items;
        }
    }
}
