//! A job counts for what Slurm gives it, which can be more than it asked for.

use quota_sandbox::{Builder, Cluster, Job};

use super::{
    NO_BACKFILL, STOPPED, TWO_SIZES, let_slurm_schedule, preempting, stall_the_main_scheduler,
    stays_blocked, under_hold,
};

/// Two tasks of three CPUs: three cores on one node, and four if they are spread over two.
const TWO_TASKS: &str = "-n2 -c3";

/// Two nodes of four cores with two threads each, where alice may have three cores.
fn with_threads() -> Builder {
    under_hold("[user.alice]\ncpus = 6")
        .nodes(&[(2, "Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=16000")])
        .select("cons_tres", "CR_Core_Memory")
}

/// Takes two cores of each node, so that [`TWO_TASKS`] can only be spread.
fn half_fill(cluster: &Cluster) -> [Job<'_>; 2] {
    ["n1", "n2"].map(|node| cluster.user("bob").sbatch(&format!("-n4 -t60 -w {node}")).runs())
}

#[test]
fn a_second_exclusive_job_waits_with_our_token_until_the_first_ends() {
    let cluster = under_hold("[user.'*']\ncpus = 12").start();
    let alice = cluster.user("alice");
    let [first, second] = [(); 2].map(|()| alice.sbatch("--exclusive -N1").accepted());
    first.wait_for_state("RUNNING");
    stays_blocked(&cluster, &second, "QuotaUserCpus");
    alice.salloc("--immediate --exclusive -n1").refused("QuotaUserCpus").says("whole nodes");

    first.finish();
    second.wait_for_state("RUNNING");
}

#[test]
fn a_refusal_says_that_it_counts_whole_nodes() {
    let cluster = Cluster::with_policy("[user.alice]\ncpus = 12\n[user.bob]\ncpus = 4");
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    alice.sbatch("--exclusive -n1").runs();

    alice.sbatch("--exclusive -n1").refused("QuotaUserCpus").says("over limit").says("whole nodes");
    bob.sbatch("--exclusive -n1").refused("QuotaUserCpus").says("too large").says("whole nodes");
    bob.sbatch("-n5").refused("QuotaUserCpus").does_not_say("whole nodes");
}

#[test]
fn an_exclusive_job_is_steered_to_the_node_that_fits() {
    let cluster = under_hold("[user.alice]\ncpus = 12").nodes(TWO_SIZES).conf(NO_BACKFILL).start();
    let unlimited = cluster.user("bob").sbatch("--exclusive -N1").runs();
    assert_eq!(unlimited.field("NodeList"), "n1");
    unlimited.finish();

    let job = cluster.user("alice").sbatch("--exclusive -N1").runs();
    assert_eq!(job.field("NodeList"), "n2");
    assert_eq!(job.field("ExcNodeList"), "(null)");
    job.finish();
    cluster.user("alice").run("srun --exclusive -N1 printenv SLURM_JOB_NODELIST").says("n2");
}

#[test]
fn backfill_is_steered_too() {
    let nodes = [TWO_SIZES, &[(2, "CPUs=8 RealMemory=16000 Weight=3")]].concat();
    let cluster = under_hold("[user.alice]\ncpus = 12").nodes(&nodes).start();
    stall_the_main_scheduler(&cluster);

    let job = cluster.user("alice").sbatch("--exclusive -N1 -t5").runs();
    assert_eq!(["NodeList", "Scheduler"].map(|name| job.field(name)), ["n2", "Backfill"]);
}

#[test]
fn a_placement_that_is_too_large_is_not_retried_in_a_loop_nor_left_held() {
    let cluster = with_threads().start();
    let [on_n1, _] = half_fill(&cluster);
    let job = cluster.user("alice").sbatch(TWO_TASKS).accepted();

    cluster.controller().wait_for_log(&format!("job {job} {STOPPED}"));
    (0..3).for_each(|_| let_slurm_schedule(&cluster));
    assert!(cluster.log().matches(STOPPED).count() <= 3, "{}", cluster.report());
    assert_eq!(job.state(), "PENDING");
    assert_ne!(job.field("Priority"), "0", "{}", cluster.report());

    on_n1.finish();
    job.wait_for_state("RUNNING");
    assert_eq!(["NodeList", "NumCPUs", "Restarts"].map(|name| job.field(name)), ["n1", "6", "0"]);
}

