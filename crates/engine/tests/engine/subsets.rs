//! Which pools a job draws on: QOS, subsets, tiers of users and sub-accounts.

use quota_engine::job::Owner;

use crate::world::{ALICE, BOB, CAROL, World, component, request};

fn owner(uid: u32, change: impl FnOnce(&mut Owner)) -> Owner {
    let mut owner = component(uid, request(1, 1)).owner;
    change(&mut owner);
    owner
}

fn in_account(uid: u32, account: &str) -> Owner {
    owner(uid, |it| it.account = Some(account.into()))
}

fn in_qos(uid: u32, qos: &str) -> Owner {
    owner(uid, |it| it.qos = Some(qos.into()))
}

fn set_parent(world: &mut World, account: &str, parent: &str) {
    world.engine.set_ancestors([(account.into(), [parent.into(), "root".into()].into())]);
    world.schedule();
}

#[test]
fn a_named_account_covers_its_sub_accounts_wherever_they_move() {
    let mut world = World::new("on_limit = 'hold'\naccount.dept.cpus = 2");
    set_parent(&mut world, "sub1", "dept");
    set_parent(&mut world, "sub2", "dept");
    world.submit_as(in_account(ALICE, "sub1"), request(2, 5));
    let second = world.submit_as(in_account(BOB, "sub2"), request(1, 5));
    assert_eq!(world.shows(second), "QuotaAccountCpus");
    set_parent(&mut world, "sub1", "other");
    assert_eq!(world.shows(second), "running");
}

#[test]
fn the_wildcard_is_for_a_jobs_own_account() {
    let mut world = World::new("on_limit = 'hold'\naccount.'*'.jobs = 1\naccount.dept.cpus = 9");
    set_parent(&mut world, "sub1", "dept");
    let jobs =
        ["sub1", "dept", "dept"].map(|it| world.submit_as(in_account(ALICE, it), request(1, 5)));
    assert_eq!(jobs.map(|it| world.shows(it)), ["running", "running", "QuotaAccountJobs"]);
}

#[test]
fn every_subset_that_matches_applies_and_an_exempt_one_lifts_the_clusters_limits() {
    let mut world = World::new(
        "on_limit = 'hold'\nuser.'*'.jobs = 1\nqos.scavenger.exempt = true\n\
         [subset.shell]\nwhere = { interactive = true, qos = '*' }\ntotal.jobs = 1",
    );
    let shell = || Owner { interactive: true, ..in_qos(ALICE, "scavenger") };
    let owners = [
        shell(),
        shell(),
        in_qos(ALICE, "scavenger"),
        in_qos(ALICE, "normal"),
        in_qos(ALICE, "normal"),
    ];
    let jobs = owners.map(|it| world.submit_as(it, request(1, 5)));
    let shown = ["running", "QuotaTotalJobs", "running", "running", "QuotaUserJobs"];
    assert_eq!(jobs.map(|it| world.shows(it)), shown);
}

#[test]
fn a_job_that_lists_two_qos_waits_only_if_both_are_full() {
    let mut world = World::new("on_limit = 'hold'\nqos.a.total.jobs = 1\nqos.b.total.jobs = 1");
    world.submit_as(in_qos(ALICE, "a"), request(1, 5));
    let other = world.submit_as(in_qos(ALICE, "b"), request(1, 5));
    let either = world.submit_as(in_qos(BOB, "a,b"), request(64, 5));
    assert_eq!(world.shows(either), "QuotaTotalJobs");
    world.end(other);
    assert_eq!(world.shows(either), "open");
}

#[test]
fn a_named_user_beats_their_tier_which_beats_the_wildcard_one_limit_at_a_time() {
    let mut world = World::new(
        "user.'*' = { cpus = 1, time = '1h' }\nuser.'@lab' = { cpus = 4, time = '2h' }\n\
         user.'@10'.cpus = 9\nuser.bob.cpus = 2",
    );
    let asks = [
        (ALICE, 4, 120),
        (ALICE, 5, 1),
        (BOB, 2, 120),
        (BOB, 3, 1),
        (CAROL, 1, 60),
        (CAROL, 1, 61),
    ];
    let refused = asks.map(|(uid, cpus, minutes)| world.judge(uid, request(cpus, minutes)).refused);
    assert_eq!(refused, [false, true, false, true, false, true]);
}
