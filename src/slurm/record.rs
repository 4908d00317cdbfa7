//! One of Slurm's job records, which cannot outlive the lock under which it was found.

use std::borrow::Cow;
use std::marker::PhantomData;

use quota_engine::cluster::{Capacity, Cluster};
use quota_engine::job::{
    Allocation, Component, Owner, Plan, Preemptible, State, TimeLeft, Timestamp,
};
use quota_engine::resources::Resources;
use quota_protocol::JobId;
use quota_protocol::marker::Marker;
use quota_protocol::token::Token;
use smallvec::{SmallVec, smallvec};

use super::convert::{collect, resources, text};
use super::locks::Read;
use super::{ffi, request};

/// The records that are fetched from memory together.
pub const BATCH: usize = 32;

#[derive(Clone, Copy)]
pub struct Record<'lock>(pub(super) *mut ffi::sq_job, PhantomData<&'lock ()>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Pending,
    /// Suspended too.
    Running,
    Ended,
}

/// What a record showed when it was looked at.
pub struct View<'lock> {
    pub record: Record<'lock>,
    raw: ffi::sq_record,
}

/// # Safety
/// `job` must be a live record.
pub unsafe fn id_of(job: *mut ffi::sq_job) -> JobId {
    // SAFETY: the caller vouches for it.
    JobId(unsafe { ffi::sq_job_id(job) })
}

impl<'lock> Read<'lock> {
    pub fn job(self, id: JobId) -> Option<Record<'lock>> {
        // SAFETY: the job lock keeps the record in place.
        let pointer = unsafe { ffi::sq_find_job(id.0) };
        (!pointer.is_null()).then_some(Record(pointer, PhantomData))
    }

    /// What [`View::digest`] would be if each were dormant. It is 0 for one that has gone.
    pub fn digests(self, ids: &[JobId]) -> SmallVec<[u32; BATCH]> {
        let mut digests = smallvec![0; ids.len()];
        for (ids, digests) in ids.chunks(BATCH).zip(digests.chunks_mut(BATCH)) {
            // SAFETY: the job lock is held, an id is a `u32`, and both slices have this length.
            unsafe { ffi::sq_job_digests(ids.as_ptr().cast(), digests.as_mut_ptr(), ids.len()) };
        }
        digests
    }

    /// Has the processor fetch records that are about to be read.
    pub fn prefetch(self, ids: &[JobId]) {
        for ids in ids.chunks(BATCH) {
            // SAFETY: the job lock is held, an id is a `u32`, and the slice has this length.
            unsafe { ffi::sq_prefetch_jobs(ids.as_ptr().cast(), ids.len()) };
        }
    }
}

impl<'lock> Record<'lock> {
    pub fn view(self, now: Timestamp) -> View<'lock> {
        // SAFETY: a live record.
        View { record: self, raw: unsafe { ffi::sq_record(self.0, now as i64) } }
    }

    pub fn may_be_updated_by(self, uid: u32) -> bool {
        // SAFETY: a live record; the shim takes the assoc_mgr lock, which comes after ours.
        unsafe { ffi::sq_may_update(self.0, uid) }
    }
}

