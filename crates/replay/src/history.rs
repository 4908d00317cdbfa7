//! Past jobs, in a form that is the same for every source.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use quota_engine::cluster::Capacity;
use quota_engine::job::Timestamp;
use quota_engine::resources::Resources;
use quota_policy::{Map, Set};

use crate::usage::Usage;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Sacct,
    Jobcomp,
    Swf,
}

/// What a source may or may not record of its jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fact {
    Group,
    Account,
    Partition,
    Qos,
    Reservation,
    Interactive,
    NodeCount,
    NodeNames,
    TimeLimit,
    Memory,
    /// GPUs, other GRES and licences.
    Tres,
}

/// Whose a job is, and where it ran. A name that is not known is empty.
#[derive(Clone, Debug, Default)]
pub struct Owner {
    pub user: Arc<str>,
    pub uid: Option<u32>,
    pub group: Arc<str>,
    pub gid: Option<u32>,
    pub account: Arc<str>,
    /// slurmdbd knew the account.
    pub is_verified: bool,
    pub qos: Arc<str>,
    pub reservation: Arc<str>,
    pub partition: Arc<str>,
    pub interactive: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum TimeLimit {
    Seconds(u32),
    Unlimited,
    /// The partition's, or not recorded.
    #[default]
    Unknown,
}

/// What a job was given. The limits treat jobs of one shape alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// An index into [`History::owners`].
    pub owner: u32,
    pub nodes: u32,
    pub cpus: u32,
    pub gpus: u32,
    pub memory: u64,
    /// An index into [`History::resources`].
    pub resources: u32,
    pub time: TimeLimit,
}

impl Shape {
    pub fn total(&self) -> Capacity {
        Capacity { cpus: self.cpus.into(), memory: self.memory, gpus: self.gpus.into() }
    }
}

/// A job, or one component of a heterogeneous job.
#[derive(Clone, Debug)]
pub struct Component {
    /// An index into [`History::shapes`].
    pub shape: u32,
    /// Indexes into [`History::node_runs`]; none if its nodes are not known.
    pub nodes: Range<u32>,
}

/// One run of a job or of an array's task.
#[derive(Clone, Debug)]
pub struct Job {
    pub submit: Timestamp,
    pub eligible: Timestamp,
    pub start: Timestamp,
    pub end: Timestamp,
    pub first: Component,
    /// Indexes into [`History::later_components`].
    pub others: Range<u32>,
    /// An index into [`History::submissions`], which an array's tasks and a job's runs share.
    pub submission: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Submission {
    pub tasks: u32,
    /// Of all its tasks together.
    pub runs: u32,
}

/// The jobs that ran on one cluster.
#[derive(Debug, Default)]
pub struct History {
    /// The file's name, or `sacct`.
    pub(crate) name: String,
    pub(crate) format: Format,
    pub(crate) facts: Set<Fact>,
    /// In the order of their starts. There is at least one.
    pub(crate) jobs: Vec<Job>,
    /// Indexes into `jobs`, in two other orders.
    pub(crate) by_submit: Vec<u32>,
    pub(crate) by_end: Vec<u32>,
    pub(crate) later_components: Vec<Component>,
    pub(crate) submissions: Vec<Submission>,
    pub(crate) owners: Vec<Owner>,
    pub(crate) shapes: Vec<Shape>,
    pub(crate) resources: Vec<Resources>,
    /// Nodes are numbered from 0.
    pub(crate) node_runs: Vec<Range<u32>>,
    /// The cluster's CPUs, if the source says.
    pub(crate) cpus: Option<u64>,
    /// Each account's parent, if slurmdbd was asked.
    pub(crate) parents: Option<Map<Arc<str>, Arc<str>>>,
    /// slurmdbd may have kept other users' jobs back.
    pub(crate) is_partial: bool,
    pub(crate) still_running: u64,
    pub(crate) left_out: Map<&'static str, u64>,
    pub(crate) usage: OnceLock<Usage>,
}

impl History {
    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }

    /// From the first start to the last end.
    pub(crate) fn period(&self) -> Range<Timestamp> {
        let last = self.by_end.last().map_or(0, |&job| self.jobs[job as usize].end);
        self.jobs.first().map_or(0, |job| job.start)..last
    }

    pub(crate) fn usage(&self) -> &Usage {
        self.usage.get_or_init(|| Usage::of(self))
    }

    pub(crate) fn components<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a Component> {
        std::iter::once(&job.first).chain(&self.later_components[indexes(&job.others)])
    }

    pub(crate) fn shape(&self, component: &Component) -> &Shape {
        &self.shapes[component.shape as usize]
    }

    pub(crate) fn nodes(&self, component: &Component) -> impl Iterator<Item = u32> {
        self.node_runs[indexes(&component.nodes)].iter().cloned().flatten()
    }

    /// Of all its components.
    pub(crate) fn total(&self, job: &Job) -> Capacity {
        let add = |sum: Capacity, it| sum.combine(self.shape(it).total(), u64::saturating_add);
        self.later_components[indexes(&job.others)].iter().fold(self.shape(&job.first).total(), add)
    }

    /// Its time limit. For a job with none, or with none on record, the minutes that it ran.
    pub(crate) fn real_seconds(&self, job: &Job) -> u64 {
        let seconds = |component| match self.shape(component).time {
            TimeLimit::Seconds(seconds) => seconds.into(),
            _ => (job.end - job.start).max(1).next_multiple_of(60),
        };
        self.components(job).map(seconds).fold(0, u64::max)
    }

    /// Each real start (`true`) and end, in order. Within a second, ends come first.
    pub(crate) fn events(&self) -> impl Iterator<Item = (u32, bool)> {
        let (mut next, mut ends) = (0, self.by_end.iter().copied().peekable());
        std::iter::from_fn(move || {
            let start = self.jobs.get(next as usize).map_or(Timestamp::MAX, |job| job.start);
            let is_due = |&job: &u32| job < next && self.jobs[job as usize].end <= start;
            if let Some(job) = ends.next_if(is_due) {
                return Some((job, false));
            }
            ends.peek()?;
            next += 1;
            Some((next - 1, true))
        })
    }
}

fn indexes(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
