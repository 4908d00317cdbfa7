//! Each way to change the policy in the browser, through to `sbatch` obeying it.

use std::fs;

use quota_browser::Browser;
use quota_sandbox::Cluster;

use super::{Server, assert_no_errors};

const POLICY: &str = "\
# Ask before changing this.
[user.'*']
jobs   = 9 # agreed in May

[[rule]]   # the default
partition = 'gpu'
users = ['*']
gpus = 1
";

/// Clicks the button that saves, and waits until the change is in force.
#[track_caller]
fn save(cluster: &Cluster, browser: &Browser, button: &str) {
    cluster.expect_reload(|| _ = browser.click(button).shows("Saved."));
}

#[test]
fn an_admin_adds_changes_and_deletes_rules() {
    let cluster = Cluster::with_policy(POLICY);
    let (alice, bob, file) =
        (cluster.user("alice"), cluster.user("bob"), || cluster.read("etc/quota.toml"));
    let server = Server::start(&cluster, &cluster.admin(), "");
    let browser = server.browser();
    let gpus = |count: u32| format!("--test-only -p gpu -N{count} --gres=gpu:1");
    alice.sbatch(&gpus(2)).refused("QuotaUserGpus");

    // Names are offered, and each mistake is beside its field with what was typed.
    browser.click("Rules").click("Add a rule").fill("users", "bob, al");
    browser.until("document.querySelector('#users-offers [value=\"bob, alice\"]') != null");
    browser.until("document.querySelector('#partition-offers [value=gpu]') != null");
    browser
        .fill("users", "alice")
        .fill("soft.gpus", "3")
        .fill("hard.gpus", "2")
        .fill("hard.memory", "64");
    browser.fill("other", "gpu").fill("hard.other", "1").click("Review the change");
    for (field, cause) in [
        ("partition", "name a partition"),
        ("soft.gpus", "the soft limit 3 is above the hard limit 2"),
        ("hard.memory", "a size with a unit"),
        ("other", "did you mean gpus?"),
    ] {
        browser.shows_in(&format!("[id='{field}-mistake']"), cause);
    }
    assert_eq!(["users", "hard.memory"].map(|it| browser.reload().typed(it)), ["alice", "64"]);
    for field in ["soft.gpus", "hard.memory", "other", "hard.other"] {
        browser.fill(field, "");
    }
    browser.fill("partition", "gpu").fill("users", "stud*").click("Review the change");
    browser.shows_in("#users-mistake", "is a pattern");
    browser
        .fill("users", "alise")
        .click("Review the change")
        .shows_in("#users-mistake", "there is no user alise");
    browser.click("Save").shows("Nothing was saved");

    // Enter reviews, and does not save.
    browser.fill("users", "alice").leave(|| _ = browser.press("Enter"));
    browser
        .shows_in(".diff ins", "users = [\"alice\"]")
        .shows_in("#effect", "No job is blocked or unblocked");
    assert_eq!(file(), POLICY);
    save(&cluster, &browser, "Save");
    assert_eq!(
        file(),
        format!("{POLICY}\n[[rule]]\npartition = \"gpu\"\nusers = [\"alice\"]\ngpus = 2\n")
    );
    alice.sbatch(&gpus(2)).succeeded();
    bob.sbatch(&gpus(2)).refused("QuotaUserGpus");

    // Another admin changes the same rule while the form is open, and again after the review.
    let other_admin = |settings: &str| {
        let command = format!("rule set -p gpu -u alice {settings}");
        cluster.expect_reload(|| _ = cluster.admin().squota(&command).succeeded());
    };
    browser
        .click("Edit the rule for alice in gpu")
        .fill("users", "alice, bob")
        .fill("hard.gpus", "3");
    other_admin("cpus=7");
    browser.click("Review the change").shows("Someone else has changed this");
    assert_eq!(browser.typed("hard.cpus"), "7");
    other_admin("gpus=4 nodes=6");
    browser.click("Save").shows("Nothing was saved").shows_in(".diff del", "gpus = 4");
    cluster.set_policy(&format!("# A later thought.\n{}", file()));
    save(&cluster, &browser, "Save");
    assert!(file().starts_with(&format!("# A later thought.\n{POLICY}")), "{}", file());
    browser.shows("alice, bob named cpus 7 nodes 6 gpus 3");
    bob.sbatch(&gpus(3)).succeeded();
    bob.sbatch(&gpus(4)).refused("QuotaUserGpus");

    browser.click("Delete the rule for alice, bob in gpu").shows_in(".diff del", "gpus = 3");
    save(&cluster, &browser, "Delete");
    assert_eq!(file(), format!("# A later thought.\n{POLICY}"));
    bob.sbatch(&gpus(2)).refused("QuotaUserGpus");

    // A partition's first rule locks the others out, and its last brings the automatic one back.
    browser.click("Add a rule to batch").fill("users", "@chem").click("Review the change");
    browser.shows("This locks everyone except @chem out of partition batch").lacks("Nobody");
    browser.click("Save").shows("a lock-out needs your yes");
    assert!(!file().contains("chem"));
    save(&cluster, browser.tick("lock_out"), "Save");
    browser.shows("closed to all others").lacks("automatic");
    bob.sbatch("--test-only").refused("QuotaNoRule");
    cluster.user("carol").sbatch("--test-only").succeeded();
    save(&cluster, browser.click("Delete the rule for @chem in batch"), "Delete");
    browser.shows("Everyone automatic");
    bob.sbatch("--test-only").succeeded();
    assert_no_errors(&browser);
}

