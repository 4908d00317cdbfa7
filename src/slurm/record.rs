//! One of Slurm's job records, which cannot outlive the lock under which it was found.

use std::borrow::Cow;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::sync::Arc;

use quota_policy::cluster::{Capacity, Cluster};
use quota_policy::job::{
    Allocation, Controls, Dependency, Family, Job, JobId, Pending, Phase, Timestamp,
};
use quota_policy::marker::{Marker, Person};
use quota_policy::token::Token;

pub use super::ffi::sq_clocks as Clocks;
use super::{c_text, collect, ffi, request, text};

#[derive(Clone, Copy)]
pub struct Record<'lock>(*mut ffi::sq_job, PhantomData<&'lock ()>);

pub struct RecordMut<'lock>(Record<'lock>);

/// What holding and capping a job has to know of it.
pub struct Status {
    pub marker: Marker,
    pub uid: u32,
    pub ended: bool,
    pub is_resized_task: bool,
    /// It is in a reservation whose end would hold it, or has been held by that.
    pub needs_reservation: bool,
    pub restarts: u32,
    pub begin: i64,
    /// Whose hold Slurm takes it to be under; ours looks like an administrator's.
    pub holder: Option<Person>,
    /// The priority that a release would not work out again.
    pub fixed_priority: Option<u32>,
    pub max_nodes: u32,
    /// `None` unless this is the record that has its array's throttle.
    pub throttle: Option<u32>,
}

impl Status {
    pub fn held_by_us(&self) -> bool {
        self.marker.held && self.holder.is_some()
    }
}

impl<'lock> Record<'lock> {
    /// # Safety
    /// `pointer` must be NULL or a record with details, and the job lock be held for `'lock`.
    pub(super) unsafe fn new(pointer: *mut ffi::sq_job) -> Option<Self> {
        (!pointer.is_null()).then_some(Self(pointer, PhantomData))
    }

    pub(super) fn pointer(self) -> *mut ffi::sq_job {
        self.0
    }

    fn raw(self, now: Timestamp) -> ffi::sq_record {
        // SAFETY: a live record.
        unsafe { ffi::sq_record(self.0, now.into()) }
    }

    pub fn id(self) -> JobId {
        // SAFETY: a live record.
        unsafe { ffi::sq_job_id(self.0) }
    }

    /// 0 for a job that is no array's.
    pub fn array_id(self) -> JobId {
        self.raw(0).array_id
    }

    pub fn fingerprint(self, clocks: Clocks) -> u32 {
        // SAFETY: a live record.
        unsafe { ffi::sq_fingerprint(self.0, clocks) }
    }

    pub fn may_be_updated_by(self, uid: u32) -> bool {
        // SAFETY: a live record; the shim takes the assoc_mgr lock, which comes after ours.
        unsafe { ffi::sq_may_update(self.0, uid) }
    }

    /// A number among the variables that SPANK plugins send with a job.
    pub fn number_variable(self, name: &CStr) -> Option<u64> {
        // SAFETY: a string of a live record, used at once.
        unsafe { text(ffi::sq_job_variable(self.0, name.as_ptr())) }.parse().ok()
    }

    /// Makes sure that, if this ended job is requeued, it waits out Slurm's usual delay. A begin
    /// time that is still to come would replace the delay, and so would `--requeue=expedite`.
    pub fn delay_requeue(self) {
        // SAFETY: a live record; the shim's stores are atomic, and writers are locked out.
        unsafe { ffi::sq_job_delay_requeue(self.0) }
    }

    /// Equal for jobs that a singleton dependency takes to be the same.
    pub fn name_key(self) -> u64 {
        // SAFETY: a live record.
        unsafe { ffi::sq_job_name_key(self.0) }
    }

    /// Whether it cannot start before every earlier job of its owner and name has ended.
    pub fn awaits_namesakes(self) -> bool {
        // SAFETY: a live record.
        unsafe { ffi::sq_job_awaits_namesakes(self.0) }
    }

    /// Whether the backfill cycle under way could start it in a partition that we take from it.
    pub fn backfill_may_undo_narrowing(self) -> bool {
        // SAFETY: a live record.
        unsafe { ffi::sq_backfill_may_undo_narrowing(self.0) }
    }

    /// Or as it was before an update of these fields.
    pub fn backfill_may_undo_update(self, fields: u32) -> bool {
        // SAFETY: a live record.
        unsafe { ffi::sq_backfill_may_undo_update(self.0, fields) }
    }

    pub fn status(self) -> Status {
        Self::status_of(&self.raw(0))
    }