#[test]
fn an_srun_is_not_lost_to_a_placement_that_is_too_large() {
    let cluster = with_threads().start();
    let [on_n1, _] = half_fill(&cluster);
    let mut srun = cluster.user("alice").start(&format!("srun {TWO_TASKS} echo ran"));
    let job = srun.job();

    cluster.controller().wait_for_log(&format!("job {job} {STOPPED}"));
    let_slurm_schedule(&cluster);
    assert!(srun.is_running(), "{}\n{}", srun.text(), cluster.report());
    assert_eq!(job.state(), "PENDING");
    on_n1.finish();
    srun.wait().succeeded().says("ran\nran\n");
}

#[test]
fn others_use_the_cores_over_which_a_job_may_not_spread() {
    let cluster = with_threads().start();
    half_fill(&cluster);
    let job = cluster.user("alice").sbatch(&format!("{TWO_TASKS} -t10")).accepted();
    cluster.controller().wait_for_log(&format!("job {job} {STOPPED}"));

    cluster.user("carol").sbatch("-n2 -t5").runs();
    assert_eq!(job.state(), "PENDING");
}

#[test]
fn others_use_the_node_that_a_job_is_steered_away_from() {
    let cluster = under_hold("[user.alice]\ncpus = 12").nodes(TWO_SIZES).start();
    cluster.user("bob").sbatch("-w n2 --exclusive -t60").runs();
    let job = cluster.user("alice").sbatch("--exclusive -N1 -t10").accepted();
    let_slurm_schedule(&cluster);

    cluster.user("carol").sbatch("-t5").runs();
    assert_eq!(job.state(), "PENDING");
}

#[test]
fn nobody_is_preempted_twice_for_a_placement_that_is_too_large() {
    let cluster = preempting(with_threads(), "CANCEL").start();
    let [bob, carol] = ["bob", "carol"].map(|name| cluster.user(name));
    for node in ["n1", "n2"] {
        bob.sbatch(&format!("-p high -n4 -t60 -w {node}")).runs();
        carol.sbatch(&format!("-n4 -t5 -w {node}")).runs();
    }
    let job = cluster.user("alice").sbatch(&format!("-p high {TWO_TASKS}")).accepted();
    cluster.controller().wait_for_log(&format!("job {job} {STOPPED}"));

    let later = ["n1", "n2"].map(|node| carol.sbatch(&format!("-n4 -t5 -w {node}")).runs());
    (0..3).for_each(|_| let_slurm_schedule(&cluster));
    assert_eq!(later.map(|job| job.state()), ["RUNNING"; 2], "{}", cluster.report());
    assert_eq!(job.state(), "PENDING");
}

#[test]
fn each_task_of_an_exclusive_array_is_steered() {
    let cluster = under_hold("[user.alice]\ncpus = 12").nodes(TWO_SIZES).start();
    let array = cluster.user("alice").sbatch("--array=1-3 --exclusive -N1").accepted();

    for index in 1..=3 {
        assert_eq!(array.task(index).wait_for_state("RUNNING").field("NodeList"), "n2");
        array.task(index).finish();
    }
}

#[test]
fn gpus_count_as_they_are_given() {
    let gres = "Name=gpu File=$D/dev/gpu0 Cores=0-3\nName=gpu File=$D/dev/gpu1 Cores=4-7\n";
    let cluster = under_hold("[user.alice]\ngpus = 3")
        .nodes(&[(4, "Sockets=2 CoresPerSocket=4 RealMemory=16000 Gres=gpu:2")])
        .file("gres.conf", gres)
        .start();
    let alice = cluster.user("alice");

    for two_gpus in [
        "--gpus=2",
        "-N2 --gpus-per-node=1",
        "-N1 -n2 --sockets-per-node=2 --gpus-per-socket=1",
        "-N1 --exclusive --gpus=1",
    ] {
        alice.sbatch(two_gpus).runs();
        let third = alice.sbatch("--gpus=1").runs();
        let fourth = alice.sbatch("--gpus=1").accepted();
        fourth.wait_for_reason("QuotaUserGpus").cancel();
        third.cancel();

        let twin = alice.sbatch(two_gpus).accepted();
        stays_blocked(&cluster, &twin, "QuotaUserGpus");
        twin.cancel();
        cluster.cancel_all();
    }
}
