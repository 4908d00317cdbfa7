//! Every unfinished job, filed so that no question about usage has to visit them all.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use foldhash::fast::RandomState;

use super::lines::{LineKey, Lines};
use super::pools::{PayerId, Pools};
use super::shares::{Share, Shares};
use super::spare::Spare;
use crate::Map;
use crate::charge::{Charge, Sizing};
use crate::cluster::Cluster;
use crate::job::{Age, Dependency, Family, Job, JobId, Phase, Timestamp};
use crate::limit::Limit;
use crate::request::Request;
use crate::token::Token;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Running,
    /// Pending, and waits only for resources.
    Waiting,
    /// Pending, and idle nodes would not start it.
    Dormant,
    /// Held by us.
    Held,
}

impl Class {
    pub const ALL: [Self; 4] = [Self::Running, Self::Waiting, Self::Dormant, Self::Held];
    pub const ACTIVE: [Self; 3] = [Self::Running, Self::Waiting, Self::Dormant];
}

/// What the governor remembers of a job. Losing it in a restart costs nothing but a second look.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    pub cause: Option<Token>,
    pub borrower: bool,
    /// It alone exceeds a soft limit, so only spare room can admit it.
    pub oversize: bool,
    pub never: bool,
    /// How often the governor has held it.
    pub holds: u8,
    /// How often that was to give way or to yield.
    pub rests: u8,
    /// It has given its place to a job in another partition.
    pub swapped: bool,
    /// Until then a held job neither borrows nor takes a place that it cannot use yet, and an
    /// array does not grow.
    pub rests_until: Timestamp,
    /// Idle nodes have long covered it, and Slurm does not start it.
    pub passed_over: bool,
    /// Slurm would not start it when it yielded, which a held job no longer shows.
    pub rests_stalled: bool,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub job: Job,
    pub notes: Notes,
    pub payer: PayerId,
    pub class: Class,
    /// Nothing but resources and our hold stands in its way.
    pub ready: bool,
    /// Its own record shows nothing in its way. Those of its other components may.
    due: bool,
    /// How many of its jobs spare room covers.
    pub covered: u32,
    /// When the passing of time alone changes how it is filed; 0 is never.
    wakes: Timestamp,
    lined_up: bool,
    pub shares: Arc<Shares>,
}

impl Entry {
    /// What a share adds to `used` under a limit.
    pub fn uses(&self, share: &Share, limit: Limit) -> u64 {
        match (self.class, limit) {
            (Class::Waiting, Limit::Queued) => {
                share.charge[limit].saturating_sub(self.covered.into())
            }
            (_, Limit::Submitted) => share.charge[limit],
            (Class::Held, _) | (_, Limit::Queued) => 0,
            _ => share.charge[limit],
        }
    }

    /// How many jobs Slurm could start from this record at once.
    pub(super) fn open_slots(&self) -> u32 {
        match self.job.family {
            Family::Array { .. } => {
                self.shares.iter().map(|share| share.charge[Limit::Jobs] as u32).min().unwrap_or(0)
            }
            _ => 1,
        }
    }

    pub(super) fn line(&self) -> Option<LineKey> {
        self.lined_up.then(|| LineKey::of(self))
    }
}

/// One copy of each value, since most jobs in a long queue are alike.
#[derive(Clone, Debug, Default)]
struct Interner<T>(HashSet<Arc<T>, RandomState>);

impl<T: Hash + Eq> Interner<T> {
    fn share(&mut self, value: &T, make: impl FnOnce() -> Arc<T>) -> Arc<T> {
        if let Some(known) = self.0.get(value) {
            return Arc::clone(known);
        }
        if self.0.len() == self.0.capacity() {
            self.0.retain(|value| Arc::strong_count(value) > 1);
            self.0.reserve(self.0.len() + 64);
        }
        let made = make();
        self.0.insert(Arc::clone(&made));
        made
    }
}

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub pools: Pools,
    pub cluster: Arc<Cluster>,
    pub now: Timestamp,
    /// In one block: on a thread's own heap, each page of small ones costs a system call.
    pub(super) entries: Map<JobId, Entry>,
    pub(super) spare: Spare,
    pub(super) lines: Lines,
    /// Arrays that have tasks to start and that we do not hold.
    pub(super) arrays: BTreeSet<Age>,
    /// Active jobs whose cap leaves them only the largest nodes, which may be down. It follows the room.
    pub(super) squeezed: BTreeSet<Age>,
    pub(super) timers: BTreeSet<(Timestamp, JobId)>,
    /// The jobs of each payer, by class.
    shelves: Vec<[BTreeSet<Age>; 4]>,
    counts: [usize; 4],
    /// Tasks and components, by the id of their family.
    families: HashMap<JobId, BTreeSet<JobId>, RandomState>,
    /// The active tasks of each array, counted by their shares, as an array can have a million.
    task_loads: HashMap<JobId, Map<Arc<Shares>, u32>, RandomState>,
    requests: Interner<Request>,
    shares: Interner<Shares>,
}