    fn status_of(raw: &ffi::sq_record) -> Status {
        // SAFETY: a string of a live record, used at once.
        let mut marker = Marker::read(&unsafe { text(raw.admin_comment) });
        // Ours is a user's hold only at submission, so this one is from `scontrol requeuehold`.
        if marker.held && raw.holder == ffi::SQ_HELD_BY_USER && raw.restarts > 0 {
            marker.person = marker.person.or(Some(Person::User));
        }
        // A burst buffer goes on staging in under our hold, and holds the job if that fails.
        if marker.held && raw.staging_failed {
            marker.person = Some(Person::Admin);
        }
        Status {
            marker,
            uid: raw.uid,
            ended: raw.phase == ffi::SQ_ENDED,
            is_resized_task: raw.is_resized_task,
            needs_reservation: raw.needs_reservation,
            restarts: raw.restarts,
            begin: raw.begin,
            holder: match raw.holder {
                ffi::SQ_HELD_BY_USER => Some(Person::User),
                ffi::SQ_HELD_BY_ADMIN => Some(Person::Admin),
                ffi::SQ_HELD_FOR_CONSTRAINTS => Some(Person::Scheduler),
                _ => None,
            },
            fixed_priority: (raw.fixed_priority != 0).then_some(raw.fixed_priority),
            max_nodes: raw.max_nodes,
            throttle: raw.has_throttle.then_some(raw.throttle),
        }
    }

    /// `None` if it has ended.
    pub fn job(self, cluster: &Cluster, now: Timestamp, pinned: bool) -> Option<Job> {
        let raw = self.raw(now);
        if raw.phase == ffi::SQ_ENDED {
            return None;
        }
        let status = Self::status_of(&raw);
        let marker = status.marker;
        let fill = |out| {
            // SAFETY: a live record, and a request for the shim to fill in.
            unsafe { ffi::sq_request_of_job(self.0, out) };
            0
        };
        // SAFETY: `fill` is the shim's, and the locks are held.
        let (owner, mut request) = unsafe { request::read(cluster, fill) }.ok()?;
        let pending = raw.phase == ffi::SQ_PENDING;
        let held = pending && status.held_by_us();
        if pending {
            request.max_nodes = marker.max_nodes.unwrap_or(request.max_nodes);
        }
        // A cap that someone has since cleared still has its marker to be tidied away.
        let cap = |own: Option<u32>, value: u32| {
            own.map_or(0, |_| if value == 0 { u32::MAX } else { value })
        };
        let shown = if held {
            // SAFETY: a string of a live record, used at once.
            Token::from_reason(&unsafe { text(raw.hold_text) })
        } else {
            let outdated = marker.held || marker.waived.is_some_and(|at| at != raw.restarts);
            outdated.then_some(Token::Checking)
        };
        Some(Job {
            id: self.id(),
            submitted: raw.submitted as Timestamp,
            owner: Arc::new(owner),
            request: Arc::new(request),
            phase: match pending {
                true => Phase::Pending(Pending {
                    begin: if raw.begin > now.into() {
                        raw.begin.min(Timestamp::MAX.into()) as Timestamp
                    } else {
                        0
                    },
                    dependency: match raw.dependency {
                        ffi::SQ_DEPENDENCY_OPEN => Dependency::Open,
                        ffi::SQ_DEPENDENCY_FAILED => Dependency::Failed,
                        _ => Dependency::Met,
                    },
                    held_by_person: if held { marker.person } else { status.holder }.is_some(),
                    stalled: raw.stalled,
                    pinned: held && pinned,
                }),
                false => Phase::Running(Box::new(self.allocation(&raw))),
            },
            family: match raw {
                _ if raw.leader != 0 => Family::Component { leader: raw.leader },
                _ if raw.array_tasks > 0 && pending => Family::Array {
                    tasks: raw.array_tasks,
                    throttle: marker.throttle.unwrap_or(raw.throttle),
                },
                _ if raw.array_id != 0 => Family::Task { array: raw.array_id },
                _ => Family::Single,
            },
            controls: Controls {
                held,
                waived: marker.waived == Some(raw.restarts),
                // Unseen, the cap is not lifted while the job runs, and binds its next run too.
                node_cap: match !pending && raw.comes_straight_back {
                    true => 0,
                    false => cap(marker.max_nodes, raw.max_nodes),
                },
                throttle_cap: cap(marker.throttle, raw.throttle),
            },
            shown,
        })
    }