#[test]
fn an_admin_changes_other_limits_and_grants_but_no_other_format() {
    let policy = format!("on_limit = 'hold'\n{}", POLICY.replace('9', "1"));
    let cluster = Cluster::with_policy(&policy);
    let (alice, file) = (cluster.user("alice"), || cluster.read("etc/quota.toml"));
    alice.sbatch("").runs();
    let second = alice.sbatch("").waits_with("QuotaUserJobs");
    let server = Server::start(&cluster, &cluster.admin(), "");
    let browser = server.browser();

    browser
        .open("limits")
        .click("Edit the limits of each user")
        .fill("hard.jobs", "2")
        .click("Review the change");
    browser.shows_in("#effect", &format!("It unblocks 1 job: alice: {second}"));
    save(&cluster, &browser, "Save");
    let policy = policy.replace("= 1 #", "= 2 #");
    assert_eq!(file(), policy);
    second.wait_for_state("RUNNING");

    browser
        .click("Add limits")
        .choose("area", "partition:gpu")
        .fill("hard.cpus", "2")
        .click("Review the change");
    browser.shows_in("#name-mistake", "name a user").shows_in("#area-mistake", "are a rule");
    browser.choose("scope", "group").fill("name", "chem").click("Review the change");
    save(&cluster, &browser, "Save");
    assert_eq!(file(), format!("{policy}\n[partition.gpu.group.chem]\ncpus = 2\n"));
    cluster.user("dave").sbatch("--test-only -p gpu -n3").refused("QuotaGroupCpus");
    save(&cluster, browser.click("Delete the limits of group chem in partition gpu"), "Delete");
    assert_eq!(file(), policy);
    cluster.user("dave").sbatch("--test-only -p gpu -n3").succeeded();

    let third = alice.sbatch("").waits_with("QuotaUserJobs");
    browser.click("Grants").shows("No grants are in force").click("Give a grant");
    browser
        .fill("name", "alice")
        .fill("hard.jobs", "4")
        .fill("until", "friday")
        .fill("note", "ticket 4711");
    browser.click("Review the grant").shows_in("#until-mistake", "is not a time");
    browser.fill("until", "now+4days").click("Review the grant");
    browser.shows_in("#effect", &format!("It unblocks 1 job: alice: {third}"));
    browser.fill("hard.jobs", "5").click("Grant").shows("Nothing was granted");
    cluster.admin().squota("grant list").does_not_say("4711");
    let review = format!("grant{}", browser.value("location.search").as_str().unwrap());
    browser.click("Grant").shows("Granted.").shows("User alice jobs 5 ticket 4711");
    browser.open(&review).click("Grant").shows("That grant was sent already.");
    third.wait_for_state("RUNNING");
    browser
        .click("Revoke grant 1")
        .click("Revoke")
        .shows("Revoked.")
        .shows("No grants are in force");
    alice.sbatch("").waits_with("QuotaUserJobs");

    let mut old = "quota.toml";
    for (name, format, text) in [
        ("quota.json", "JSON", r#"{"user": {"*": {"jobs": 7}}}"#),
        ("quota.cfg", "Maui", "USERCFG[DEFAULT] MAXJOB=7"),
    ] {
        fs::remove_file(cluster.path(&format!("etc/{old}"))).unwrap();
        cluster.set_policy_file(name, text);
        let reason = format!("Read-only. The policy is a {format} file");
        browser.open("limits").shows(&reason).shows("squota convert").shows("Each user jobs 7");
        assert_eq!(browser.text("main a[href^='edit']"), "");
        browser.open("edit?kind=rule").shows(&reason).lacks("Review");
        old = name;
    }
    assert_no_errors(&browser);
}