impl Ledger {
    pub(super) fn new(pools: Pools, cluster: Arc<Cluster>, now: Timestamp, spare: Spare) -> Self {
        Self { pools, cluster, now, spare, ..Self::default() }
    }

    pub fn get(&self, id: JobId) -> Option<&Entry> {
        self.entries.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    /// How many records are in a class.
    pub fn count(&self, class: Class) -> usize {
        self.counts[class as usize]
    }

    /// The active arrays that still have tasks without a record.
    pub fn arrays(&self) -> impl Iterator<Item = JobId> {
        self.arrays.iter().map(|array| array.id)
    }

    pub fn has_arrays(&self) -> bool {
        !self.arrays.is_empty()
    }

    /// A payer's jobs of one class, oldest first.
    pub fn shelf(&self, payer: PayerId, class: Class) -> &BTreeSet<Age> {
        static EMPTY: BTreeSet<Age> = BTreeSet::new();
        self.shelves.get(payer as usize).map_or(&EMPTY, |shelves| &shelves[class as usize])
    }

    /// The tasks of an array that have records of their own, or the components of a job.
    pub fn family(&self, id: JobId) -> impl Iterator<Item = &Entry> {
        self.families.get(&id).into_iter().flatten().filter_map(|&member| self.get(member))
    }

    /// The shares that an array's active tasks have, and how many tasks have each.
    pub(super) fn task_loads(&self, array: JobId) -> impl Iterator<Item = (&[Share], u32)> {
        self.task_loads
            .get(&array)
            .into_iter()
            .flatten()
            .map(|(shares, &tasks)| (&shares[..], tasks))
    }

    /// Whether a pending job waits for nothing that its own record shows.
    pub(super) fn is_due(&self, job: &Job) -> bool {
        job.pending().is_some_and(|pending| {
            pending.begin <= self.now
                && pending.dependency == Dependency::Met
                && !pending.held_by_person
                && !pending.stalled
        })
    }

    pub(super) fn file(&mut self, mut job: Job, notes: Notes) {
        let payer = self.pools.payer_of(&job.owner);
        job.owner = Arc::clone(&self.pools.payer(payer).owner);
        job.request = self.requests.share(&job.request, || Arc::clone(&job.request));
        let (shares, can_start) = self.shares_of(&job, payer);
        let resting = notes.rests_until > self.now;
        let held = job.controls.held;
        let stalled = notes.passed_over || (held && resting && notes.rests_stalled);
        let due = can_start && self.is_due(&job);
        let mut components = job.leader().into_iter().flat_map(|leader| self.family(leader));
        let ready = due && !stalled && components.all(|it| it.due || it.class == Class::Running);
        drop(components);
        let class = match job.phase {
            Phase::Running(_) => Class::Running,
            _ if held => Class::Held,
            _ if ready => Class::Waiting,
            _ => Class::Dormant,
        };
        let times = [job.pending().map_or(0, |pending| pending.begin), notes.rests_until];
        let mut entry = Entry {
            notes,
            payer,
            class,
            ready,
            due,
            covered: 0,
            wakes: times.into_iter().filter(|&time| time > self.now).min().unwrap_or(0),
            lined_up: class == Class::Held
                && !notes.never
                && !job.is_pinned()
                && (ready || !resting),
            shares: self.shares.share(&shares, || Arc::new(shares.clone())),
            job,
        };
        entry.covered = self.spare.arrive(&self.cluster, &entry);
        self.index(&entry, true);
        if self.is_squeezed(&entry.job) {
            self.squeezed.insert(entry.job.age());
        }
        self.entries.insert(entry.job.id, entry);
    }

    pub(super) fn unfile(&mut self, id: JobId) -> Option<Entry> {
        let entry = self.entries.swap_remove(&id)?;
        self.spare.leave(&entry);
        self.index(&entry, false);
        self.squeezed.remove(&entry.job.age());
        Some(entry)
    }

    fn is_squeezed(&self, job: &Job) -> bool {
        let (cluster, cap) = (&self.cluster, job.controls.node_cap);
        let mut listed = job.request.partitions.iter().filter_map(|it| cluster.partitions.get(it));
        cap > 0
            && job.pending().is_some()
            && !job.is_in_flight()
            && listed.any(|it| cap < Sizing::new(cluster, it, &job.request).enough_nodes)
    }

    /// Files a job again, after something that its shares depend on has changed.
    pub(super) fn refile(&mut self, id: JobId, change: impl FnOnce(&mut Notes)) {
        if let Some(mut entry) = self.unfile(id) {
            change(&mut entry.notes);
            self.file(entry.job, entry.notes);
        }
    }

    /// Runs `question` with these jobs left out of the totals.
    pub(super) fn without<R>(&mut self, ids: &[JobId], question: impl FnOnce(&mut Self) -> R) -> R {
        self.count_in(ids, false);
        let answer = question(self);
        self.count_in(ids, true);
        answer
    }

    pub(super) fn count_in(&mut self, ids: &[JobId], add: bool) {
        for entry in ids.iter().filter_map(|id| self.entries.get(id)) {
            move_gauges(&mut self.pools, entry, add);
        }
    }

    pub(super) fn set_covered(&mut self, id: JobId, covered: u32) {
        if let Some(entry) = self.entries.get_mut(&id) {
            move_gauges(&mut self.pools, entry, false);
            entry.covered = covered;
            move_gauges(&mut self.pools, entry, true);
        }
    }

    fn index(&mut self, entry: &Entry, add: bool) {
        let (job, age) = (&entry.job, entry.job.age());
        move_gauges(&mut self.pools, entry, add);
        if self.shelves.len() <= entry.payer as usize {
            self.shelves.resize_with(entry.payer as usize + 1, Default::default);
        }
        toggle(&mut self.shelves[entry.payer as usize][entry.class as usize], age, add);
        let count = &mut self.counts[entry.class as usize];
        *count = if add { *count + 1 } else { *count - 1 };
        if entry.wakes > 0 {
            toggle(&mut self.timers, (entry.wakes, job.id), add);
        }
        if let Some(line) = entry.line() {
            self.lines.toggle(line, age, add);
        }
        if let (Family::Task { array }, false) = (job.family, job.controls.held) {
            let loads = self.task_loads.entry(array).or_default();
            let tasks = loads.entry(Arc::clone(&entry.shares)).or_default();
            *tasks = if add { *tasks + 1 } else { *tasks - 1 };
            if *tasks == 0 {
                loads.swap_remove(&entry.shares);
            }
            if loads.is_empty() {
                self.task_loads.remove(&array);
            }
        }
        match job.family {
            Family::Array { .. } if entry.class != Class::Held => {
                toggle(&mut self.arrays, age, add)
            }
            Family::Task { array: id } | Family::Component { leader: id } => {
                let members = self.families.entry(id).or_default();
                toggle(members, job.id, add);
                if members.is_empty() {
                    self.families.remove(&id);
                }
            }
            _ => {}
        }
    }
}

fn move_gauges(pools: &mut Pools, entry: &Entry, add: bool) {
    let shift = |total: &mut u128, amount: u64| match add {
        true => *total += u128::from(amount),
        false => *total -= u128::from(amount),
    };
    let borrows = entry.notes.borrower && matches!(entry.class, Class::Waiting | Class::Dormant);
    for share in entry.shares.iter() {
        let uses = Charge::from_fn(|limit| entry.uses(share, limit));
        pools.each_total(share.seat, |gauge| {
            let amount = uses[gauge.limit];
            shift(&mut gauge.used, amount);
            if borrows {
                shift(&mut gauge.borrowed, amount);
            }
            match entry.class {
                Class::Dormant => shift(&mut gauge.dormant, amount),
                Class::Held => shift(&mut gauge.held, share.charge[gauge.limit]),
                Class::Running | Class::Waiting => {}
            }
        });
    }
}

pub(super) fn toggle<T: Ord>(set: &mut BTreeSet<T>, value: T, present: bool) {
    if present {
        set.insert(value);
    } else {
        set.remove(&value);
    }
}
