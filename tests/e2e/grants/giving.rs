//! What a grant does, and who may give and see one.

use std::thread;

use quota_protocol::time;
use serde_json::json;

use super::{TWO_CPUS_EACH, assert_limit, give, listed, small_cluster};
use crate::squota_reports::json_of;

#[test]
fn a_grant_starts_blocked_jobs_and_the_policy_binds_again_once_it_is_revoked() {
    let cluster = small_cluster().start();
    let (alice, admin) = (cluster.user("alice"), cluster.admin());
    let first = alice.sbatch("-n2").runs();
    let second = alice.sbatch("-n2").waits_with("QuotaUserCpus");

    let dry_run = give(&cluster, "-u alice cpus=6 --dry-run").succeeded();
    dry_run
        .says("Would give user alice: cpus=6")
        .says(&format!("unblocks 1 job:\n  alice: {second}"));
    assert!(listed(&admin).is_empty());

    let given = give(&cluster, "-u alice cpus=6 --note 'ticket 4711'").succeeded();
    given.says("Gave grant 1 to user alice: cpus=6 (was cpus=2), until ").does_not_say("warning");
    assert_limit(&cluster, "alice", "6 (grant 1)");
    assert_limit(&cluster, "bob", "2 (quota.toml:3)");
    second.wait_for_state("RUNNING");
    assert_eq!(cluster.read("etc/quota.toml"), TWO_CPUS_EACH);

    let grant = &json_of(alice.squota("grant list --json"))["grants"][0];
    let until = grant["until"].as_u64().unwrap();
    assert!((4 * 86_400 - 600..=4 * 86_400).contains(&(until - time::now())));
    assert_eq!(grant["limits"], json!({"cpus": {"soft": null, "hard": 6}}));
    let until = time::show(until);
    alice.squota("grant list").says(&format!("1   user alice  cpus=6  {until}  root  ticket 4711"));
    alice
        .squota("")
        .says("]  grant 1\n")
        .says(&format!("By grant 1 to user alice: cpus=6, until {until}"));
    let logged = format!("grant 1 given by root until {until}: user alice: cpus=6 (ticket 4711)");
    cluster.controller().wait_for_log(&logged);
    assert_eq!(json_of(admin.squota("metrics --json"))["grants"], 1);

    admin.squota("grant revoke 1").succeeded().says("Revoked grant 1 to user alice");
    cluster.controller().wait_for_log("grant 1 revoked by root");
    assert_limit(&cluster, "alice", "2 (quota.toml:3)");
    alice.sbatch("").waits_with("QuotaUserCpus");
    assert_eq!([first.state(), second.state()], ["RUNNING", "RUNNING"]);
    admin.squota("grant revoke 1").failed().says("there is no grant 1 in force");
    give(&cluster, "-u bob cpus=3").says("Gave grant 2 ");
}

#[test]
fn a_grant_ends_by_itself_and_touches_no_running_job() {
    let cluster = small_cluster().start();
    let alice = cluster.user("alice");
    give(&cluster, "-u alice cpus=4").succeeded();
    let running = alice.sbatch("-n4").runs();
    let waiting = alice.sbatch("-n3 --hold").accepted();
    // The short one is over the long one, which is then no longer needed.
    let short = json_of(cluster.admin().squota("grant add -u alice cpus=8 --until now+20 --json"));
    cluster.admin().squota("grant revoke 1").succeeded();

    cluster.controller().wait_for_log("grant 2 has ended: user alice: cpus=8");
    assert!(time::now() >= short["until"].as_u64().unwrap(), "it ended early");
    assert_limit(&cluster, "alice", "2 (quota.toml:3)");
    assert!(listed(&alice).is_empty());
    alice.scontrol(&format!("release {waiting}")).succeeded();
    waiting.wait_for_reason("QuotaUserCpusTooLarge");
    assert_eq!(running.state(), "RUNNING");

    give(&cluster, "-u alice cpus=7").succeeded();
    waiting.wait_for_state("RUNNING");
}

#[test]
fn a_grant_is_for_the_one_pool_that_it_names() {
    let policy = "on_limit = 'hold'
        group.'*'.cpus = 1
        account.'*'.jobs = 1
        subset.tiny = { where = { account = 'tiny' }, user.'*'.memory = '150M' }
        [[rule]]
        partition = 'gpu'
        users = ['carol']
        jobs = 1";
    let cluster = small_cluster().policy(policy).start();
    let [alice, bob, carol, erin] = ["alice", "bob", "carol", "erin"].map(|it| cluster.user(it));

    alice.sbatch("").runs();
    let his = bob.sbatch("").waits_with("QuotaGroupCpus");
    give(&cluster, "-g phys cpus=2").succeeded();
    his.wait_for_state("RUNNING");
    carol.sbatch("-n2").refused("QuotaGroupCpus");
    give(&cluster, "-g chem cpus=unlimited").succeeded();
    carol.squota("").says("By grant 2 to group chem: cpus=unlimited");

    carol.sbatch("-A Lab").runs();
    let second = carol.sbatch("-A lab").waits_with("QuotaAccountJobs");
    give(&cluster, "-A LAB jobs=2").succeeded();
    second.wait_for_state("RUNNING");

    carol.sbatch("-p gpu").runs();
    let second = carol.sbatch("-p gpu").waits_with("QuotaUserJobs");
    give(&cluster, "-u carol jobs=9").says("warning: user carol had no jobs limit cluster-wide");
    carol
        .squota(&format!("why {second}"))
        .says("is blocked")
        .says("jobs of user carol in partition gpu");
    give(&cluster, "-u carol -p gpu jobs=2").succeeded().does_not_say("warning");
    second.wait_for_state("RUNNING");

    erin.sbatch("-A tiny --mem=1G").refused("QuotaUserMemory");
    give(&cluster, "-u erin --subset tiny memory=1G").succeeded();
    erin.sbatch("-A tiny --mem=1G").runs();

    give(&cluster, "-u erin -p gpu jobs=2").says("no rule lets user erin run in partition gpu");
    erin.sbatch("-p gpu").refused("QuotaNoRule");
    give(&cluster, "-g bio cpus=0").says("warning: this lowers the cpus limit of group bio");
    erin.sbatch("").refused("QuotaGroupCpus");

    assert_eq!([&alice, &carol, &erin].map(listed), [&[1][..], &[2, 3, 4, 5], &[1, 6, 7, 8]]);
}

