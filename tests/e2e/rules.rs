//! Partition rules: a named user, then the wildcard, then the automatic rule.

use quota_sandbox::Cluster;

fn three_partitions(policy: &str) -> Cluster {
    let partitions = ["p1 Nodes=ALL Default=YES", "p2 Nodes=ALL", "p3 Nodes=ALL"];
    Cluster::builder().partitions(&partitions).policy(policy).start()
}

#[test]
fn each_user_meets_their_own_rule_then_the_wildcard_then_the_automatic_one() {
    let cluster = three_partitions(
        r#"
        [[rule]]
        partition = "p1"
        users = ["alice"]
        cpus = 3

        [[rule]]
        partition = "p2"
        users = ["bob"]
        cpus = 5

        [[rule]]
        partition = "p2"
        users = ["*"]
        cpus = 2
        note = "Ask hpc-help for more."
        "#,
    );
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));

    alice.sbatch("-p p1 -n3").runs();
    alice
        .sbatch("-p p1")
        .refused("QuotaUserCpus")
        .says("3 CPUs active in partition p1")
        .says("is 3 (quota.toml:5)");
    alice.sbatch("-p p2 -n2").accepted();
    alice
        .sbatch("-p p2")
        .refused("QuotaUserCpus")
        .says("is 2 (quota.toml:15). Ask hpc-help for more.");
    alice.sbatch("-p p3 -n32").accepted();

    bob.sbatch("-p p1").refused("QuotaNoRule").says("no rule lets user bob use partition p1");
    bob.sbatch("").refused("QuotaNoRule");
    // His own rule is looser than the wildcard, which is then not checked at all.
    bob.sbatch("-p p2 -n5").accepted();
    bob.sbatch("-p p2")
        .refused("QuotaUserCpus")
        .says("is 5 (quota.toml:10)")
        .does_not_say("hpc-help");
    bob.sbatch("-p p3 -n32").accepted();
}

#[test]
fn the_automatic_rule_goes_with_the_first_rule_and_comes_back_after_the_last() {
    let cluster = Cluster::builder().start();
    let (bob, controller) = (cluster.user("bob"), cluster.controller().pid());
    bob.srun("-p gpu").succeeded();

    cluster.set_policy("[[rule]]\npartition = 'gpu'\nusers = ['alice']");
    bob.srun("-p gpu").refused("QuotaNoRule");
    bob.salloc("-p gpu").refused("QuotaNoRule");
    bob.srun("-p batch").succeeded();
    cluster.user("alice").salloc("-p gpu").succeeded();

    cluster.set_policy("");
    bob.srun("-p gpu").succeeded();
    assert_eq!(cluster.controller().pid(), controller);
}

#[test]
fn a_users_own_rule_beats_their_groups_and_cluster_wide_limits_apply_on_top() {
    let cluster = Cluster::with_policy(
        r#"
        [user."*"]
        jobs = 3

        [[rule]]
        partition = ["batch", "gpu"]
        users = ["@phys"]
        jobs = 1

        [[rule]]
        partition = "batch"
        users = ["alice"]
        jobs = 9
        "#,
    );
    // The group's rule gives each member, secondary ones too, an allowance in each partition.
    for member in ["bob", "erin"].map(|name| cluster.user(name)) {
        member.sbatch("-p batch").accepted();
        member.sbatch("-p gpu").accepted();
        member.sbatch("-p gpu").refused("QuotaUserJobs").says("in partition gpu");
    }
    cluster.user("carol").sbatch("").refused("QuotaNoRule");
    let alice = cluster.user("alice");
    for _ in 0..3 {
        alice.sbatch("").accepted();
    }
    alice.sbatch("").refused("QuotaUserJobs").says("the hard limit is 3 (quota.toml:3)");
}

#[test]
fn a_partitions_own_limits_bind_everyone_and_an_exempt_one_is_outside_the_clusters() {
    let cluster = three_partitions(
        r#"
        [user."*"]
        jobs = 2
        [user.carol]
        jobs = "unlimited"

        [partition.p2]
        group."*".gpus = 3
        total.gpus = 5
        job.gpus = 2

        [partition.p3]
        exempt = true
        "#,
    );
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| cluster.user(name));
    alice.sbatch("-p p2 --gpus=3").refused("QuotaJobGpus").says("too large");
    alice.sbatch("-p p2 --gpus=2").accepted();
    bob.sbatch("-p p2 --gres=gpu:2").refused("QuotaGroupGpus").says("group phys has 2 GPUs");
    bob.sbatch("-p p2 --gres=gpu:a100:1").accepted();
    carol.sbatch("-p p2 --gpus-per-node=2").accepted();
    carol.sbatch("-p p2 --gpus=1").refused("QuotaTotalGpus");
    for _ in 0..3 {
        carol.sbatch("-p p2").accepted();
        alice.sbatch("-p p3").accepted();
    }
    alice.sbatch("").accepted();
    alice.sbatch("").refused("QuotaUserJobs");
}
