//! A submission or an update, before Slurm has acted on it.

use std::borrow::Cow;
use std::ffi::{CStr, c_int};
use std::marker::PhantomData;

use quota_engine::Manner;
use quota_engine::cluster::Cluster;
use quota_engine::job::Component;
use quota_policy::policy::OnLimit;
use quota_protocol::JobId;

use super::convert::{c_text, text};
use super::record::Record;
use super::{ffi, request};

/// Where `spank_quota.so` leaves `--on-limit`.
const ON_LIMIT_VARIABLE: &CStr = c"_SLURM_SPANK_OPTION_quota_on_limit";

pub struct Descriptor<'hook>(*mut ffi::sq_descriptor, PhantomData<&'hook mut ()>);

#[derive(Clone, Copy, Default)]
pub struct Submission {
    pub uid: u32,
    /// Its offset in a heterogeneous job.
    pub component: Option<u32>,
    pub names_account: bool,
    pub names_time: bool,
    /// An array has one task here until Slurm has read its indexes, after `job_submit`.
    pub manner: Manner,
}

impl Descriptor<'_> {
    /// # Safety
    /// `pointer` must be the descriptor of the hook that this thread is in.
    pub unsafe fn new(pointer: *mut ffi::sq_descriptor) -> Self {
        Self(pointer, PhantomData)
    }

    pub(super) fn pointer(&self) -> *mut ffi::sq_descriptor {
        self.0
    }

    fn raw(&self) -> ffi::sq_submission {
        // SAFETY: the hook's own descriptor.
        unsafe { ffi::sq_submission(self.0) }
    }

    pub fn submission(&self) -> Submission {
        let raw = self.raw();
        // SAFETY: a string of the descriptor, used at once.
        let choice =
            unsafe { text(ffi::sq_descriptor_variable(self.0, ON_LIMIT_VARIABLE.as_ptr())) };
        let choice = match &*choice {
            "hold" => Some(OnLimit::Hold),
            "reject" => Some(OnLimit::Reject),
            _ => None,
        };
        let ffi::sq_submission {
            uid, tasks, eligible, immediate, names_account, names_time, ..
        } = raw;
        let manner = Manner { tasks, eligible, choice, immediate };
        Submission {
            uid,
            component: raw.component.try_into().ok(),
            names_account,
            names_time,
            manner,
        }
    }

    /// The rest of the script, if it starts with `prefix`. A script can be megabytes long.
    pub fn script_after(&self, prefix: &str) -> Option<Cow<'_, str>> {
        let script = self.raw().script;
        // SAFETY: a string of the descriptor, read no further than its end.
        unsafe {
            let found = !script.is_null()
                && libc::strncmp(script, prefix.as_ptr().cast(), prefix.len()) == 0;
            found.then(|| text(script.add(prefix.len())))
        }
    }

    pub fn array(&self) -> Cow<'_, str> {
        // SAFETY: a string of the descriptor, which cannot be replaced while it is borrowed.
        unsafe { text(self.raw().array) }
    }

    /// The error is the one with which Slurm will refuse it.
    pub fn component(&self, cluster: &Cluster) -> Result<Component, c_int> {
        // SAFETY: the hook's own descriptor, under the hook's locks.
        unsafe { request::read(cluster, |out| ffi::sq_request_of_descriptor(self.0, out)) }
    }

    pub fn set_account(&mut self, account: &str) {
        // SAFETY: the hook's own descriptor; the shim copies the text with Slurm's allocator.
        unsafe { ffi::sq_descriptor_set_account(self.0, c_text(account).as_ptr()) }
    }

    pub fn set_minutes(&mut self, minutes: u32) {
        // SAFETY: the hook's own descriptor.
        unsafe { ffi::sq_descriptor_set_minutes(self.0, minutes) }
    }

    /// Whether it is `scontrol release`.
    pub fn releases(&self) -> bool {
        // SAFETY: the hook's own descriptor.
        unsafe { ffi::sq_update_releases(self.0) }
    }

    /// Whether it is an update that can change a job's size, time or pools.
    pub fn resizes(&self) -> bool {
        // SAFETY: the hook's own descriptor.
        unsafe { ffi::sq_update_resizes(self.0) }
    }

    /// Whether it is an update that names an account, a QOS or a reservation.
    pub fn moves(&self) -> bool {
        // SAFETY: the hook's own descriptor.
        unsafe { ffi::sq_update_moves(self.0) }
    }

    /// A pending job, once Slurm has applied this update.
    pub fn component_over(&self, job: Record, cluster: &Cluster) -> Result<Component, c_int> {
        // SAFETY: the hook's own descriptor and a live record, under the hook's locks.
        unsafe { request::read(cluster, |out| ffi::sq_request_of_update(self.0, job.0, out)) }
    }

    /// How much longer the update lets a running job run.
    pub fn extra_seconds(&self, job: Record) -> i64 {
        // SAFETY: the hook's own descriptor and a live record.
        unsafe { ffi::sq_update_extra_seconds(self.0, job.0) }
    }

    /// The job to which the update hands this one's nodes, under `permit_job_expansion`.
    pub fn merges_into(&self, job: Record) -> Option<JobId> {
        // SAFETY: the hook's own descriptor and a live record.
        let target = unsafe { ffi::sq_update_merges_into(self.0, job.0) };
        (target != 0).then_some(JobId(target))
    }
}
