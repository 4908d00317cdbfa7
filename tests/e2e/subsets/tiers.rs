//! `[user."@group"]`: an allowance for each member of a group.

use quota_sandbox::Cluster;

use super::assert_endless;

const TIERS: &str = "
[user.'*']
cpus = 1
jobs = 2

[user.'@phys']
cpus = 4
time = '1h'

[user.'@bio']
cpus = 6
jobs = 5

[user.bob]
cpus = 3
";

#[test]
fn a_name_beats_a_tier_and_a_tier_beats_the_wildcard_one_limit_at_a_time() {
    let cluster = Cluster::with_policy(TIERS);
    let [alice, bob, carol, erin] =
        ["alice", "bob", "carol", "erin"].map(|name| cluster.user(name));
    carol.sbatch("-n2").refused("QuotaUserCpus").says("for user carol is 1");
    alice.sbatch("-n5").refused("QuotaUserCpus").says("for user alice is 4");
    bob.sbatch("-n4").refused("QuotaUserCpus").says("for user bob is 3");
    bob.sbatch("-t61").refused("QuotaUserTime").says("too large");

    // The allowance is each member's own, and no pool.
    assert_eq!(alice.sbatch("-n4").runs().field("TimeLimit"), "01:00:00");
    bob.sbatch("-n3").runs();
    assert_endless(&carol.sbatch("").runs());

    // She is in bio and phys. Only the first in the file applies, even where it is silent.
    erin.sbatch("-n5").refused("QuotaUserCpus").says("for user erin is 4");
    for _ in 0..2 {
        erin.sbatch("").runs();
    }
    erin.sbatch("").refused("QuotaUserJobs").says("the hard limit is 2");
}

#[test]
fn a_job_with_no_time_keeps_a_default_that_is_within_its_tier() {
    let partitions =
        ["quick Nodes=ALL Default=YES DefaultTime=10", "slow Nodes=ALL DefaultTime=90"];
    let cluster = Cluster::builder().partitions(&partitions).policy(TIERS).start();
    let alice = cluster.user("alice");
    assert_eq!(alice.sbatch("").runs().field("TimeLimit"), "00:10:00");
    assert_eq!(alice.sbatch("-p slow").runs().field("TimeLimit"), "01:00:00");
}
