//! Other programs that meet the plugin.

use quota_sandbox::{Cluster, slurm_prefix, slurm_version};
use serde_json::{Value, json};

#[test]
fn promtool_accepts_the_metrics_and_finds_the_counters_typed() {
    let cluster = Cluster::with_policy("user.'*'.jobs = 1\naccount.'*'.memory = '1G'");
    cluster.user("alice").sbatch(r#"-A 'a"b\c'"#).accepted().wait_for_state("RUNNING");

    let admin = cluster.admin();
    admin.run("squota metrics >metrics && promtool check metrics <metrics").succeeded();
    admin.run("cat metrics").says("# TYPE slurm_quota_panics_total counter");
}

#[test]
fn a_rest_client_gets_a_refusals_code_a_notices_text_and_a_blocked_jobs_token() {
    let cluster = Cluster::with_policy("on_limit = 'hold'\nuser.'*' = { jobs = 1, cpus = 2 }");
    let alice = cluster.user("alice");
    let daemon = slurm_prefix().join("sbin/slurmrestd");
    let api = if slurm_version() >= (23, 11) { "slurmctld".into() } else { rest_version() };
    let mut daemon = alice.start(&format!("{daemon:?} -a rest_auth/local -s {api} unix:$PWD/rest"));
    let request = |path: &str, options: &str| {
        let curl = "curl -sS --noproxy '*' --unix-socket rest -H Content-Type:application/json";
        alice.run(&format!("{curl} {options} http://localhost/slurm/{}/{path}", rest_version()))
    };
    cluster.wait_until("slurmrestd answers", || {
        assert!(daemon.is_running(), "{}", daemon.text());
        request("ping", "").success()
    });
    let submit = |tasks: u32| {
        let environment = match slurm_version() >= (23, 2) {
            true => json!(["PATH=/bin"]),
            false => json!({"PATH": "/bin"}),
        };
        let job = json!({"tasks": tasks, "environment": environment, "current_working_directory": "/tmp"});
        cluster.write("work/job", &json!({"job": job, "script": "#!/bin/sh\ntrue"}).to_string());
        serde_json::from_str::<Value>(&request("job/submit", "-d @job").stdout).unwrap()
    };

    // libslurm prints a refusal's text and drops it, so it is only in slurmrestd's log.
    let refused = submit(3);
    let error = &refused["errors"][0];
    assert!([&error["error_code"], &error["error_number"]].contains(&&json!(2050)), "{refused}");
    assert!(!refused.to_string().contains("QuotaUserCpus"), "{refused}");
    cluster.wait_until("the text is logged", || daemon.text().contains("QuotaUserCpus: too large"));

    alice.sbatch("").accepted().wait_for_state("RUNNING");
    let accepted = submit(1);
    let notice = accepted["job_submit_user_msg"].as_str().unwrap_or_default();
    assert!(notice.contains("QuotaUserJobs: over limit"), "{accepted}");
    let job = cluster.job(&accepted["job_id"]);
    job.wait_for_reason("QuotaUserJobs");
    let shown: Value = serde_json::from_str(&request(&format!("job/{job}"), "").stdout).unwrap();
    assert_eq!(shown["jobs"][0]["state_description"], "QuotaUserJobs");
    assert_eq!(shown["jobs"][0]["state_reason"], "BurstBufferOperation");
}

/// Each release series brings a version of the API.
fn rest_version() -> String {
    let later = [(23, 2), (23, 11), (24, 5), (24, 11), (25, 5), (25, 11), (26, 5)];
    format!("v0.0.{}", 38 + later.iter().filter(|series| slurm_version() >= **series).count())
}

#[test]
fn squota_says_when_the_throttle_plugin_counts_it_and_is_free_when_listed_first() {
    let cluster = Cluster::builder()
        .plugin_before("throttle")
        .conf("SchedulerParameters+=jobs_per_user_per_hour=1")
        .policy("user.'*'.jobs = 4")
        .without_slurmd()
        .start();
    let alice = cluster.user("alice");
    let cause = "JobSubmitPlugins lists throttle before quota";
    alice.squota("").succeeded().says(cause);
    alice.squota("").failed().says("Reached jobs per hour limit").says(cause);

    cluster.change(|plan| plan.conf("JobSubmitPlugins=quota,throttle"));
    cluster.controller().restart();
    for _ in 0..2 {
        alice.squota("").succeeded().does_not_say(cause);
    }
    alice.sbatch("").accepted();
    alice.sbatch("").failed().says("Reached jobs per hour limit");
    alice.squota("").succeeded();
}

#[test]
fn no_marker_is_left_in_sacct() {
    let policy = "on_limit = 'hold'\nuser.'*' = { jobs = 1, nodes = 2 }";
    let cluster = Cluster::builder().slurmdbd().policy(policy).start();
    let (alice, admin) = (cluster.user("alice"), cluster.admin());
    let cut = alice.sbatch("-N1-4").accepted();
    cut.wait_for_state("RUNNING");
    // The second is let pass too, but it waits for nodes until it is cancelled.
    let [passed, cancelled] =
        ["", "-N2 --exclusive -w n[1-2]"].map(|it| alice.sbatch(it).accepted());
    for job in [&passed, &cancelled] {
        job.wait_for_reason("QuotaUserJobs");
        admin.scontrol(&format!("update job={job} AdminComment=ticket")).succeeded();
        job.wait_for_reason("QuotaUserJobs");
        admin.scontrol(&format!("release {job}")).succeeded();
    }
    passed.wait_for_state("RUNNING");
    assert!(cancelled.field("AdminComment").contains("[quota:"));
    cancelled.cancel();
    cluster.let_jobs_end();

    let recorded = cluster.wait_for("sacct has their ends", || {
        let rows = admin.run("sacct -aXnP -o State%9,AdminComment").stdout;
        (rows.lines().filter(|row| row.starts_with('C')).count() == 3).then_some(rows)
    });
    let comments: Vec<_> = recorded.lines().filter_map(|row| row.split('|').nth(1)).collect();
    assert_eq!(comments, ["", "ticket", "ticket"]);
}
