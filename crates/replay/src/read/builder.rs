//! Gathers rows into a history: joins components, and finds arrays, further runs and repeats.

use std::ops::Range;
use std::sync::Arc;

use jiff::tz::TimeZone;
use quota_engine::job::Timestamp;
use quota_engine::resources::Resources;
use quota_policy::Set;
use quota_protocol::plain;

use super::values::{Tres, is_blank, wrong};
use super::{Fault, hostlist};
use crate::history::{Component, Fact, Format, History, Job, Owner, Shape, Submission, TimeLimit};

pub const STEP: &str = "job steps";
pub const NEVER_STARTED: &str = "never started";
pub const UNKNOWN_TIME: &str = "start or end unknown";
const BACKWARDS: &str = "ended before they started";
const REPEAT: &str = "listed twice";

/// A job that is submitted this long after one with its id has ended is another job.
const ID_REUSED_SECONDS: Timestamp = 86_400;

/// Keeps every index within 32 bits.
const MOST_ROWS: usize = 100_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    /// Of the job, its array, or its first component.
    pub job: u64,
    /// The task's index or the component's offset.
    pub index: u32,
    pub is_component: bool,
}

/// A job that has started, as one line has it. A name that is not known is empty.
#[derive(Default)]
pub struct Row<'a> {
    pub id: Id,
    pub user: &'a str,
    pub uid: Option<u32>,
    pub group: &'a str,
    pub gid: Option<u32>,
    pub account: &'a str,
    pub is_verified: bool,
    pub qos: &'a str,
    pub reservation: &'a str,
    pub partition: &'a str,
    pub interactive: bool,
    pub submit: Option<Timestamp>,
    pub eligible: Option<Timestamp>,
    pub start: Timestamp,
    /// `None` while it runs.
    pub end: Option<Timestamp>,
    pub tres: Tres,
    pub node_list: &'a str,
    pub time: TimeLimit,
}

/// One run of one component.
struct Run {
    id: Id,
    /// How many runs of it came before.
    earlier: u32,
    job: Job,
}

const RUNNING: Timestamp = Timestamp::MAX;

pub struct Builder {
    pub zone: TimeZone,
    history: History,
    runs: Vec<Run>,
    /// The names of each of the history's owners, joined.
    owners: Set<Box<[u8]>>,
    shapes: Set<Shape>,
    resources: Set<Resources>,
    nodes: Set<Box<str>>,
    /// The jobs that have a batch step, if steps are all that tells which are interactive.
    batch_jobs: Option<Vec<u64>>,
    cluster: Option<String>,
    latest: Timestamp,
    key: Vec<u8>,
    node_name: String,
}

impl Builder {
    pub fn new(name: &str) -> Self {
        Self {
            zone: TimeZone::system(),
            history: History { name: name.to_owned(), ..History::default() },
            runs: Vec::new(),
            owners: Set::default(),
            shapes: Set::default(),
            resources: Set::from_iter([Resources::default()]),
            nodes: Set::default(),
            batch_jobs: None,
            cluster: None,
            latest: 0,
            key: Vec::new(),
            node_name: String::new(),
        }
    }

    pub fn set_format(&mut self, format: Format) {
        self.history.format = format;
    }

    pub fn set_cpus(&mut self, cpus: Option<u64>) {
        self.history.cpus = cpus;
    }

    pub fn knows(&mut self, facts: impl IntoIterator<Item = Fact>) {
        self.history.facts.extend(facts);
    }

    pub fn leave_out(&mut self, cause: &'static str) {
        *self.history.left_out.entry(cause).or_default() += 1;
    }

    pub fn note_cluster(&mut self, name: &str, remedy: &str) -> Result<(), Fault> {
        match is_blank(name) || self.cluster.get_or_insert_with(|| name.into()) == name {
            true => Ok(()),
            false => Err(format!("this job is of a second cluster, {}; {remedy}", plain(name))),
        }
    }

    pub fn note_step(&mut self, job: u64, is_batch: bool) {
        self.batch_jobs.get_or_insert_default().extend(is_batch.then_some(job));
    }

