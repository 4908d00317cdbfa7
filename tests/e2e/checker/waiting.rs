//! Finds the jobs that fit their limits and the idle nodes, and still wait.

use quota_sandbox::Cluster;

use super::record::{gpu_type_in, gpus_in, leading_number, now, numbers_in};
use super::{Charge, Limit, Record};

/// How far the plugin's idea of when a job would end may be from ours, in seconds.
const CLOCK_SLACK: u64 = 60;

/// Why a job that fits may wait all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    /// It would still be running when an earlier job needs that room under a limit.
    ShareSetAside,
    /// Slurm keeps the nodes for an earlier job.
    NodesKept,
}

/// A node, in one of its partitions.
#[derive(Clone)]
struct Node {
    number: u64,
    partition: String,
    cpus: u64,
    gpus: u64,
    gpu_type: Option<String>,
    idle_cpus: u64,
    idle_gpus: u64,
}

/// The jobs and nodes of a cluster. Each partition's nodes must be alike but for their type of
/// GPU, with memory and licences to spare.
pub struct Snapshot<'a> {
    pub records: Vec<Record>,
    limits: &'a [Limit],
    nodes: Vec<Node>,
    now: u64,
}

impl<'a> Snapshot<'a> {
    /// The comment of a job whose size cannot be read from its record, as updates have left its
    /// counts at odds with each other.
    pub const RESIZED: &'static str = "resized";

    pub fn take(cluster: &Cluster, limits: &'a [Limit]) -> Self {
        let now = now();
        let records = Record::all(cluster);
        let running = records.iter().filter(|job| job.is("RUNNING"));
        let taken = Vec::from_iter(running.flat_map(Record::on_nodes));
        let sinfo = cluster.admin().run("sinfo -N -h -o '%N %R %t %C %G'").succeeded().stdout;
        let node = |line: &str| {
            let words = Vec::from_iter(line.split([' ', '/']));
            let [name, partition, state, _, idle, _, cpus, gres] = words[..] else {
                panic!("sinfo printed {line}")
            };
            let here = taken.iter().filter(|it| format!("n{}", it.node) == name);
            // A node takes no job while another is completing on it.
            let is_usable = ["idle", "mix", "mix-", "plnd"].contains(&state);
            Node {
                number: leading_number(&name[1..]),
                partition: partition.into(),
                cpus: leading_number(cpus),
                gpus: gpus_in(gres),
                gpu_type: gpu_type_in(gres).map(String::from),
                idle_cpus: if is_usable { leading_number(idle) } else { 0 },
                idle_gpus: gpus_in(gres).saturating_sub(here.map(|it| it.gpus).sum()),
            }
        };
        let nodes = sinfo.lines().map(node).collect();
        Self { records, limits, nodes, now }
    }

    /// The same, as if some jobs were not there.
    pub fn without(&self, is_gone: impl Fn(&Record) -> bool) -> Self {
        let records = self.records.iter().filter(|job| !is_gone(job)).cloned().collect();
        Self { records, nodes: self.nodes.clone(), ..*self }
    }

    pub fn running(&self) -> impl Iterator<Item = &Record> {
        self.records.iter().filter(|job| job.is("RUNNING"))
    }

    /// What the running jobs have.
    pub fn allocations(&self) -> Vec<Charge> {
        self.running().map(Record::allocation).collect()
    }

    /// The jobs that fit their limits and the idle nodes, each with its excuse if it has one.
    pub fn idling(&self) -> Vec<(&Record, Option<Excuse>)> {
        let running = self.allocations();
        let idling = self.ready().filter(|job| has_known_size(job)).filter_map(|job| {
            let fits = |ask: &Charge| {
                self.placements(job, ask).iter().any(|placed| {
                    self.limits.iter().all(|limit| limit.usage(placed, &running) <= limit.soft)
                })
            };
            let excuses = self.requests(job).into_iter().filter(fits);
            // `None` is the least, so every partition that it fits needs an excuse.
            Some((job, excuses.map(|ask| self.excuse(job, &ask)).min()?))
        });
        idling.collect()
    }

    /// The jobs that wait for nothing but nodes or a limit.
    pub fn ready(&self) -> impl Iterator<Item = &Record> {
        self.records.iter().filter(|job| {
            let array = job.field("ArrayJobId");
            let siblings = self.running().filter(|it| it.field("ArrayJobId") == array);
            let throttle = job.number("ArrayTaskThrottle");
            job.is("PENDING")
                && job.number("Priority") > 0
                && job.field("Dependency") == "(null)"
                && job.number("EligibleTime") <= self.now
                && (throttle == 0 || (siblings.count() as u64) < throttle)
        })
    }

    /// What the job asks for, in each of its partitions.
    fn requests(&self, job: &Record) -> Vec<Charge> {
        let in_partition = |partition: &str| {
            let ask = Charge { partition: partition.into(), ..job.request() };
            let node = self.nodes.iter().find(|node| node.partition == partition).unwrap();
            let ask = match job.is_exclusive() {
                true => Charge { cpus: ask.nodes * node.cpus, gpus: ask.nodes * node.gpus, ..ask },
                false => ask,
            };
            Charge { gpu_seconds: ask.gpus * ask.minutes * 60, ..ask }
        };
        job.field("Partition").split(',').map(in_partition).collect()
    }

