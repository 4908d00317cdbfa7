//! GPU types, other GRES, licences, GPU time and distinct nodes.

use quota_sandbox::{Builder, Cluster};

use super::{LATER, cannot_update, hold, in_turn, update, with_accounting};
use crate::scenes::settles_at;

const ONE_A100: &str = "[user.'*']\n'gpus:a100' = 1";

/// n1 and n2 have two a100 each, which Slurm gives out first; n3 and n4 have two t4 each.
pub fn mixed_hardware() -> Builder {
    Cluster::builder().conf("GresTypes=gpu,fpga\nLicenses=matlab:10,ansys:10").nodes(&[
        (2, "CPUs=8 RealMemory=16000 Weight=1 Gres=gpu:a100:2,fpga:4"),
        (2, "CPUs=8 RealMemory=16000 Weight=2 Gres=gpu:t4:2"),
    ])
}

/// The node of each running job, in order.
fn nodes_in_use(cluster: &Cluster) -> Vec<String> {
    let listing = cluster.admin().squeue("-h -t RUNNING -S N -o %N").succeeded();
    listing.stdout.lines().map(String::from).collect()
}

#[test]
fn gpus_count_by_type_and_by_time() {
    let cluster = with_accounting(mixed_hardware(), &[], &[]);
    in_turn(
        &cluster,
        &[
            six_untyped_jobs_get_one_a100_and_four_t4,
            a_second_a100_is_refused_by_name,
            a_change_of_gres_is_no_way_round,
            audit_logs_the_type_that_a_job_was_given,
            gpu_seconds_are_gpus_times_the_time_left,
        ],
    );
}

fn six_untyped_jobs_get_one_a100_and_four_t4(cluster: &Cluster) {
    hold(cluster, ONE_A100);
    let alice = cluster.user("alice");
    let jobs = [(); 6].map(|()| alice.sbatch("--gres=gpu:1").accepted());
    let five_run = || {
        cluster.wait_until("five run", || cluster.count("RUNNING") == 5);
        assert_eq!(nodes_in_use(cluster)[1..], ["n3", "n3", "n4", "n4"]);
    };
    five_run();
    // The three idle a100 are for others, and the sixth job does not keep them waiting.
    cluster.user("bob").sbatch("--gres=gpu:a100:1").accepted().finish();
    five_run();

    let last = jobs.iter().find(|job| job.state() == "PENDING").unwrap();
    let on_a100 = jobs.iter().find(|job| ["n1", "n2"].contains(&&*job.field("NodeList")));
    on_a100.unwrap().finish();
    last.wait_for_state("RUNNING");
    five_run();
}

fn a_second_a100_is_refused_by_name(cluster: &Cluster) {
    cluster.set_policy(ONE_A100);
    let alice = cluster.user("alice");
    alice.sbatch("--gpus=a100:2").refused("QuotaUserGpus").says("too large").says("a100");
    alice.sbatch("--gres=gpu:1 -w n1").runs();
    alice.sbatch("--gres=gpu:a100:1").refused("QuotaUserGpus").says("over limit");
    alice.sbatch("--gres=gpu:t4:2").runs();
    assert!(["n3", "n4"].contains(&&*alice.sbatch("--gres=gpu:2").runs().field("NodeList")));
}

fn a_change_of_gres_is_no_way_round(cluster: &Cluster) {
    hold(cluster, ONE_A100);
    let alice = cluster.user("alice");
    let running = alice.sbatch("--gres=gpu:a100:1").runs();
    // It begins with no GPU, as Slurm 22.05 adds a new type to the old one.
    let job = alice.sbatch(LATER).accepted();
    cannot_update(cluster, &alice, &job, "Gres=gpu:a100:2", "QuotaUserGpus");
    update(&alice, &job, "Gres=gpu:a100:1 StartTime=now");
    job.wait_for_reason("QuotaUserGpus");
    running.finish();
    job.wait_for_state("RUNNING");
}