    pub fn add(&mut self, row: Row) -> Result<(), Fault> {
        let (start, end) = (row.start, row.end.unwrap_or(RUNNING));
        if end < start {
            self.leave_out(BACKWARDS);
            return Ok(());
        } else if self.runs.len().max(self.history.node_runs.len() / 16) >= MOST_ROWS {
            return Err(format!("there are over {MOST_ROWS} jobs; replay a shorter time"));
        }
        self.latest = self.latest.max(row.end.unwrap_or(start));
        let (owner, nodes) = (self.owner(&row), self.node_runs(row.node_list)?);
        let listed =
            self.history.node_runs[nodes.start as usize..].iter().map(|it| it.len() as u32);
        let Tres { cpus, nodes: node_count, memory, gpus, resources } = row.tres;
        let shape = Shape {
            owner,
            nodes: if nodes.is_empty() { node_count.unwrap_or(1).max(1) } else { listed.sum() },
            cpus: cpus.unwrap_or(1),
            gpus,
            memory: memory.unwrap_or(0),
            resources: match resources == Resources::default() {
                true => 0,
                false => self.resources.insert_full(resources).0 as u32,
            },
            time: row.time,
        };
        let first = Component { shape: self.shapes.insert_full(shape).0 as u32, nodes };
        let submit = row.submit.unwrap_or(start).min(start);
        let eligible = row.eligible.unwrap_or(submit).clamp(submit, start);
        let job = Job { submit, eligible, start, end, first, others: 0..0, submission: 0 };
        self.runs.push(Run { id: row.id, earlier: 0, job });
        Ok(())
    }

    fn owner(&mut self, row: &Row) -> u32 {
        self.key.clear();
        for name in [row.user, row.group, row.account, row.qos, row.reservation, row.partition] {
            self.key.extend_from_slice(name.as_bytes());
            self.key.push(b'\n');
        }
        self.key.extend([u8::from(row.interactive), row.is_verified.into()]);
        if let Some(known) = self.owners.get_index_of(&*self.key) {
            return known as u32;
        }
        let name = |text: &str| Arc::<str>::from(if text == "(null)" { "" } else { text });
        self.history.owners.push(Owner {
            user: row.user.into(),
            uid: row.uid,
            group: row.group.into(),
            gid: row.gid,
            account: name(&row.account.to_lowercase()),
            is_verified: row.is_verified,
            qos: name(&row.qos.to_lowercase()),
            reservation: name(row.reservation),
            // Slurm puts the partition that a job runs in first.
            partition: name(row.partition.split(',').next().unwrap_or_default()),
            interactive: row.interactive,
        });
        self.owners.insert_full(self.key.as_slice().into()).0 as u32
    }

    fn node_runs(&mut self, list: &str) -> Result<Range<u32>, Fault> {
        let (runs, nodes) = (&mut self.history.node_runs, &mut self.nodes);
        let first = runs.len();
        let mut add = |name: &str| {
            let node = nodes.get_index_of(name).unwrap_or_else(|| nodes.insert_full(name.into()).0);
            match runs[first..].last_mut() {
                Some(run) if run.end as usize == node => run.end += 1,
                _ => runs.push(node as u32..node as u32 + 1),
            }
        };
        if !is_blank(list) {
            let listed = hostlist::expand(list, &mut self.node_name, &mut add);
            listed.ok_or_else(|| wrong("NodeList", list, "a list of nodes"))?;
        }
        Ok(first as u32..runs.len() as u32)
    }

