//! Nodes that run only jobs which a borrower would preempt are spare for that borrower.

use quota_sandbox::{Cluster, Job};

use super::{hold, with_accounting};
use crate::scenes::WHOLE_NODE;

const SOFT_LIMIT: &str = "[user.alice]\njobs = { soft = 1 }";

/// Fills the cluster, and returns the two jobs that `high` preempts. Alice is at her soft limit.
fn fill<'c>(cluster: &'c Cluster, low: &str, high: &str) -> [Job<'c>; 2] {
    for name in ["alice", "carol"] {
        cluster.user(name).sbatch(&format!("{high} {WHOLE_NODE}")).runs();
    }
    [(); 2].map(|()| cluster.user("bob").sbatch(&format!("{low} {WHOLE_NODE}")).runs())
}

#[test]
fn a_borrower_takes_the_nodes_of_a_lower_partition() {
    let cluster = Cluster::builder()
        .conf("PreemptType=preempt/partition_prio\nPreemptMode=CANCEL")
        .partitions(&["low Nodes=ALL Default=YES", "high Nodes=ALL PriorityTier=9"])
        .policy(SOFT_LIMIT)
        .start();
    let alice = cluster.user("alice");
    let victims = fill(&cluster, "-p low", "-p high");
    alice.sbatch(&format!("-p low {WHOLE_NODE}")).refused("QuotaUserJobsSoft");

    let borrow = || alice.sbatch(&format!("-p high {WHOLE_NODE}"));
    for _ in &victims {
        borrow().says("QuotaUserJobsSoft: borrowing").runs();
    }
    assert_eq!(victims.map(|job| job.state()), ["PREEMPTED"; 2]);
    borrow().refused("QuotaUserJobsSoft");
}

#[test]
fn a_borrower_takes_the_nodes_of_a_qos_that_it_preempts() {
    let plan = Cluster::builder().conf("PreemptType=preempt/qos\nPreemptMode=CANCEL");
    let cluster = with_accounting(plan, &["scavenger", "urgent"], &[]);
    cluster.sacctmgr("modify qos urgent set preempt=scavenger");
    hold(&cluster, SOFT_LIMIT);
    let alice = cluster.user("alice");
    let victims = fill(&cluster, "-q scavenger", "-q urgent");
    alice.sbatch(WHOLE_NODE).waits_with("QuotaUserJobsSoft").cancel();

    let borrow = || alice.sbatch(&format!("-q urgent {WHOLE_NODE}"));
    for _ in &victims {
        borrow().runs();
    }
    assert_eq!(victims.map(|job| job.state()), ["PREEMPTED"; 2]);
    borrow().waits_with("QuotaUserJobsSoft");
}