#[test]
fn a_reload_keeps_grants_and_diff_counts_them() {
    let cluster = small_cluster().start();
    give(&cluster, "-u alice cpus=4").succeeded();
    let [hers, his] = ["alice", "bob"].map(|name| cluster.user(name).sbatch("-n2").runs());
    let lower = TWO_CPUS_EACH.replace('2', "1");
    cluster.write("work/new.toml", &lower);
    let diff = cluster.admin().squota("diff new.toml").succeeded();
    diff.says("It leaves user bob at cpus 2").does_not_say("alice");

    cluster.set_policy(&lower);
    assert_limit(&cluster, "alice", "4 (grant 1)");
    assert_limit(&cluster, "bob", "1 (quota.toml:3)");
    cluster.reconfigure();
    assert_limit(&cluster, "alice", "4 (grant 1)");
    assert_eq!([hers.state(), his.state()], ["RUNNING", "RUNNING"]);
}

#[test]
fn only_operators_give_grants_and_two_at_once_lose_nothing() {
    let cluster = small_cluster().slurmdbd().start();
    cluster.sacctmgr("add account lab");
    cluster.sacctmgr("add user dave account=lab adminlevel=operator");
    let [alice, bob, dave] = ["alice", "bob", "dave"].map(|name| cluster.user(name));
    let add = "grant add -u alice cpus=4 --until now+1day --note secret";
    cluster.wait_until("dave is an operator", || dave.squota(add).success());
    cluster.controller().wait_for_log("grant 1 given by dave");
    give(&cluster, "-A lba jobs=1").failed().says("there is no account lba");

    for command in [add, &format!("{add} --dry-run"), "grant revoke 1"] {
        alice.squota(command).failed().says("only root, SlurmUser or an operator may");
    }
    assert_eq!([listed(&alice), listed(&bob)], [vec![1], vec![]]);
    for report in ["-u alice", "--all"] {
        bob.squota(&format!("{report} --json")).succeeded().does_not_say("secret");
    }

    thread::scope(|scope| {
        for (operator, uids) in [(&dave, "7001 7012"), (&cluster.admin(), "8001 8012")]
            .map(|(it, uids)| (it.clone(), uids))
        {
            let each = "squota grant add -u {} cpus=3 --until now+1day";
            scope.spawn(move || {
                _ = operator.run(&format!("seq {uids} | xargs -P4 -I{{}} {each}")).succeeded()
            });
        }
    });
    cluster.controller().restart();
    assert_eq!(listed(&cluster.admin()), Vec::from_iter(1..=25));
    let list = cluster.admin().squota("grant list").stdout;
    assert!((7001..=7012).chain(8001..=8012).all(|uid| list.contains(&format!("user {uid} "))));
}

#[test]
fn a_mistaken_grant_is_refused_with_the_cause() {
    let cluster = small_cluster().without_slurmd().start();
    for (terms, cause) in [
        ("-u alcie cpus=4", "there is no user alcie"),
        ("-g phsy cpus=4", "there is no group phsy"),
        ("-A a,b cpus=4", "one user, one group or one account"),
        ("-u alice -g phys cpus=4", "cannot be used with"),
        ("cpus=4", "required"),
        ("-u alice", "LIMIT=VALUE"),
        ("-u alice cpu=4", "did you mean `cpus`?"),
        ("-u alice cpus=8,4", "the soft limit 8 is above the hard limit 4"),
        ("-u alice memory=64", "a size with a unit"),
        ("-u alice cpus=4 cpus=8", "cpus is given twice"),
        ("-u alice -p gpus cpus=4", "there is no partition gpus"),
        ("-u alice -q debug cpus=4", "the policy has no QOS debug"),
        ("-u alice cpus=4 --note \"$(printf 'a\\033[2J')\"", "a note is one line"),
    ] {
        give(&cluster, terms).failed().says(cause);
    }
    for (until, cause) in [("friday", "`friday` is not a time"), ("2020-01-01", "has passed")] {
        let add = format!("grant add -u alice cpus=4 --until {until}");
        cluster.admin().squota(&add).failed().says(cause);
    }
    assert!(!cluster.path("state/quota.grants").exists());
    cluster.admin().squota("grant list").succeeded().says("No grants.");
}
