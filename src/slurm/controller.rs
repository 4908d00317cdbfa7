//! slurmctld itself: its clock, settings and list of jobs.

use std::path::PathBuf;

use once_cell::sync::Lazy;
use quota_engine::job::Timestamp;
use quota_engine::report::Private;
use quota_protocol::JobId;

use super::convert::{collect, text};
use super::descriptor::Descriptor;
use super::ffi;
use super::locks::Read;

/// By the clock that Slurm stamps its changes with, which can lag the precise one by a tick.
pub fn now() -> Timestamp {
    // SAFETY: with NULL it writes nothing.
    unsafe { libc::time(std::ptr::null_mut()) as Timestamp }
}

/// When each last changed.
pub struct Changes {
    pub jobs: Timestamp,
    pub nodes: Timestamp,
    /// Partitions too.
    pub settings: Timestamp,
}

pub fn changes() -> Changes {
    // SAFETY: it reads clocks, of which a stale value costs only a later look.
    let ffi::sq_changes { jobs, nodes, settings } = unsafe { ffi::sq_changes() };
    Changes { jobs: jobs as Timestamp, nodes: nodes as Timestamp, settings: settings as Timestamp }
}

pub fn uses_slurmdbd() -> bool {
    // SAFETY: Slurm works it out as it starts, and keeps the answer.
    unsafe { ffi::sq_uses_slurmdbd() }
}

/// Whether `JobSubmitPlugins` names us.
pub fn is_listed() -> bool {
    // SAFETY: only the thread that rereads the configuration asks.
    unsafe { ffi::sq_is_listed() }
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
    absolute(file.parent().map(PathBuf::from).unwrap_or_default())
}

pub fn state_folder() -> PathBuf {
    // SAFETY: as for `config_folder`.
    absolute(PathBuf::from(&*unsafe { text(ffi::sq_state_folder()) }))
}

/// Slurm changes directory after it has loaded us.
fn absolute(path: PathBuf) -> PathBuf {
    std::path::absolute(&path).unwrap_or(path)
}

impl Read<'_> {
    /// Walks the whole job list, which a burst buffer hook may be inside a walk of.
    pub fn job_ids(self) -> Vec<JobId> {
        // SAFETY: the job lock is held, and the shim writes no more than `room` ids.
        let ids =
            collect::<_, 0>(self.job_count(), |ids, room| unsafe { ffi::sq_job_ids(ids, room) });
        ids.into_iter().map(JobId).collect()
    }

    pub fn job_count(self) -> usize {
        // SAFETY: the job lock is held.
        unsafe { ffi::sq_job_count() }
    }

    /// Has the main scheduler run once the locks are free.
    pub fn schedule(self) {
        // SAFETY: a reconfigure, which frees the settings that it reads, is locked out.
        unsafe { ffi::sq_schedule() }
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
