//! The policies in `examples/centres`, each on as much of its centre as four nodes can be.

use quota_sandbox::{Builder, Cluster};

use super::{in_turn, with_accounting};
use crate::scenes::WHOLE_NODE;

macro_rules! policy_of {
    ($centre:literal) => {
        include_str!(concat!("../../../examples/centres/", $centre, ".toml"))
    };
}

/// Partitions of all the nodes. The first is the default.
fn with_partitions(names: &[&str]) -> Builder {
    let mut lines: Vec<_> = names.iter().map(|name| format!("{name} Nodes=ALL")).collect();
    lines[0] += " Default=YES";
    Cluster::builder().partitions(&lines.iter().map(String::as_str).collect::<Vec<_>>())
}

#[test]
fn saga_savio_and_eth_go_by_qos_and_account() {
    let qos = ["devel", "savio_long", "savio_lowprio", "econ_normal"];
    let accounts = ["projects", "projects_jupyter", "projects_4gpus"];
    let cluster = with_accounting(with_partitions(&["normal", "bigmem"]), &qos, &accounts);
    in_turn(&cluster, &[saga, savio, eth_students]);
}

fn saga(cluster: &Cluster) {
    cluster.set_policy(policy_of!("saga"));
    let alice = cluster.user("alice");
    alice.sbatch("-t 8-0").refused("QuotaJobTime").says(" in partition normal");
    alice.sbatch("-p bigmem -t 8-0").runs();

    alice.sbatch("-p bigmem -q devel -t 3:00:00").refused("QuotaJobTime").says(" in QOS devel");
    assert_eq!(alice.sbatch("-p bigmem -q devel").runs().field("TimeLimit"), "02:00:00");
    alice.sbatch("-q devel").runs();
    alice.sbatch("-q devel").waits_with("QuotaUserJobs");
}

fn savio(cluster: &Cluster) {
    cluster.set_policy(policy_of!("savio"));
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    alice.sbatch("-q savio_long -n5").refused("QuotaJobCpus").says("too large");

    let hers = alice.sbatch("-q econ_normal -N2 --exclusive").runs();
    let his = bob.sbatch(&format!("-q econ_normal {WHOLE_NODE}")).accepted();
    let beyond_the_condo = bob.sbatch(&format!("-q savio_lowprio {WHOLE_NODE}")).runs();
    assert_eq!(beyond_the_condo.field("TimeLimit"), "3-00:00:00");
    assert_eq!(his.state(), "PENDING");
    hers.finish();
    his.wait_for_state("RUNNING");
}

fn eth_students(cluster: &Cluster) {
    cluster.set_policy(policy_of!("eth-students"));
    let alice = cluster.user("alice");
    alice.sbatch("-A projects --gpus=2").refused("QuotaUserGpus").says("too large");
    alice.sbatch("-A projects --gpus=1").runs();
    alice.sbatch("-A projects --gpus=1").waits_with("QuotaUserGpus");
    alice.sbatch("-A projects_4gpus --gpus=4").runs();

    alice.salloc("-A projects_jupyter -t61").refused("QuotaJobTime").says(" in subset notebooks");
    let notebook = alice.salloc("-A projects_jupyter --gpus=1 --no-shell").runs();
    assert_eq!(notebook.field("TimeLimit"), "01:00:00");
}

#[test]
fn lumi_runs_one_debug_job_and_queues_one_more() {
    let cluster = with_partitions(&["debug", "largemem"]).policy(policy_of!("lumi")).start();
    let alice = cluster.user("alice");
    alice.sbatch("-p largemem -N2").refused("QuotaJobNodes").says("too large");
    alice.sbatch("-t31").refused("QuotaJobTime").says(" in partition debug");
    alice.sbatch("").runs();
    alice.sbatch("").waits_with("QuotaUserJobs");
    alice.sbatch("").refused("QuotaUserSubmitted");
}

#[test]
fn riverside_shares_eight_gpus_in_a_lab() {
    let cluster = with_partitions(&["gpu", "short"])
        .nodes(&[(2, "CPUs=32 RealMemory=16000 Gres=gpu:8")])
        .policy(policy_of!("riverside"))
        .start();
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| cluster.user(name));
    alice.sbatch("-n32").refused("QuotaJobCpus").says("for one job is 16");
    alice.sbatch("-p short -t 3:00:00").refused("QuotaJobTime");

    assert_eq!(alice.sbatch("--gpus=8").runs().field("TimeLimit"), "30-00:00:00");
    bob.sbatch("--gpus=1").waits_with("QuotaGroupGpus");
    carol.sbatch("--gpus=1").runs();
}

#[test]
fn mila_gives_more_gpus_where_jobs_can_be_preempted() {
    let partitions = ["long", "main", "unkillable"];
    let cluster = with_partitions(&partitions).policy(policy_of!("mila")).start();
    let alice = cluster.user("alice");
    alice.sbatch("-p unkillable -c7").refused("QuotaUserCpus").says("too large");
    alice.sbatch("-p main -t 3-0").refused("QuotaUserTime").says("too large");

    alice.sbatch("-p unkillable --gpus=1").runs();
    alice.sbatch("-p main --gpus=2").runs();
    alice.sbatch("-p unkillable,main --gpus=1").waits_with("QuotaUserGpus");
    assert_eq!(alice.sbatch("--gpus=4").runs().field("TimeLimit"), "7-00:00:00");
}
