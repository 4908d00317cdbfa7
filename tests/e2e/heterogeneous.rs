//! A heterogeneous job is one job, the size of all its components.

use quota_sandbox::Cluster;

use crate::scenes::holding;

#[test]
fn it_is_accepted_or_refused_whole() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = 2\ncpus = 8");
    let alice = cluster.user("alice");
    alice.sbatch("-n5 : -n4").refused("QuotaUserCpus").says("too large");
    alice.salloc("-n5 : -n4").refused("QuotaUserCpus").says("too large");

    let job = alice.sbatch("-n2 : -n2 : -n1").accepted();
    alice.sbatch("-n2 : -n2").refused("QuotaUserCpus").says("over limit");
    alice.salloc("-n2 : -n2").refused("QuotaUserCpus").says("over limit");
    job.wait_for_state("RUNNING");
    alice.salloc("-n2 : -n1").succeeded();
    alice.sbatch("-n2 : -n1").runs();
    alice.sbatch("").refused("QuotaUserJobs").says("has 2 jobs active");
}

#[test]
fn it_is_blocked_and_unblocked_whole() {
    let cluster = holding("[user.'*']\ncpus = 8");
    let alice = cluster.user("alice");
    let first = alice.sbatch("-n4").runs();
    let job = alice.sbatch("-n3 : -n3").accepted();
    let components = [0, 1].map(|offset| job.component(offset));
    for component in &components {
        component.wait_for_reason("QuotaUserCpus");
        alice.scontrol(&format!("release {component}")).succeeded();
        component.wait_for_reason("QuotaUserCpus");
    }
    first.finish();
    for component in &components {
        assert_eq!(component.wait_for_state("RUNNING").field("Restarts"), "0");
    }
}

#[test]
fn an_early_components_range_is_cut_to_leave_room_for_a_later_one() {
    let cluster = Cluster::with_policy("[user.'*']\nnodes = 3");
    let job = cluster.user("alice").sbatch("-N1-2 : -N2").accepted();
    assert_eq!(job.component(0).wait_for_state("RUNNING").field("NumNodes"), "1");
}

#[test]
fn with_one_component_held_it_keeps_no_other_job_waiting() {
    let cluster = holding("[user.'*']\njobs = 1");
    let alice = cluster.user("alice");
    let first = alice.sbatch("").runs();
    let job = alice.sbatch("-n1 : -n1").accepted();
    alice.scontrol(&format!("hold {}", job.component(1))).succeeded();
    first.finish();
    for _ in 0..2 {
        alice.sbatch("").runs().finish();
    }

    alice.scontrol(&format!("release {}", job.component(1))).succeeded();
    job.component(0).wait_for_state("RUNNING");
}