fn audit_logs_the_type_that_a_job_was_given(cluster: &Cluster) {
    cluster.set_policy(&format!("on_limit = 'audit'\n{ONE_A100}"));
    let [_, second] = [(); 2].map(|()| cluster.user("alice").sbatch("--gres=gpu:1").runs());
    assert!(["n1", "n2"].contains(&&*second.field("NodeList")));
    let verdict = format!("audit: job {second} would have waited: QuotaUserGpus");
    cluster.controller().wait_for_log(&verdict);
}

fn gpu_seconds_are_gpus_times_the_time_left(cluster: &Cluster) {
    let limits = "[user.'*']\ngpu_seconds = '2h'";
    cluster.set_policy(limits);
    let alice = cluster.user("alice");
    alice.sbatch("--gpus=2 -t61").refused("QuotaUserGpuSeconds").says("too large");
    alice.sbatch("-t1000").runs();
    let running = alice.sbatch("--gpus=2 -t50").runs();
    alice.sbatch("--gpus=1 -t60").refused("QuotaUserGpuSeconds").says("over limit");

    hold(cluster, limits);
    let job = alice.sbatch("--gpus=1 -t60").waits_with("QuotaUserGpuSeconds");
    cannot_update(cluster, &alice, &job, "TimeLimit=121", "QuotaUserGpuSeconds");
    update(&alice, &running, "TimeLimit=30");
    job.wait_for_state("RUNNING");
}

#[test]
fn nodes_gres_and_licences_count() {
    let cluster = with_accounting(mixed_hardware(), &[], &[]);
    in_turn(
        &cluster,
        &[
            eight_jobs_share_the_one_node_that_their_owner_may_have,
            any_gres_can_be_limited,
            a_licence_has_a_soft_and_a_hard_limit,
        ],
    );
}

fn eight_jobs_share_the_one_node_that_their_owner_may_have(cluster: &Cluster) {
    hold(cluster, "[user.'*']\nnodes = 1");
    let alice = cluster.user("alice");
    let jobs = [(); 10].map(|()| alice.sbatch("").accepted());
    let eight_run_on_one_node = || {
        cluster.wait_until("eight run", || cluster.count("RUNNING") == 8);
        // A later job that starts shows that the scheduler has been past hers.
        cluster.user("bob").sbatch("").accepted().finish();
        let nodes = nodes_in_use(cluster);
        assert_eq!(nodes, [&*nodes[0]; 8]);
    };
    eight_run_on_one_node();
    jobs[0].finish();
    eight_run_on_one_node();
}

fn any_gres_can_be_limited(cluster: &Cluster) {
    let limits = "[user.'*']\n'gres:fpga' = 3";
    cluster.set_policy(limits);
    let alice = cluster.user("alice");
    alice.sbatch("-N2 --gres=fpga:2").refused("QuotaUserGres").says("too large").says("fpga");
    let running = alice.sbatch("--gres=fpga:2,gpu:2").runs();
    alice.sbatch("--gres=fpga:2").refused("QuotaUserGres").says("over limit");

    hold(cluster, limits);
    alice.sbatch("--array=1-3 --gres=fpga:1").accepted();
    settles_at(cluster, 2, 2, "QuotaUserGres");
    running.finish();
    settles_at(cluster, 3, 0, "QuotaUserGres");
}

fn a_licence_has_a_soft_and_a_hard_limit(cluster: &Cluster) {
    let limits = "[user.'*']\n'licenses:matlab' = { soft = 2, hard = 3 }";
    cluster.set_policy(limits);
    let alice = cluster.user("alice");
    alice.sbatch("-L matlab:4").refused("QuotaUserLicenses").says("too large").says("matlab");
    let running = alice.sbatch("-L matlab:2,ansys:5").does_not_say("quota").runs();
    alice.sbatch("-L matlab").says("QuotaUserLicensesSoft: borrowing").runs();
    alice.sbatch("-L matlab").refused("QuotaUserLicenses").says("the hard limit is 3");

    hold(cluster, limits);
    let job = alice.sbatch(LATER).accepted();
    cannot_update(cluster, &alice, &job, "Licenses=matlab:4", "QuotaUserLicenses");
    update(&alice, &job, "Licenses=matlab:1 StartTime=now");
    job.wait_for_reason("QuotaUserLicenses");
    running.finish();
    job.wait_for_state("RUNNING");
}
