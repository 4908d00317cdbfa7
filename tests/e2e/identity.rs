//! Whose allowance a job uses, whatever group, account or user its submitter names.

use quota_sandbox::{Builder, Cluster};

use crate::scenes::settles_at;

#[test]
fn sg_opens_no_fresh_pool() {
    let cluster = Cluster::builder()
        .user("frank", &["phys", "games"])
        .user("grace", &["bio", "games"])
        .policy("[group.'*']\njobs = 1\n[group.phys]\njobs = 2")
        .start();
    let [erin, frank, grace] = ["erin", "frank", "grace"].map(|name| cluster.user(name));
    // The policy names phys, which is a secondary group of erin's.
    erin.sbatch("").accepted();
    frank.in_group("games").sbatch("").accepted();
    for member in [erin.clone(), erin.in_group("phys"), frank.in_group("games"), frank] {
        member.sbatch("").refused("QuotaGroupJobs").says("group phys has 2 jobs");
    }
    // It names none of grace's, so her primary group pays.
    grace.in_group("games").sbatch("").accepted();
    grace.sbatch("").refused("QuotaGroupJobs").says("group bio has 1 job");
    grace.sbatch("--gid=chem").failed();
}

#[test]
fn a_member_of_two_named_groups_chooses_between_them() {
    let cluster = Cluster::with_policy("[group.phys]\njobs = 1\n[group.bio]\njobs = 1");
    let erin = cluster.user("erin");
    erin.sbatch("").accepted();
    erin.sbatch("").refused("QuotaGroupJobs").says("group bio");
    erin.in_group("phys").sbatch("").accepted();
    cluster.user("alice").sbatch("").refused("QuotaGroupJobs").says("group phys");
}

#[test]
fn without_slurmdbd_an_account_is_one_of_the_users_own_in_any_letter_case() {
    let cluster = Cluster::with_policy("[account.Physics]\njobs = 2\nmembers = ['@phys']");
    let (alice, carol) = (cluster.user("alice"), cluster.user("carol"));
    assert_eq!(alice.sbatch("").accepted().field("Account"), "physics");
    alice.sbatch("-A PHYSICS").accepted();
    for options in ["", "-A physics", "-A pHySiCs", "-A ''"] {
        alice.sbatch(options).refused("QuotaAccountJobs");
    }
    for invented in ["physics2", "'physics '", "phys", "physics,other"] {
        alice.sbatch(&format!("-A {invented}")).refused("QuotaNoAccount");
    }
    carol.sbatch("-A physics").refused("QuotaNoAccount");
    carol.sbatch("").accepted();
}

#[test]
fn a_job_that_root_submits_for_a_user_is_that_users() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = 1\n[group.chem]\njobs = 1");
    let root = cluster.admin();
    root.sbatch("--uid=alice --gid=phys").accepted();
    root.sbatch("--uid=alice --gid=phys").refused("QuotaUserJobs").says("user alice");
    cluster.user("alice").sbatch("").refused("QuotaUserJobs");

    root.sbatch("--uid=carol").accepted();
    cluster.user("dave").sbatch("").refused("QuotaGroupJobs");

    root.sbatch("").accepted();
    root.sbatch("").refused("QuotaUserJobs").says("user root");
}

/// alice has `physics`, her default, and `shared`; bob has `physics`.
fn with_accounts(builder: Builder) -> Cluster {
    let cluster = builder.slurmdbd().start();
    cluster.sacctmgr("add account physics,shared");
    cluster.sacctmgr("add user alice account=physics,shared defaultaccount=physics");
    cluster.sacctmgr("add user bob account=physics");
    cluster.wait_until("the controller knows them", || {
        cluster.admin().scontrol("show assoc_mgr flags=assoc").stdout.contains("UserName=bob")
    });
    cluster
}

#[test]
fn with_slurmdbd_the_account_that_slurm_records_is_charged() {
    let cluster = with_accounts(Cluster::builder().policy("[account.'*']\njobs = 1"));
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    let first = alice.sbatch("").runs();
    assert_eq!(first.field("Account"), "physics");
    // Where associations are not enforced, Slurm puts the default in place of an unknown account.
    for options in ["", "-A Physics", "-A invented", "-A shared"] {
        bob.sbatch(options).refused("QuotaAccountJobs").says("account physics");
    }

    let second = alice.sbatch("--hold -A SHARED").accepted();
    alice.scontrol(&format!("update job={second} Account=PHYSICS")).succeeded();
    alice.scontrol(&format!("release {second}")).succeeded();
    second.wait_for_reason("QuotaAccountJobs");
    alice.scontrol(&format!("update job={second} Account=shared")).succeeded();
    second.wait_for_state("RUNNING");
    alice.sbatch("-A shared").refused("QuotaAccountJobs").says("account shared");
}

#[test]
fn tasks_that_move_to_another_account_are_under_its_limit() {
    let cluster = with_accounts(Cluster::builder().policy("[account.shared]\njobs = 1"));
    let alice = cluster.user("alice");
    let array = alice.sbatch("--begin=tomorrow --array=1-4").accepted();
    alice.scontrol(&format!("update job={array}_[1-2] Account=shared")).succeeded();
    alice.scontrol(&format!("update job={array} StartTime=now")).succeeded();
    settles_at(&cluster, 3, 1, "QuotaAccountJobs");
    assert_eq!([3, 4].map(|index| array.task(index).state()), ["RUNNING"; 2]);
}

#[test]
fn slurms_own_limits_and_ours_bind_side_by_side() {
    let builder = Cluster::builder().conf("AccountingStorageEnforce=associations,limits");
    let cluster = with_accounts(builder.policy("[user.'*']\ncpus = 4"));
    cluster.sacctmgr("modify user alice set MaxJobs=1 MaxSubmitJobs=2");
    cluster.wait_until("the controller knows the limits", || {
        cluster.admin().scontrol("show assoc_mgr flags=assoc").stdout.contains("MaxSubmitJobs=2")
    });
    let alice = cluster.user("alice");
    let first = alice.sbatch("-n2").runs();
    alice.sbatch("-n3").refused("QuotaUserCpus");
    let second = alice.sbatch("-n1").accepted();
    second.wait_for_reason("AssocMaxJobsLimit");

    // We accept these and Slurm does not, which costs her nothing.
    alice.sbatch("-n1").refused("AssocMaxSubmitJobLimit").does_not_say("Quota");
    alice.sbatch("-n1 -A invented").failed().says("Invalid account").does_not_say("Quota");
    alice.sbatch("-n1 -A shared").accepted();

    first.finish();
    second.wait_for_state("RUNNING");
}

#[test]
fn a_qos_that_lifts_a_partitions_limits_is_charged_for_what_it_gives() {
    let site = Cluster::builder()
        .conf("AccountingStorageEnforce=associations,limits,qos")
        .partitions(&["batch Nodes=ALL Default=YES MaxTime=10", "wide Nodes=ALL MinNodes=3"])
        .policy("[user.bob]\ncpu_seconds = '1h'\nnodes = 2");
    let cluster = with_accounts(site);
    cluster.sacctmgr("add qos long flags=PartitionTimeLimit MaxWall=600");
    cluster.sacctmgr("add qos narrow flags=PartitionMinNodes");
    cluster.sacctmgr("modify user bob set qos=normal,long,narrow");
    let bob = cluster.user("bob");
    cluster.wait_until("the controller knows", || bob.sbatch("--test-only -q long -t1").success());

    bob.sbatch("-q long").refused("QuotaUserCpuSeconds").says("too large");
    bob.sbatch("-q narrow -p wide -N1 -t1").runs();
}
