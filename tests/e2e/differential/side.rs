//! One of the two clusters.

use std::collections::BTreeSet;
use std::fmt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use quota_sandbox::{Builder, Cluster};

use super::workload::{ACCOUNTS, Limits, Submission, USERS};
use crate::checker::{Charge, Excuse, Peaks, Record, Snapshot};

const PATIENCE: Duration = Duration::from_secs(60);

/// A job's number, which is also its name, and its index in an array. Ids differ between the sides.
pub type Task = (u64, u64);

pub fn task_of(job: &Record) -> Task {
    (job.number("JobName"), job.number("ArrayTaskId"))
}

pub fn running(snapshot: &Snapshot) -> BTreeSet<Task> {
    snapshot.running().map(task_of).collect()
}

pub struct Side<'a> {
    pub cluster: Cluster,
    limits: &'a Limits,
    /// The one reason for which a job that fits may wait here.
    excuse: Option<Excuse>,
    running: Peaks,
    submitted: Peaks,
}

/// The nodes hold more than the limits allow, so only a limit makes a job wait.
fn start(plan: Builder, native_limits: &[String]) -> Cluster {
    let cluster = plan
        .nodes(&[
            (2, "CPUs=32 RealMemory=64000 Gres=gpu:a100:16"),
            (2, "CPUs=32 RealMemory=64000 Gres=gpu:t4:16"),
        ])
        .partitions(&["batch Nodes=ALL QOS=normal Default=YES", "gpu Nodes=ALL QOS=normal"])
        .conf("PriorityType=priority/basic\nSchedulerParameters+=sched_min_interval=0")
        .conf("Licenses=solver:100\nAccountingStorageEnforce=limits")
        .conf("AccountingStorageTRES=gres/gpu,gres/gpu:a100,license/solver")
        .slurmdbd()
        .start();
    let (users, accounts) = (USERS.join(","), ACCOUNTS.join(","));
    cluster.sacctmgr("add qos debug");
    cluster.sacctmgr("add account dept");
    cluster.sacctmgr(&format!("add account {accounts} parent=dept"));
    for command in native_limits {
        cluster.sacctmgr(command);
    }
    cluster.sacctmgr(&format!("add user {users} account={accounts} qos=normal,debug"));
    cluster.wait_until("slurmctld knows the users", || {
        cluster.user(USERS[0]).sbatch("--test-only").success()
    });
    cluster
}

impl<'a> Side<'a> {
    fn new(cluster: Cluster, limits: &'a Limits, excuse: Option<Excuse>) -> Self {
        let (running, submitted) = (Peaks::new(&limits.running), Peaks::new(&limits.submitted));
        Self { cluster, limits, excuse, running, submitted }
    }

    pub fn native(limits: &'a Limits) -> Self {
        let cluster = start(Cluster::builder().plugin(false), &limits.native());
        Self::new(cluster, limits, None)
    }

    pub fn quota(limits: &'a Limits, policy: &str) -> Self {
        let cluster = start(Cluster::builder().policy(policy), &[]);
        Self::new(cluster, limits, Some(Excuse::ShareSetAside))
    }

    /// Fails with the refusal.
    pub fn submit(&self, number: u64, job: &Submission) -> Result<(), String> {
        let options = format!("-o /dev/null -J {number} {}", job.options);
        let answer = self.cluster.user(job.user).sbatch(&options);
        if answer.success() { Ok(()) } else { Err(answer.stderr) }
    }

    pub fn finish(&self, task: Task) {
        let mut jobs = Record::all(&self.cluster).into_iter();
        let job = jobs.find(|job| job.is("RUNNING") && task_of(job) == task).expect("it runs");
        self.cluster.job(job.name()).finish();
    }

    /// Nothing starts meanwhile, or it would matter which of the jobs went first.
    pub fn cancel(&self, numbers: &BTreeSet<u64>) {
        let admin = self.cluster.admin();
        let names = Vec::from_iter(numbers.iter().map(u64::to_string)).join(",");
        let set_partitions = |state| {
            let update = format!("scontrol update State={state} PartitionName=");
            admin.run(&format!("{update}gpu && {update}batch")).succeeded();
        };
        set_partitions("DOWN");
        self.cluster.wait_until("the jobs are gone", || {
            let list = format!("squeue -h -n {names} -o %F");
            admin.run(&format!("{list} | xargs -r scancel; {list}")).stdout.is_empty()
        });
        set_partitions("UP");
    }

    /// Waits until no job that fits is waiting without an excuse. Fails if a limit is passed.
    pub fn settle(&mut self) -> Result<Snapshot<'a>, String> {
        let start = Instant::now();
        let side = if self.excuse.is_some() { "ours" } else { "theirs" };
        loop {
            let snapshot = Snapshot::take(&self.cluster, &self.limits.running);
            self.running.note("some step", &snapshot.allocations());
            self.submitted.note("some step", &unfinished(&snapshot));
            if let Some(peak) = [self.running.passed(), self.submitted.passed()].concat().first() {
                return Err(format!("{side} passed a limit: {peak}"));
            }
            let idling = snapshot.idling();
            match idling.iter().find(|(_, why)| why.is_none() || *why != self.excuse) {
                None => return Ok(snapshot),
                Some((job, _)) if start.elapsed() > PATIENCE => {
                    return Err(format!("on {side}, {:?} fits and waits", task_of(job)));
                }
                Some(_) => sleep(Duration::from_millis(50)),
            }
        }
    }
}

/// A charge for each unfinished job or task.
fn unfinished(snapshot: &Snapshot) -> Vec<Charge> {
    let records = snapshot.records.iter().filter(|job| job.is("PENDING") || job.is("RUNNING"));
    let tasks = records.flat_map(|job| (0..job.tasks()).map(move |task| (job, task)));
    tasks
        .map(|(job, task)| Charge { job: format!("{}.{task}", job.id()), ..job.identity() })
        .collect()
}

impl fmt::Display for Side<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}submitted:\n{}", self.running, self.submitted)
    }
}