impl View<'_> {
    pub fn id(&self) -> JobId {
        JobId(self.raw.id)
    }

    /// As `squeue` would name it.
    pub fn name(&self) -> String {
        match self.array().filter(|_| self.raw.array_task < u32::MAX - 1) {
            Some(array) => format!("{array}_{}", self.raw.array_task),
            None => self.id().to_string(),
        }
    }

    pub fn array(&self) -> Option<JobId> {
        (self.raw.array_id != 0).then_some(JobId(self.raw.array_id))
    }

    /// The id of the heterogeneous job that it is a component of.
    pub fn leader(&self) -> Option<JobId> {
        (self.raw.leader != 0).then_some(JobId(self.raw.leader))
    }

    pub fn phase(&self) -> Phase {
        match self.raw.phase {
            ffi::SQ_PENDING => Phase::Pending,
            ffi::SQ_ENDED => Phase::Ended,
            _ => Phase::Running,
        }
    }

    /// For a record that is blocked, held or ended: it need not be read again while this stays the
    /// same, unless a hook or a change of settings says so.
    pub fn digest(&self) -> Option<u32> {
        self.raw.is_dormant.then_some(self.raw.digest)
    }

    pub fn is_batch(&self) -> bool {
        self.raw.is_batch
    }

    pub fn restarts(&self) -> u32 {
        self.raw.restarts
    }

    pub fn priority(&self) -> u32 {
        self.raw.priority
    }

    /// Slurm's number for its reason.
    pub fn reason(&self) -> u32 {
        self.raw.reason
    }

    /// The partition that Slurm is trying, or that it runs in.
    pub fn partition(&self) -> Cow<'_, str> {
        // SAFETY: a string of a partition, under its lock.
        unsafe { text(self.raw.partition) }
    }

    /// Slurm tries a job with its `--prefer` features first, and then without.
    pub fn tries_preferred(&self) -> bool {
        self.raw.tries_preferred
    }

    /// `None` for a job with a list of partitions.
    pub fn tier(&self) -> Option<u16> {
        (!self.raw.has_partition_list).then_some(self.raw.tier)
    }

    /// How many jobs it stands for, and how many of them its array's throttle lets start.
    pub fn tasks(&self) -> (u32, u32) {
        (self.raw.tasks, self.raw.startable)
    }

    /// 0 is none.
    pub fn max_nodes(&self) -> u32 {
        self.raw.max_nodes
    }

    pub(super) fn admin_comment(&self) -> Cow<'_, str> {
        // SAFETY: a string of a live record.
        unsafe { text(self.raw.admin_comment) }
    }

    pub fn marker(&self) -> Marker {
        match self.raw.admin_comment.is_null() {
            true => Marker::default(),
            false => Marker::read(&self.admin_comment()),
        }
    }

    /// Whether it is blocked, or still shows a token of ours.
    pub fn shows_block(&self) -> bool {
        self.raw.blocked || !self.raw.token.is_null()
    }

    /// For a pending job.
    pub fn state(&self) -> State {
        match self.raw.wait {
            ffi::SQ_HELD => State::Held,
            ffi::SQ_DEFERRED => State::Deferred,
            _ if self.marker().waived == Some(self.raw.restarts) => State::Waived,
            ffi::SQ_STALLED => State::Stalled,
            _ if self.raw.blocked => {
                // SAFETY: a string of a live record, used at once.
                let shown = Token::from_reason(&unsafe { text(self.raw.token) });
                State::Blocked(shown.unwrap_or(Token::Checking))
            }
            _ => State::Ready,
        }
    }

    pub fn plan(&self) -> Plan {
        let start = Some(self.raw.planned_start as Timestamp).filter(|&start| start > 0);
        let preempts_until = self.raw.preempts_until as Timestamp;
        Plan { start, cycle: self.raw.last_cycle as Timestamp, preempts_until }
    }

    /// What a pending job asks for.
    pub fn component(&self, cluster: &Cluster) -> Component {
        self.read(cluster, false)
    }

    /// The owner with the QOS and reservation that Slurm is trying, if it has a choice.
    pub fn tried_owner(&self, cluster: &Cluster) -> Option<Owner> {
        self.raw.has_alternatives.then(|| self.read(cluster, true).owner)
    }

    fn read(&self, cluster: &Cluster, as_tried: bool) -> Component {
        let fill = |out| {
            // SAFETY: a live record, and a request for the shim to fill in.
            unsafe { ffi::sq_request_of_job(self.record.0, as_tried, out) };
            0
        };
        // SAFETY: `fill` is the shim's, and the locks are held.
        let mut component = unsafe { request::read(cluster, fill) }.unwrap_or_default();
        component.request.max_nodes =
            self.marker().max_nodes.unwrap_or(component.request.max_nodes);
        component
    }

    pub fn time_left(&self) -> TimeLeft {
        let end = self.raw.end as Timestamp;
        match self.raw.phase {
            ffi::SQ_SUSPENDED => {
                TimeLeft::Suspended(end.saturating_sub(self.raw.suspended as Timestamp))
            }
            _ if self.raw.has_time_limit => TimeLeft::Until(end),
            _ => TimeLeft::Unlimited(end),
        }
    }

    /// Whether a running job still has what it was counted for, by a look that visits no node.
    pub fn has(&self, counted: &Allocation) -> bool {
        (counted.total.cpus, counted.nodes.len(), counted.time_left)
            == (self.raw.cpus.into(), self.raw.nodes as usize, self.time_left())
    }

    fn preemptible(&self) -> Option<Preemptible> {
        let mut qos = 0;
        // SAFETY: a live record.
        match unsafe { ffi::sq_job_preemption(self.record.0, &mut qos) } {
            ffi::SQ_BY_TIER => Some(Preemptible::AboveTier(self.raw.tier)),
            ffi::SQ_BY_QOS => Some(Preemptible::AsQos(qos)),
            _ => None,
        }
    }

    /// What a running job has, or what Slurm has chosen for one that is starting.
    pub fn allocation(&self, cluster: &Cluster, component: usize) -> Allocation {
        // SAFETY: a live record, and the shim writes no more than `room` shares.
        let shares = collect::<_, 2>(0, |shares, room| unsafe {
            ffi::sq_allocation(self.record.0, shares, room)
        });
        let capacity =
            |it: &ffi::sq_share| Capacity { cpus: it.cpus, memory: it.memory, gpus: it.gpus };
        let sum = shares
            .iter()
            .map(capacity)
            .fold(Capacity::default(), |a, b| a.combine(b, u64::saturating_add));
        let (owner, mut named) = (self.read(cluster, true).owner, Resources::default());
        // SAFETY: as above.
        let gres =
            unsafe { resources(|items, room| ffi::sq_job_resources(self.record.0, items, room)) };
        gres.for_each(|(family, name, count)| named.add(family, &name.into(), count));
        Allocation {
            component,
            owner,
            partition: self.partition().into(),
            total: Capacity { cpus: self.raw.cpus.into(), ..sum },
            nodes: shares.iter().map(|share| (share.node, capacity(share))).collect(),
            resources: named,
            preemptible: self.preemptible(),
            tmp_disk: self.raw.tmp_disk,
            time_left: self.time_left(),
            array: self.array(),
        }
    }
}