    fn allocation(self, raw: &ffi::sq_record) -> Allocation {
        // SAFETY: a live record, and the shim writes no more than `room` shares.
        let shares =
            collect::<_, 2>(0, |shares, room| unsafe { ffi::sq_allocation(self.0, shares, room) });
        let capacity =
            |it: &ffi::sq_share| Capacity { cpus: it.cpus, memory: it.memory, gpus: it.gpus };
        Allocation {
            total: Capacity {
                cpus: raw.cpus.into(),
                memory: shares.iter().map(|share| share.memory).sum(),
                gpus: shares.iter().map(|share| share.gpus).sum(),
            },
            nodes: shares.iter().map(|share| (share.node, capacity(share))).collect(),
            seconds_left: raw.seconds_left.try_into().unwrap_or(0),
            open_ended: !raw.has_time_limit,
        }
    }
}

impl<'lock> RecordMut<'lock> {
    /// # Safety
    /// `pointer` must be a record with details, and the job write lock be held for `'lock`.
    pub unsafe fn new(pointer: *mut ffi::sq_job) -> Self {
        Self(Record(pointer, PhantomData))
    }

    pub fn read(&self) -> Record<'lock> {
        self.0
    }

    /// Puts `marker` in the `AdminComment`, and keeps the rest of it.
    pub fn set_marker(&mut self, marker: &Marker) {
        // SAFETY: a string of a live record, copied before the record is changed.
        let before: Cow<str> = unsafe { text(self.0.raw(0).admin_comment) };
        let after = marker.write(&before);
        if after != before {
            // SAFETY: a record under the write lock; the shim copies the text.
            unsafe { ffi::sq_job_set_admin_comment(self.0.0, c_text(&after).as_ptr()) };
        }
    }

    pub fn hold(&mut self, shown: Token) {
        // SAFETY: a record under the write lock; the shim copies the text.
        unsafe { ffi::sq_job_hold(self.0.0, c_text(&shown.reason()).as_ptr()) }
    }

    /// Gives a job that has been held since its submission a place in the queue to come back to.
    pub fn take_place(&mut self) -> Option<u32> {
        // SAFETY: a record under the write lock.
        Some(unsafe { ffi::sq_job_take_place(self.0.0) }).filter(|&priority| priority != 0)
    }

    /// Lifts our hold, and leaves any that the marker shows of a person.
    pub fn release(&mut self, marker: &Marker) {
        let holder = match marker.person {
            Some(Person::User) => ffi::SQ_HELD_BY_USER,
            Some(Person::Admin) => ffi::SQ_HELD_BY_ADMIN,
            // The nodes may have changed meanwhile. If not, the scheduler holds it again.
            Some(Person::Scheduler) | None => ffi::SQ_NOT_HELD,
        };
        // SAFETY: a record under the write lock.
        unsafe {
            ffi::sq_job_release(self.0.0, holder, marker.priority.unwrap_or(0), marker.reserved)
        }
    }

    pub fn forget_exit(&mut self) {
        // SAFETY: a record under the write lock.
        unsafe { ffi::sq_job_forget_exit(self.0.0) }
    }

    /// Mends Slurm's count of the running tasks of this task's array. It walks the job list.
    pub fn recount_array(&mut self) {
        // SAFETY: a record under the write lock.
        unsafe { ffi::sq_job_recount_array(self.0.0) }
    }

    /// `own` is the user's maximum; 0 is none for both.
    pub fn set_max_nodes(&mut self, max_nodes: u32, own: u32) {
        // SAFETY: a record under the write lock.
        unsafe { ffi::sq_job_set_max_nodes(self.0.0, max_nodes, own == 0) }
    }

    pub fn set_throttle(&mut self, throttle: u32) {
        // SAFETY: a record under the write lock.
        unsafe { ffi::sq_job_set_throttle(self.0.0, throttle) }
    }

    pub fn keep_partitions(&mut self, names: &[Arc<str>]) {
        // SAFETY: a record under the write lock; the shim copies the text.
        unsafe { ffi::sq_job_keep_partitions(self.0.0, c_text(&names.join(",")).as_ptr()) }
    }

    pub fn set_begin(&mut self, begin: Timestamp) {
        // SAFETY: a record under the write lock.
        unsafe { ffi::sq_job_set_begin(self.0.0, begin.into()) }
    }

    /// Has Slurm evaluate the dependencies, and deal with one that can never be met.
    pub fn test_dependency(&mut self) {
        // SAFETY: a record under the write lock.
        unsafe { ffi::sq_job_test_dependency(self.0.0) }
    }
}
