//! Clusters and jobs that many stories start from.

use quota_sandbox::{Cluster, Job, Output, User};

pub const ONE_JOB_EACH: &str = "on_limit = 'hold'\n[user.'*']\njobs = 1\n";

/// All the CPUs of one of the default cluster's nodes.
pub const WHOLE_NODE: &str = "-N1 -n8";

/// The default cluster with these limits, under `hold`.
#[track_caller]
pub fn holding(limits: &str) -> Cluster {
    Cluster::with_policy(&format!("on_limit = 'hold'\n{limits}"))
}

/// Root takes every node of the default cluster, so that other jobs stay pending and ready to run.
#[track_caller]
pub fn fill_nodes(cluster: &Cluster) -> Job<'_> {
    cluster.admin().sbatch("-N4 --exclusive --mem=1 -t1000").runs()
}

/// Waits until so many jobs run, and so many show `token`.
#[track_caller]
pub fn settles_at(cluster: &Cluster, running: usize, blocked: usize, token: &str) {
    cluster.wait_until(&format!("{running} jobs run and {blocked} show {token}"), || {
        let queue = cluster.queue();
        queue.iter().filter(|job| job.state == "RUNNING").count() == running
            && queue.iter().filter(|job| job.reason == token).count() == blocked
    });
}

/// Keeps each job that ends `COMPLETING` while `work/hang` exists, given `Epilog=$D/work/epilog`.
pub fn hang_epilogs(cluster: &Cluster) {
    let hang = cluster.path("work/hang");
    let script = format!("#!/bin/sh\nwhile [ -e {} ]; do /bin/sleep 0.1; done\n", hang.display());
    cluster.write("work/epilog", &script);
    cluster.admin().run("chmod +x epilog && touch hang").succeeded();
}

/// Requeues a job, and spares it the two minutes that Slurm would make it wait.
#[track_caller]
pub fn requeue_soon(owner: &User, job: &Job) {
    owner.scontrol(&format!("requeue {job}")).succeeded();
    job.wait_for_state("PENDING");
    // A node refuses a job that comes back within the second in which it ended.
    owner.scontrol(&format!("update job={job} StartTime=now+2")).succeeded();
}

#[track_caller]
pub fn try_update<'c>(user: &User<'c>, job: &Job, fields: &str) -> Output<'c> {
    user.scontrol(&format!("update job={job} {fields}"))
}

/// Before 23.02 the hook cannot reach the user, and its message goes to the log.
#[track_caller]
pub fn refused_update<'c>(cluster: &Cluster, token: &str, update: impl FnOnce() -> Output<'c>) {
    let seen = cluster.log().len();
    let output = update().failed().says("accounting/QOS policy");
    assert!((output.text() + &cluster.log()[seen..]).contains(token), "no {token}: {output}");
}
