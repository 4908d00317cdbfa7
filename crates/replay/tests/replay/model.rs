use quota_policy::limit::{Limit, Scope};

use crate::{replay, row, sacct};

/// For each user who is hit: jobs refused, and minutes of added wait.
#[track_caller]
fn hit(policy: &str, jobs: &str) -> String {
    let report = replay(policy, sacct(jobs));
    let mut users: Vec<_> = report
        .users
        .iter()
        .map(|it| format!("{} -{} +{}", it.user, it.refused, it.added_wait.total / 60))
        .collect();
    users.sort();
    users.join(", ")
}

#[track_caller]
fn held(policy: &str, jobs: &str) -> String {
    hit(&format!("on_limit = 'hold'\n{policy}"), jobs)
}

const THREE: &str = "1 ann 0 0 10 cpu=2; 2 ann 1 1 11 cpu=2; 3 ann 2 2 12 cpu=2";

#[test]
fn a_job_waits_until_the_limit_allows_and_then_runs_for_as_long() {
    let report = replay("on_limit = 'hold'\nuser.'*'.cpus = 3", sacct(THREE));
    let (waits, cpus) = (report.added_wait, row(&report, "ann", "cpus"));
    assert_eq!([report.jobs, report.refused, report.delayed], [3, 0, 2]);
    assert_eq!([waits.median, waits.p95, waits.longest], [9 * 60, 18 * 60, 18 * 60]);
    assert_eq!((&cpus.peak, &cpus.real_peak, cpus.delayed), (&2.into(), &Some(6.into()), 2));
    let chart = &report.charts[0];
    assert_eq!([&chart.real, &chart.replayed].map(|it| it[100]), [6.0, 2.0]);
}

#[test]
fn reject_counts_the_jobs_that_are_ready_and_spares_a_pipeline() {
    let policy = "user.'*'.jobs = 1";
    assert_eq!(hit(policy, THREE), "ann -2 +0");
    assert_eq!(hit(&format!("on_limit = 'audit'\n{policy}"), THREE), "ann -2 +0");
    assert_eq!(hit(policy, "1 ann 0 30 40 cpu=1; 2 ann 1 50 60 cpu=1"), "ann -1 +0");
    assert_eq!(hit(policy, "1 ann 0 0 10 cpu=1; 2 ann 1 5 6 cpu=1 Eligible=5"), "ann -0 +5");
    assert_eq!(hit(policy, "1 ann 0 0 10 cpu=1; 2 ann 10 10 20 cpu=1"), "");
}

#[test]
fn an_array_is_accepted_or_refused_whole() {
    let array = "5_1 ann 0 0 10 cpu=1; 5_2 ann 0 0 10 cpu=1; 5_3 ann 0 0 10 cpu=1";
    assert_eq!(hit("user.'*'.jobs = 2", array), "ann -0 +10");
    assert_eq!(held("user.'*'.submitted = 2", array), "ann -3 +0");
    assert_eq!(held("user.'*'.submitted = 2", THREE), "ann -1 +0");
}

#[test]
fn a_heterogeneous_job_is_judged_whole_and_a_requeued_one_is_not_refused() {
    let parts = "5+0 ann 0 0 10 cpu=2; 5+1 ann 0 0 10 cpu=3";
    assert_eq!(held("user.'*'.jobs = 1", parts), "");
    assert_eq!(held("user.'*'.cpus = 4", parts), "ann -1 +0");
    assert_eq!(
        hit("user.'*'.jobs = 1", "1 ann 0 0 5 cpu=1; 2 ann 5 5 20 cpu=1; 1 ann 6 8 9 cpu=1"),
        "ann -0 +12"
    );
}

#[test]
fn rules_tiers_and_subsets_are_the_plugins() {
    let jobs = "1 ann 0 0 9 cpu=8; 2 prof 0 0 9 cpu=8; 3 bob 0 0 9 cpu=8 QOS=free\n\
                4 cy 0 0 9 cpu=1 Partition=gpu; 5 ann 0 0 9 cpu=1,gres/gpu:a100=2 Partition=gpu";
    let policy = "user.'*'.cpus = 4\nuser.'@faculty'.cpus = 8\nqos.free.exempt = true\n\
                  [[rule]]\npartition = 'gpu'\nusers = ['ann']\n'gpus:a100' = 1";
    let refusals = replay(policy, sacct(jobs)).refusals;
    let tokens: Vec<_> = refusals.iter().map(|(token, jobs)| format!("{token} {jobs}")).collect();
    assert_eq!(tokens, ["QuotaNoRule 1", "QuotaUserCpusTooLarge 1", "QuotaUserGpusTooLarge 1"]);
    assert_eq!(hit(policy, jobs), "ann -2 +0, cy -1 +0");
}