    pub fn finish(mut self) -> Result<History, Fault> {
        self.mark_interactive();
        self.drop_repeats();
        let (mut history, mut runs) = (self.history, self.runs);
        history.shapes = self.shapes.into_iter().collect();
        history.resources = self.resources.into_iter().collect();
        history.left_out.sort_keys();
        if runs.is_empty() {
            let left_out =
                history.left_out.iter().map(|(cause, rows)| format!("; {cause}: {rows}"));
            return Err(format!("it has no job that ran{}", left_out.collect::<String>()));
        }

        let mut jobs = Vec::with_capacity(runs.len());
        let (shapes, owners) = (&history.shapes, &history.owners);
        let user = |run: &Run| &owners[shapes[run.job.first.shape as usize].owner as usize].user;
        let is_same_submission = |a: &Run, b: &Run| {
            a.id.job == b.id.job
                && b.job.submit <= a.job.end.saturating_add(ID_REUSED_SECONDS)
                && user(a) == user(b)
        };
        for submission in runs.chunk_by_mut(is_same_submission) {
            for index in 1..submission.len() {
                if submission[index].id == submission[index - 1].id {
                    submission[index].earlier = submission[index - 1].earlier + 1;
                }
            }
            submission.sort_by_key(|run| (run.earlier, run.id));
            let is_same_job = |a: &Run, b: &Run| b.id.is_component && a.earlier == b.earlier;
            let mut counts = Submission::default();
            for components in submission.chunk_by(is_same_job) {
                let mut job = join(components, &mut history.later_components);
                if job.end == RUNNING {
                    job.end = self.latest + 1;
                    history.still_running += 1;
                }
                counts.tasks += u32::from(components[0].earlier == 0);
                counts.runs += 1;
                jobs.push(Job { submission: history.submissions.len() as u32, ..job });
            }
            history.submissions.push(counts);
        }
        drop(runs);

        // Ties stay in the order of ids, whatever the order of the lines.
        jobs.sort_by_cached_key(|job| (job.start, job.submit));
        history.by_submit = order(&jobs, |job| (job.submit, job.submission));
        history.by_end = order(&jobs, |job| (job.end, 0));
        history.jobs = jobs;
        Ok(history)
    }

    /// Exports that overlap list a run twice, and the earlier may not have its end.
    fn drop_repeats(&mut self) {
        self.runs.sort_by_cached_key(|run| (run.id, run.job.start, run.job.end));
        let (before, shapes) = (self.runs.len(), &self.shapes);
        let key = |run: &Run| {
            (run.id, run.job.submit, run.job.start, shapes[run.job.first.shape as usize].owner)
        };
        self.runs.dedup_by(|a, b| key(a) == key(b));
        if before > self.runs.len() {
            self.history.left_out.insert(REPEAT, (before - self.runs.len()) as u64);
        }
    }

    fn mark_interactive(&mut self) {
        let is_known = self.history.facts.contains(&Fact::Interactive);
        let Some(mut batch_jobs) = self.batch_jobs.take().filter(|_| !is_known) else { return };
        self.knows([Fact::Interactive]);
        batch_jobs.sort_unstable();
        let owners = &mut self.history.owners;
        let mut twins = vec![None; owners.len()];
        for run in self.runs.iter_mut().filter(|it| batch_jobs.binary_search(&it.id.job).is_err()) {
            let mut shape = self.shapes[run.job.first.shape as usize];
            shape.owner = *twins[shape.owner as usize].get_or_insert_with(|| {
                owners.push(Owner { interactive: true, ..owners[shape.owner as usize].clone() });
                owners.len() as u32 - 1
            });
            run.job.first.shape = self.shapes.insert_full(shape).0 as u32;
        }
    }
}

/// A heterogeneous job counts whole, until its last component ends.
fn join(components: &[Run], later: &mut Vec<Component>) -> Job {
    let (mut job, first) = (components[0].job.clone(), later.len() as u32);
    for Run { job: other, .. } in &components[1..] {
        (job.start, job.end) = (job.start.min(other.start), job.end.max(other.end));
        later.push(other.first.clone());
    }
    let (submit, eligible) = (job.submit.min(job.start), job.eligible.min(job.start));
    Job { submit, eligible, others: first..later.len() as u32, ..job }
}

fn order(jobs: &[Job], key: impl Fn(&Job) -> (Timestamp, u32)) -> Vec<u32> {
    let mut keys: Vec<_> =
        jobs.iter().map(key).zip(0..).map(|((time, tie), job)| (time, tie, job)).collect();
    keys.sort_unstable();
    keys.iter().map(|key| key.2).collect()
}
