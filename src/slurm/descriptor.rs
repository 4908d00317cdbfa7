//! A submission or an update, before Slurm has acted on it.

use std::borrow::Cow;
use std::ffi::{CStr, c_int};
use std::marker::PhantomData;

use quota_policy::cluster::Cluster;
use quota_policy::job::{JobId, Owner, Timestamp};
use quota_policy::request::Request;

use super::{Record, RecordMut, c_text, ffi, request, text};

pub struct Descriptor<'hook>(*mut ffi::sq_descriptor, PhantomData<&'hook mut ()>);

pub struct Submission {
    pub uid: u32,
    /// The id that root or a federation chose.
    pub job_id: Option<JobId>,
    /// Its offset in a heterogeneous job.
    pub component: Option<u32>,
    /// The priority that an operator chose.
    pub priority: Option<u32>,
    pub begin: Timestamp,
    pub held: bool,
    pub dependent: bool,
    pub immediate: bool,
    pub recurring: bool,
    pub names_account: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HoldChange {
    /// `scontrol uhold`.
    AsUser,
    AsCaller,
    Release,
}

pub struct Update {
    pub hold: Option<HoldChange>,
    pub sets_throttle: bool,
    pub sets_admin_comment: bool,
    pub sets_begin: bool,
    pub leaves_reservation: bool,
    /// It may change the job's charge in a way that only the record will show.
    pub unforeseeable: bool,
    /// A bit for each step in which Slurm changes the job's size or place.
    pub fields: u32,
}

impl Update {
    /// The steps that replace the node count, or that Slurm checks against it.
    pub const NODE_FIELDS: u32 = ffi::SQ_FIELD_NODES | ffi::SQ_FIELD_GRES | ffi::SQ_FIELD_REQUIRED;
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Text {
    Account = ffi::SQ_TEXT_ACCOUNT,
    AdminComment = ffi::SQ_TEXT_ADMIN_COMMENT,
    Array = ffi::SQ_TEXT_ARRAY,
    Partitions = ffi::SQ_TEXT_PARTITIONS,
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
        Submission {
            uid: raw.uid,
            job_id: (raw.job_id != 0).then_some(raw.job_id),
            component: raw.component.try_into().ok(),
            priority: (raw.priority != 0).then_some(raw.priority),
            begin: raw.begin.clamp(0, Timestamp::MAX.into()) as Timestamp,
            held: raw.held,
            dependent: raw.dependent,
            immediate: raw.immediate,
            recurring: raw.recurring,
            names_account: raw.names_account,
        }
    }

    pub fn update(&mut self) -> Update {
        // SAFETY: the hook's own descriptor.
        let (raw, fields) = unsafe { (ffi::sq_update(self.0), ffi::sq_update_fields(self.0)) };
        Update {
            hold: match raw.hold {
                ffi::SQ_HOLD_AS_USER => Some(HoldChange::AsUser),
                ffi::SQ_HOLD_AS_CALLER => Some(HoldChange::AsCaller),
                ffi::SQ_HOLD_RELEASE => Some(HoldChange::Release),
                _ => None,
            },
            sets_throttle: raw.sets_throttle,
            sets_admin_comment: !raw.admin_comment.is_null(),
            sets_begin: raw.sets_begin,
            leaves_reservation: raw.leaves_reservation,
            unforeseeable: raw.unforeseeable,
            fields,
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

    pub fn admin_comment(&self) -> Cow<'_, str> {
        // SAFETY: as for `array`.
        unsafe { text(self.raw().admin_comment) }
    }

    /// One of the variables that SPANK plugins send with a job.
    pub fn variable(&self, name: &CStr) -> Cow<'_, str> {
        // SAFETY: as for `array`.
        unsafe { text(ffi::sq_descriptor_variable(self.0, name.as_ptr())) }
    }

    pub fn request(&self, cluster: &Cluster) -> Result<(Owner, Request), c_int> {
        // SAFETY: the hook's own descriptor, under the hook's locks.
        unsafe { request::read(cluster, |out| ffi::sq_request_of_descriptor(self.0, out)) }
    }

    /// The job's request once Slurm has applied these of the update's fields.
    pub fn request_over(
        &self,
        job: Record,
        own_max_nodes: u32,
        fields: u32,
        cluster: &Cluster,
    ) -> Result<(Owner, Request), c_int> {
        // SAFETY: the hook's own descriptor and a live record, under the hook's locks.
        unsafe {
            request::read(cluster, |out| {
                ffi::sq_request_of_update(self.0, job.pointer(), own_max_nodes, fields, out)
            })
        }
    }

    /// How much longer the update lets a running job run.
    pub fn extra_seconds(&self, job: Record) -> i64 {
        // SAFETY: the hook's own descriptor and a live record.
        unsafe { ffi::sq_update_extra_seconds(self.0, job.pointer()) }
    }

    /// The job to which the update hands this one's nodes, under `permit_job_expansion`.
    pub fn merges_into(&self, job: Record) -> Option<JobId> {
        // SAFETY: the hook's own descriptor and a live record.
        Some(unsafe { ffi::sq_update_merges_into(self.0, job.pointer()) }).filter(|&id| id != 0)
    }

    pub fn set(&mut self, field: Text, value: &str) {
        // SAFETY: the hook's own descriptor; the shim copies the text with Slurm's allocator.
        unsafe { ffi::sq_descriptor_set(self.0, field as u32, c_text(value).as_ptr()) }
    }

    pub fn add_variable(&mut self, name: &CStr, value: u64) {
        // SAFETY: as for `set`.
        unsafe { ffi::sq_descriptor_add_variable(self.0, name.as_ptr(), value) }
    }

    pub fn hold(&mut self) {
        // SAFETY: the hook's own descriptor.
        unsafe { ffi::sq_descriptor_hold(self.0) }
    }

    /// Returns the user's own maximum, 0 for none.
    pub fn cap_nodes(&mut self, cap: u32) -> u32 {
        // SAFETY: the hook's own descriptor.
        unsafe { ffi::sq_descriptor_cap_nodes(self.0, cap) }
    }

    /// Lets a release succeed without lifting the hold.
    pub fn swallow_release(&mut self) {
        // SAFETY: the hook's own descriptor.
        unsafe { ffi::sq_update_swallow_release(self.0) }
    }

    /// Sets the job's nice value ahead of Slurm, which would lift the hold. Returns whether it changed.
    pub fn apply_nice(&self, job: &mut RecordMut, by_operator: bool) -> bool {
        // SAFETY: the hook's own descriptor, and a record under the write lock.
        unsafe { ffi::sq_update_apply_nice(self.0, job.read().pointer(), by_operator) }
    }
}
