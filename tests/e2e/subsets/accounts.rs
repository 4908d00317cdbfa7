//! A named account covers its sub-accounts in slurmdbd's tree.

use quota_sandbox::Cluster;

use super::{LATER, cannot_update, hold, in_turn, update, with_accounting};
use crate::squota_reports::json_of;

const DEPARTMENT: &str = "[account.dept]\ncpus = 2";

#[test]
fn an_account_covers_its_sub_accounts() {
    let tree = ["dept", "sub1 parent=dept", "sub2 parent=dept", "team parent=sub2", "guests"];
    let cluster = with_accounting(Cluster::builder(), &[], &tree);
    in_turn(
        &cluster,
        &[
            two_cpus_in_one_child_leave_none_for_another,
            the_wildcard_is_for_the_account_of_the_job,
            a_change_of_account_is_no_way_round,
            a_condition_takes_in_sub_accounts,
            a_move_in_the_tree_is_followed_with_no_restart,
        ],
    );
}

fn two_cpus_in_one_child_leave_none_for_another(cluster: &Cluster) {
    cluster.set_policy(DEPARTMENT);
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    let hers = alice.sbatch("-A sub1 -n2").runs();
    for account in ["sub2", "team", "dept"] {
        let submitted = bob.sbatch(&format!("-A {account}"));
        submitted.refused("QuotaAccountCpus").says("account dept has 2 CPUs");
    }
    bob.sbatch("-A guests -n3").runs();

    hold(cluster, DEPARTMENT);
    let his = bob.sbatch("-A sub2").waits_with("QuotaAccountCpus");
    hers.finish();
    his.wait_for_state("RUNNING");
}

fn the_wildcard_is_for_the_account_of_the_job(cluster: &Cluster) {
    cluster.set_policy("[account.'*']\ncpus = 2");
    let alice = cluster.user("alice");
    for account in ["sub1", "sub2", "dept"] {
        alice.sbatch(&format!("-A {account} -n2")).runs();
    }
    alice.sbatch("-A sub1").refused("QuotaAccountCpus").says("account sub1 has 2 CPUs");
}

fn a_change_of_account_is_no_way_round(cluster: &Cluster) {
    hold(cluster, DEPARTMENT);
    let alice = cluster.user("alice");
    let wide = alice.sbatch(&format!("{LATER} -n3")).accepted();
    cannot_update(cluster, &alice, &wide, "Account=team", "QuotaAccountCpus");

    alice.sbatch("-A sub1 -n2").runs();
    let job = alice.sbatch(LATER).accepted();
    update(&alice, &job, "Account=sub2 StartTime=now");
    job.wait_for_reason("QuotaAccountCpus");
    update(&alice, &job, "Account=guests");
    job.wait_for_state("RUNNING");
}

fn a_condition_takes_in_sub_accounts(cluster: &Cluster) {
    cluster.set_policy("[subset.science]\nwhere = { account = 'dept' }\nuser.'*'.jobs = 1");
    let alice = cluster.user("alice");
    alice.sbatch("-A team").runs();
    alice.sbatch("-A sub1").refused("QuotaUserJobs").says(" in subset science");
    alice.sbatch("-A guests").runs();
}

fn a_move_in_the_tree_is_followed_with_no_restart(cluster: &Cluster) {
    hold(cluster, DEPARTMENT);
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    let department_uses = |cpus: u32| {
        cluster.wait_until(&format!("dept uses {cpus} CPUs"), || {
            json_of(bob.squota("-A dept --json"))["limits"][0]["used"] == cpus
        });
    };
    alice.sbatch("-A guests -n2").runs();
    department_uses(0);

    // The account brings its running job with it.
    cluster.sacctmgr("modify account guests set parent=sub1");
    department_uses(2);
    let his = bob.sbatch("-A sub2").waits_with("QuotaAccountCpus");

    cluster.sacctmgr("modify account guests set parent=root");
    his.wait_for_state("RUNNING");
    department_uses(1);
}