    /// The job on each set of nodes that has room for it.
    fn placements(&self, job: &Record, ask: &Charge) -> Vec<Charge> {
        let cpus = ask.cpus.div_ceil(ask.nodes).next_multiple_of(job.number("CPUs/Task"));
        let gpus = ask.gpus.div_ceil(ask.nodes);
        let nodes = self.nodes.iter().filter(|node| node.partition == ask.partition);
        let nodes = nodes.filter(|node| may_use(job, node));
        let nodes = Vec::from_iter(nodes.filter(|it| it.idle_cpus >= cpus && it.idle_gpus >= gpus));
        let sets = (0..1_u64 << nodes.len()).filter(|set| u64::from(set.count_ones()) == ask.nodes);
        sets.map(|set| {
            let chosen = nodes.iter().enumerate().filter(|(index, _)| set >> index & 1 == 1);
            let chosen = Vec::from_iter(chosen.map(|(_, node)| node));
            let with_a100s = chosen.iter().filter(|it| it.gpu_type.as_deref() == Some("a100"));
            Charge {
                placement: chosen.iter().map(|node| node.number).collect(),
                a100s: ask.gpus.min(gpus * with_a100s.count() as u64),
                ..ask.clone()
            }
        })
        .collect()
    }

    fn excuse(&self, job: &Record, ask: &Charge) -> Option<Excuse> {
        let earlier = || self.ready().filter(|other| may_come_before(other, job));
        let keeps_nodes = |other: &Record| {
            !other.is_blocked()
                && other.field("Partition").split(',').any(|it| it == ask.partition)
                // The plugin shows Slurm only the first few of an owner's like jobs.
                && (!job.is_blocked() || other.field("UserId") == ask.user)
        };
        let ends = self.now + 60 * ask.minutes + CLOCK_SLACK;
        // A job that is steered away from a type of GPU shows Slurm's own reason.
        let may_be_kept = job.is_blocked() || ask.gpus > 0 && job.gpu_type().is_none();
        let most = &at_most(job, ask);
        if may_be_kept && earlier().any(|other| self.sets_aside(other, most, ends)) {
            Some(Excuse::ShareSetAside)
        } else {
            earlier().any(keeps_nodes).then_some(Excuse::NodesKept)
        }
    }

    /// Whether `first` needs room under a limit that `ask` would be using until `ends`.
    fn sets_aside(&self, first: &Record, ask: &Charge, ends: u64) -> bool {
        let running = self.allocations();
        self.requests(first).iter().any(|share| {
            let shared = |limit: &&Limit| (limit.pool)(share) == (limit.pool)(ask);
            let mut shared = self.limits.iter().filter(shared);
            if !has_known_size(first) {
                return shared.any(|limit| (limit.pool)(ask).is_some());
            }
            // At best it shares all its nodes, and GPU-seconds come free before any job ends.
            let least = &Charge { nodes: 0, gpu_seconds: 0, ..share.clone() };
            let share = &at_most(first, share);
            let is_owners = |limit: &&Limit| (limit.pool)(share) == Some(&share.user);
            let mut owners = self.limits.iter().filter(is_owners);
            let fits_owners = owners.all(|limit| limit.usage(least, &running) <= limit.hard);
            let Some((start, left)) = self.expected_start(least) else { return false };
            (fits_owners || share.user == ask.user)
                && start < ends
                && shared.any(|limit| limit.usage(ask, left.iter().chain([share])) > limit.soft)
        })
    }

    /// When enough jobs will have reached their time limits for `ask` to fit, and those then left.
    fn expected_start(&self, ask: &Charge) -> Option<(u64, Vec<Charge>)> {
        let mut times = Vec::from_iter(self.running().map(|job| job.number("EndTime")));
        times.sort_unstable();
        [0].into_iter().chain(times).find_map(|time| {
            let left = self.running().filter(|job| job.number("EndTime") > time);
            let left = Vec::from_iter(left.map(Record::allocation));
            let fits = self.limits.iter().all(|limit| limit.usage(ask, &left) <= limit.hard);
            fits.then_some((time, left))
        })
    }
}

/// A job that names any nodes must name all of them.
fn may_use(job: &Record, node: &Node) -> bool {
    let named = job.field("ReqNodeList");
    (named == "(null)" || numbers_in(named).contains(&node.number))
        && (job.gpu_type().is_none() || job.gpu_type() == node.gpu_type.as_deref())
}

/// A job that names no type of GPU may be given any.
fn at_most(job: &Record, ask: &Charge) -> Charge {
    Charge { a100s: if job.gpu_type() == Some("t4") { 0 } else { ask.gpus }, ..ask.clone() }
}

/// A component's record says nothing of the rest of its job.
fn has_known_size(job: &Record) -> bool {
    job.field("Comment") != Snapshot::RESIZED && job.field("HetJobId").is_empty()
}

/// Releases of Slurm differ in how they break a tie of priorities.
fn may_come_before(other: &Record, job: &Record) -> bool {
    let is_lower = |name| other.number(name) < job.number(name);
    let is_older = ["SubmitTime", "JobId", "ArrayJobId"].into_iter().any(is_lower);
    let [theirs, ours] = [other, job].map(|it| it.number("Priority"));
    theirs > ours || theirs == ours && is_older
}
