//! Changing a policy with `squota`: check, diff, rules, and unblocking every job.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use quota_policy::file::Texts;
use quota_protocol::query::{Query, Ticket};
use quota_protocol::wire;
use quota_sandbox::Cluster;
use serde_json::json;

use crate::scenes::ONE_JOB_EACH;
use crate::squota_reports::json_of;

#[test]
fn check_warns_of_names_that_the_cluster_does_not_know() {
    let cluster = Cluster::builder().plugin(false).start();
    let policy = "[user.alise]\njobs = 1\n[group.fys]\n[partition.bacth]\n\
        [[rule]]\npartition = 'gpu'\nusers = ['bob', '@chem']";
    cluster.write("work/new.toml", policy);
    for who in [cluster.user("alice"), cluster.admin()] {
        who.squota("check new.toml")
            .succeeded()
            .says("there is no user alise\n --> new.toml:1:7")
            .says("there is no group fys")
            .says("did you mean `batch`?")
            .says("only bob, @chem can use partition gpu")
            .says(" 1 rule, 4 warnings");
    }
    let strangers: String = (0..300).map(|n| format!("user.stranger{n}.jobs = 1\n")).collect();
    cluster.write("work/long.toml", &(strangers + "user.bob.jobs = 1\ngroup.chem.jobs = 1"));
    cluster.admin().squota("check long.toml").says(" 0 rules, 300 warnings");
}

#[test]
fn a_preview_is_only_for_the_operator_who_asked_and_few_are_kept() {
    let cluster = Cluster::with_policy("user.'*'.jobs = 2");
    let (admin, bob) = (cluster.admin(), cluster.user("bob"));
    bob.squota("diff ../etc/quota.toml").failed().says("only root, SlurmUser or an operator");
    let ask = |query: &Query| {
        cluster.write("work/query", &wire::script(query).unwrap());
        "sbatch --test-only query"
    };
    let start = ask(&Query::Diff(Texts::single("quota.toml", "")));
    let ticket = || wire::reply_in::<Ticket>(&admin.run(start).stderr).unwrap();
    let tickets = [(); 8].map(|()| ticket().unwrap());
    admin.squota("diff ../etc/quota.toml").failed().says("you have 8 previews under way");

    let collect = ask(&Query::Collect(tickets[0]));
    bob.run(collect).says("no longer has this preview");
    cluster.wait_until("it is worked out", || admin.run(collect).stderr.contains("locked_out"));
    admin.squota("diff ../etc/quota.toml").succeeded();
}

#[test]
fn diff_does_not_lock_out_an_idle_user_whom_their_group_admits() {
    let rule = |who| format!("[[rule]]\npartition = 'gpu'\nusers = ['{who}']\n");
    let cluster = Cluster::with_policy(&["@phys", "bob", "carol"].map(rule).concat());
    for name in ["bob", "carol"] {
        cluster.user(name).sbatch("").accepted().finish();
    }
    cluster.write("work/new.toml", &rule("@phys"));
    cluster.admin().squota("diff new.toml").says("It locks carol out").does_not_say("bob");
}

#[test]
fn diff_foretells_which_jobs_are_blocked_and_unblocked() {
    let cluster = Cluster::with_policy("on_limit = 'hold'\nuser.'*'.jobs = 2");
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    let hers = [(); 3].map(|()| alice.sbatch("").accepted());
    // His second job waits for the node that his first one fills.
    let his = ["--exclusive -w n4", "-p gpu -w n4"].map(|options| bob.sbatch(options).accepted());
    hers[2].wait_for_reason("QuotaUserJobs");
    his[0].wait_for_state("RUNNING");
    let policy = "on_limit = 'hold'\nuser.alice.jobs = 3\nuser.bob.cpus = 0\n\
        rule = [{ partition = 'gpu', users = ['alice'] }]";
    cluster.write("work/new.toml", policy);

    let admin = cluster.admin();
    admin
        .squota("diff new.toml")
        .says("It locks everyone except alice out of partition gpu.")
        .says(&format!("It blocks 1 job:\n  bob (QuotaNoRule): {}\n", his[1].id))
        .says(&format!("It unblocks 1 job:\n  alice: {}\n", hers[2].id))
        .says("It leaves user bob at cpus 8, over the hard limit of 0");
    admin
        .squota("diff ../etc/quota.toml")
        .says("Nobody is locked out, and no job is blocked or unblocked.");
    cluster.write("work/long.toml", &"# a comment\n".repeat(100_000));
    admin.squota("diff long.toml").succeeded().says("It unblocks 1 job");
    assert_eq!(hers[2].reason(), "QuotaUserJobs");

    cluster.set_policy(policy);
    hers[2].wait_for_state("RUNNING");
    his[1].wait_for_reason("QuotaNoRule");
}