#[test]
fn the_first_in_line_sets_its_share_aside_and_a_short_job_backfills() {
    let jobs = "1 ann 0 0 20 cpu=4 Timelimit=20; 2 bob 1 1 11 cpu=8\n\
                3 cy 2 2 42 cpu=1 Timelimit=50; 4 di 3 3 5 cpu=4 Timelimit=2";
    assert_eq!(held("group.lab.cpus = 8", jobs), "bob -0 +19, cy -0 +28");
}

#[test]
fn a_job_that_fails_its_owners_limit_keeps_nobody_else_waiting() {
    let jobs = "1 ann 0 0 20 cpu=1 Timelimit=20; 2 ann 1 1 11 cpu=8; 3 bob 2 2 12 cpu=4";
    assert_eq!(held("group.lab.cpus = 8\nuser.'*'.jobs = 1", jobs), "ann -0 +19");
}

#[test]
fn a_job_borrows_unless_another_waits_for_that_room() {
    let policy = "on_limit = 'hold'\nuser.'*'.cpus = { soft = 2, hard = 4 }";
    let two = "1 ann 0 0 30 cpu=2; 2 ann 5 5 15 cpu=2";
    let alone = replay(policy, sacct(two));
    assert_eq!([alone.borrowed, alone.delayed], [1, 0]);
    // It starts as bob's job ends.
    assert_eq!(hit(policy, &format!("{two}; 3 bob 1 15 20 cpu=2")), "ann -0 +15");
}

#[test]
fn queued_counts_the_jobs_that_waited_for_nodes() {
    let jobs = "1 ann 0 0 9 cpu=1; 2 ann 1 9 10 cpu=1; 3 ann 2 10 11 cpu=1; 4 ann 9 11 12 cpu=1";
    assert_eq!(hit("user.'*'.queued = 1", jobs), "ann -1 +0");
}

#[test]
fn cpu_seconds_drain_while_nothing_ends() {
    assert_eq!(
        held("user.'*'.cpu_seconds = '90m'", "1 ann 0 0 60 cpu=1; 2 ann 0 0 9 cpu=1"),
        "ann -0 +30"
    );
}

#[test]
fn nodes_are_distinct() {
    let jobs = "1 ann 0 0 9 cpu=2 NodeList=n[1-2]; 2 ann 1 1 9 cpu=1 NodeList=n2; 3 ann 2 2 3 cpu=1 NodeList=n3";
    assert_eq!(held("user.'*'.nodes = 2", jobs), "ann -0 +7");
}

#[test]
fn a_time_limit_refuses_a_longer_request_and_cuts_a_job_with_none() {
    // A job with none is recorded with a year if backfill started it.
    for none in ["UNLIMITED", "365-00:00:00"] {
        let jobs = format!("1 ann 0 0 5 cpu=1; 2 ann 0 0 50 cpu=1 Timelimit={none}");
        let report = replay("job.time = '30m'", sacct(&jobs));
        assert_eq!([report.refused, report.cut_short], [1, 1], "{none}");
    }
}

#[test]
fn an_empty_policy_gives_the_percentiles() {
    let jobs: Vec<_> = (1..=100)
        .map(|id| format!("{id} ann 0 {id} 200 cpu=2,mem=1G NodeList=n{}", id % 7))
        .collect();
    let report = replay("", sacct(&jobs.join(";")));
    let of = |scope, limit| {
        let row = report.percentiles.iter().find(|it| (it.scope, it.limit) == (scope, limit));
        row.map(|it| [it.p50, it.p95, it.p99, it.peak])
    };
    assert_eq!(of(Scope::User, Limit::Cpus), Some([100, 190, 198, 200]));
    assert_eq!(of(Scope::Group, Limit::Memory), Some([50, 95, 99, 100].map(|it| it * 1024)));
    assert_eq!(of(Scope::Total, Limit::Nodes), Some([7; 4]));
    assert_eq!(
        (of(Scope::Job, Limit::Time), of(Scope::User, Limit::Gpus)),
        (Some([3600; 4]), None)
    );
}

#[test]
fn a_job_with_no_time_limit_really_used_the_time_that_it_ran() {
    let work = "user.'*'.cpu_seconds = '100h'";
    for time_limit in ["UNLIMITED", "Partition_Limit", "365-00:00:00", "525600"] {
        for (policy, minutes) in
            [("", 600), ("job.time = '1h'", 600), ("job.time = '1h'", 30), ("", 30)]
        {
            let history = sacct(&format!("1 ann 0 0 {minutes} cpu=4 Timelimit={time_limit}"));
            let report = replay(&format!("{work}\n{policy}"), history);
            let (was, seconds) = (&row(&report, "ann", "cpu_seconds").real_peak, minutes * 60);
            assert_eq!(*was, Some((4 * seconds).into()), "{time_limit} {policy}");
            if !policy.is_empty() {
                assert_eq!(row(&report, "", "time").real_peak, Some(seconds.into()));
            }
            let time = report.percentiles.iter().find(|it| it.limit == Limit::Time);
            assert_eq!(time.map(|it| it.peak), Some(seconds));
        }
    }
}
