//! Limits bind running jobs, and are checked as a job starts.
//!
//! Jobs here run until they are told to end, so one that started over a limit is still there to see.

mod audit;
mod blocked;
mod fitting;
mod idling;
mod interruptions;
mod kinds;
mod loopholes;
mod order;
mod placement;

use quota_sandbox::{Builder, Cluster, Job, User};

/// What the plugin logs when a job's real allocation is over a limit.
const STOPPED: &str = "was stopped as it started";

/// Slurm prefers `n1`, which is twice the size of `n2`.
const TWO_SIZES: &[(usize, &str)] =
    &[(1, "CPUs=16 RealMemory=32000 Weight=1"), (1, "CPUs=8 RealMemory=16000 Weight=2")];

/// The default cluster, with these limits under `hold`.
pub fn under_hold(limits: &str) -> Builder {
    crate::with_main_scheduler().policy(&format!("on_limit = 'hold'\n{limits}"))
}

/// Backfill, which is on by default, often gets to a job first.
const NO_BACKFILL: &str = "SchedulerType=sched/builtin";

/// Jobs in `high` preempt those in `low`.
fn preempting(plan: Builder, mode: &str) -> Builder {
    plan.conf(&format!("PreemptType=preempt/partition_prio\nPreemptMode={mode}"))
        .partitions(&["low Nodes=ALL Default=YES", "high Nodes=ALL PriorityTier=9 PreemptMode=off"])
}

/// Waits for three cycles of the main scheduler, in which backfill has its turn too.
#[track_caller]
pub fn let_slurm_schedule(cluster: &Cluster) {
    // After a restart, no job can start until the nodes have reported in.
    let states = || cluster.admin().run("sinfo -h -o %T").succeeded().stdout;
    cluster.wait_until("every node is known", || !states().contains("unknown"));
    let cycles = || -> u64 {
        let report = cluster.admin().run("sdiag").succeeded().stdout;
        let total = report.lines().find_map(|line| line.trim().strip_prefix("Total cycles:"));
        total.unwrap().trim().parse().unwrap()
    };
    let before = cycles();
    cluster.wait_until("Slurm has scheduled three times", || cycles() >= before + 3);
}

/// Asserts that a job is passed over with `token`, and is not held.
#[track_caller]
pub fn stays_blocked(cluster: &Cluster, job: &Job, token: &str) {
    job.wait_for_reason(token);
    let_slurm_schedule(cluster);
    assert_eq!(job.state(), "PENDING", "{}", cluster.report());
    assert_ne!(job.wait_for_reason(token).field("Priority"), "0", "{}", cluster.report());
}

/// The jobs and tasks that a user has running.
#[track_caller]
pub fn running_jobs<'c>(cluster: &'c Cluster, user: &str) -> Vec<Job<'c>> {
    let queue = cluster.queue().into_iter();
    let theirs = queue.filter(|job| job.user == user && job.state == "RUNNING");
    theirs.map(|job| cluster.job(job.id)).collect()
}

/// Asserts that each user comes to have that many jobs running, and that Slurm starts no more.
#[track_caller]
pub fn keeps_running(cluster: &Cluster, counts: &[(&str, usize)]) {
    for &(user, count) in counts {
        let what = format!("{user} has {count} running");
        cluster.wait_until(&what, || running_jobs(cluster, user).len() >= count);
    }
    let_slurm_schedule(cluster);
    for &(user, count) in counts {
        assert_eq!(running_jobs(cluster, user).len(), count, "{user}\n{}", cluster.report());
    }
}

/// Requeues a job, and spares it the two minutes that Slurm would have it wait.
#[track_caller]
fn requeue(cluster: &Cluster, owner: &User, job: &Job) {
    owner.scontrol(&format!("requeue {job}")).succeeded();
    job.wait_for_state("PENDING");
    // A node refuses a job that comes back within the second in which it ended.
    let_slurm_schedule(cluster);
    owner.scontrol(&format!("update job={job} StartTime=now")).succeeded();
}

#[track_caller]
fn drain(cluster: &Cluster, nodes: &str) {
    cluster.admin().scontrol(&format!("update node={nodes} state=drain reason=repair")).succeeded();
}

/// Fills `n4`, and has a job wait an hour for all four nodes. The main scheduler stops at that job,
/// so only backfill starts others.
#[track_caller]
fn stall_the_main_scheduler(cluster: &Cluster) {
    let bob = cluster.user("bob");
    bob.sbatch("-w n4 --exclusive -t60").runs();
    bob.sbatch("-N4 --exclusive -t60").waits_with("Resources");
}