#[test]
fn an_admin_gives_one_user_a_rule_without_locking_the_others_out() {
    let cluster = Cluster::with_policy("# Our policy\n");
    let (admin, alice, bob) = (cluster.admin(), cluster.user("alice"), cluster.user("bob"));
    let path = cluster.path("etc/quota.toml");
    chown(&path, Some(alice.uid()), Some(alice.gid())).unwrap();
    let change = |command: &str| cluster.expect_reload(|| drop(admin.squota(command).succeeded()));

    admin
        .squota("rule set -p gpu -u alice gpus=4")
        .failed()
        .says("locks everyone except alice out");
    admin.squota("rule set -p gpus -u '*'").failed().says("there is no partition gpus");
    bob.squota("rule set -p gpu -u '*' gpus=9").failed().says("Permission denied");
    change("rule set -p gpu -u '*' gpus=1 jobs=2,3");
    admin.squota("rule set -p gpu -u alise gpus=4").failed().says("there is no user alise");
    change("rule set -p gpu -u alice gpus=4");

    assert_eq!(
        bob.squota("rule list").stdout,
        "\
PARTITION  USERS  FROM          LIMITS
batch      *      automatic     none
gpu        alice  quota.toml:9  jobs=2,3 gpus=4
gpu        *      quota.toml:3  jobs=2,3 gpus=1
"
    );
    alice.sbatch("-p gpu --gpus=4").accepted();
    bob.sbatch("-p gpu --gpus=2").refused("QuotaUserGpus");
    assert!(cluster.read("etc/quota.toml").starts_with("# Our policy\n"));
    assert_eq!(fs::metadata(&path).unwrap().uid(), alice.uid());

    admin.sbatch("--exclusive -w n4").runs();
    let waiting = bob.sbatch("-p gpu -w n4").accepted();
    admin
        .squota("rule delete -p gpu -u '*' --dry-run")
        .says(&format!("bob (QuotaNoRule): {}", waiting.id));
    change("rule delete -p gpu -u '*' --force");
    let rules = json_of(admin.squota("rule list -u bob -p gpu --json"));
    assert_eq!(rules["rules"][0]["kind"], json!("closed"));
    change("rule delete -p gpu -u alice");
    bob.sbatch("-p gpu --gpus=2").accepted();
}

#[test]
fn release_all_unblocks_jobs_once_the_plugin_is_gone() {
    let cluster = Cluster::with_policy(ONE_JOB_EACH);
    let (admin, alice) = (cluster.admin(), cluster.user("alice"));
    alice.sbatch("").runs();
    let [blocked, held, pair, array] = ["", "", "-n1 : -n1", "--array=1-3"]
        .map(|options| alice.sbatch(options).waits_with("QuotaUserJobs"));
    alice.scontrol(&format!("hold {held}")).succeeded();
    admin.scontrol(&format!("update job={blocked} AdminComment=ticket-12")).succeeded();
    blocked.wait_for_reason("QuotaUserJobs");
    admin.squota("release-all").failed().says("the plugin is enforcing");

    cluster.controller().stop();
    cluster.change(|cluster| cluster.plugin(false));
    cluster.controller().start();
    alice.squota("release-all").failed().says("only root or SlurmUser");
    assert_eq!(blocked.reason(), "QuotaUserJobs");
    // Each component of the pair counts.
    admin.squota("release-all").succeeded().says("Released 4 jobs");

    assert_eq!(blocked.wait_for_state("RUNNING").field("AdminComment"), "ticket-12");
    pair.component(1).wait_for_state("RUNNING");
    array.task(3).wait_for_state("RUNNING");
    assert_eq!(held.reason(), "JobHeldUser");
}
