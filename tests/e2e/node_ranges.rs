//! A job that leaves its node count open is fitted to the room.

use quota_sandbox::{Cluster, slurm_version};

#[test]
fn a_range_is_cut_to_the_nodes_left() {
    let cluster = Cluster::with_policy("user.'*'.nodes = 3");
    let alice = cluster.user("alice");
    alice.sbatch("-N1 --exclusive").runs();

    let job = alice.sbatch("-N1-4 --exclusive").does_not_say("quota").runs();

    assert_eq!([job.field("NumNodes"), job.field("AdminComment")], ["2", ""]);
    alice.sbatch("-N1-4").refused("QuotaUserNodes").says("has 3 nodes active and asks for 1");
}

#[test]
fn a_job_with_no_node_count_waits_for_the_fewest_nodes_that_hold_it() {
    let cluster = Cluster::with_policy("user.alice.nodes = 2");
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    let others = bob.sbatch("-N4 --ntasks-per-node=4").runs();

    // Left alone, Slurm would start it at once on the four CPUs that three nodes have free.
    alice.salloc("--immediate -n12").failed();
    let job = alice.sbatch("-n12").does_not_say("quota").accepted();
    bob.sbatch("").runs().finish();
    assert_eq!(job.state(), "PENDING");
    others.finish();

    assert_eq!(job.wait_for_state("RUNNING").field("NumNodes"), "2");
    alice.sbatch("-n17").refused("QuotaUserNodes").says("too large: this job asks for 3 nodes");
}

#[test]
fn a_job_gets_the_reserved_cores_that_it_needs() {
    let cluster = Cluster::with_policy("user.'*'.nodes = 4");
    let reservation = "Reservation=few StartTime=now Duration=60 Users=alice Nodes=n[1-4]";
    let cores = if slurm_version() >= (23, 11) { "CoreCnt=4" } else { "CoreCnt=1,1,1,1" };
    cluster.admin().scontrol(&format!("create {reservation} {cores}")).succeeded();

    let job = cluster.user("alice").sbatch("-n4 --reservation=few").runs();

    assert_eq!(job.field("NumNodes"), "4");
}

#[test]
#[cfg_attr(not(slurm_23_02), ignore = "--nodes takes a list of sizes from Slurm 23.02")]
fn a_list_of_sizes_is_never_cut_to_a_size_between() {
    let cluster = Cluster::with_policy("user.'*'.nodes = 3");
    assert_eq!(cluster.user("alice").sbatch("-N 2,4").runs().field("NumNodes"), "2");
}

#[test]
fn a_job_that_fits_the_room_only_on_a_drained_node_runs_when_there_is_more_room() {
    let cluster = Cluster::builder()
        .nodes(&[(3, "CPUs=4 RealMemory=16000"), (1, "CPUs=32 RealMemory=16000")])
        .policy("user.alice.nodes = 3")
        .start();
    cluster.admin().scontrol("update node=n4 state=drain reason=test").succeeded();
    let alice = cluster.user("alice");
    let first = alice.sbatch("-N2").runs();
    let job = alice.sbatch("-n12").accepted();

    first.finish();

    assert_eq!(job.wait_for_state("RUNNING").field("NumNodes"), "3");
}

#[test]
fn a_job_whose_nodes_are_powering_up_is_cut_and_counts() {
    let cluster = Cluster::builder()
        .conf("SuspendProgram=/bin/true\nResumeProgram=/bin/true\nSuspendTime=1000\nResumeTimeout=600")
        .nodes(&[(4, "CPUs=2 RealMemory=1000 State=CLOUD")])
        .without_slurmd()
        .policy("on_limit = 'hold'\n[user.alice]\nnodes = 2")
        .start();
    let alice = cluster.user("alice");
    let job = alice.sbatch("-N1-4").accepted();
    assert_eq!(job.wait_for_state("CONFIGURING").field("NumNodes"), "2");
    alice.sbatch("-c2").waits_with("QuotaUserNodes");
}
