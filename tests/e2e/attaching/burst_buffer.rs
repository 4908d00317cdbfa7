//! A site's own `burst_buffer/lua` works behind the plugin as it does without it.

use quota_sandbox::{Builder, Cluster, Job};

use super::{
    as_a_daemon, borrowed_settings, fail_to_reconfigure, list_the_plugin, small_cluster, take_over,
    the_limit_holds_across,
};
use crate::starting::{let_slurm_schedule, stays_blocked};

const EVERY_STEP: &str = "setup\ndata_in\npre_run\npost_run\ndata_out\nteardown\n";

fn with_lua() -> Builder {
    small_cluster()
        .conf("BurstBufferType=burst_buffer/lua")
        .file("burst_buffer.conf", "Directive=BB_LUA\n")
        .file("burst_buffer.lua", include_str!("burst_buffer.lua"))
}

/// Submits a job of alice's that asks for a buffer.
#[track_caller]
fn staged(cluster: &Cluster) -> Job<'_> {
    cluster.write("work/staged", "#!/bin/sh\n#BB_LUA pool=fast capacity=1GiB\nuntil-told\n");
    cluster.user("alice").run("sbatch staged").accepted()
}

#[track_caller]
fn goes_through_every_step(cluster: &Cluster, job: &Job) {
    let steps = || cluster.read(&format!("work/steps-{job}"));
    cluster.wait_until("its buffer is ready", || steps().contains("pre_run"));
    job.finish();
    cluster.wait_until("its buffer is torn down", || steps().contains("teardown"));
    assert_eq!(steps(), EVERY_STEP);
}

#[test]
#[cfg_attr(not(slurm_lua_burst_buffer), ignore = "this Slurm has no burst_buffer/lua")]
fn a_job_stages_in_and_out_and_its_buffer_is_shown_and_accounted() {
    let cluster = with_lua().slurmdbd().conf("AccountingStorageTRES=bb/lua").start();
    let admin = cluster.admin();
    let job = staged(&cluster);
    job.wait_for_state("RUNNING");

    let shown = admin.scontrol("show burst").succeeded().says("Name=lua");
    shown.says("PoolName[0]=fast").says(&format!("JobID={job} ")).says("Size=1GiB");
    admin.scontrol("show bbstat").succeeded().says("all buffers are well");
    admin.scontrol(&format!("show job {job}")).says("bb/lua=1");
    goes_through_every_step(&cluster, &job);
}

#[test]
#[cfg_attr(not(slurm_lua_burst_buffer), ignore = "this Slurm has no burst_buffer/lua")]
fn a_job_with_a_buffer_waits_for_its_limit_and_then_counts() {
    let cluster = with_lua().start();
    let alice = cluster.user("alice");
    let first = alice.sbatch("").runs();
    let job = staged(&cluster);
    stays_blocked(&cluster, &job, "QuotaUserJobs");

    first.finish();
    job.wait_for_state("RUNNING");
    let next = alice.sbatch("").waits_with("QuotaUserJobs");
    goes_through_every_step(&cluster, &job);
    next.wait_for_state("RUNNING");
}

#[test]
#[cfg_attr(not(slurm_lua_burst_buffer), ignore = "this Slurm has no burst_buffer/lua")]
fn a_job_whose_stage_in_fails_stays_held_and_takes_no_room() {
    let cluster = with_lua().start();
    cluster.write("work/no-input", "");
    let job = staged(&cluster);
    cluster.wait_until("its stage-in has failed", || job.field("Priority") == "0");

    cluster.user("alice").sbatch("").runs().finish();
    let_slurm_schedule(&cluster);
    assert_eq!(job.field("Priority"), "0");
    assert!(job.field("SystemComment").contains("no input"), "{}", cluster.report());
}

#[test]
#[cfg_attr(not(slurm_lua_burst_buffer), ignore = "this Slurm has no burst_buffer/lua")]
fn both_plugins_work_after_a_reconfigure() {
    let cluster = with_lua().start();
    the_limit_holds_across(&cluster, || cluster.reconfigure());
    goes_through_every_step(&cluster, &staged(&cluster));
}

#[test]
#[cfg_attr(not(slurm_lua_burst_buffer), ignore = "this Slurm has no burst_buffer/lua")]
fn the_sites_plugin_is_the_one_shown_and_works_on_when_ours_has_gone() {
    let cluster = with_lua().start();
    let settings = borrowed_settings(&cluster);
    assert!(settings.contains(&"BurstBufferType=burst_buffer/lua".into()), "{settings:?}");

    let job = staged(&cluster);
    job.wait_for_state("RUNNING");
    list_the_plugin(&cluster, false);
    goes_through_every_step(&cluster, &job);
    goes_through_every_step(&cluster, &staged(&cluster));
    assert_eq!(borrowed_settings(&cluster), settings);
}

#[test]
#[cfg_attr(not(slurm_lua_burst_buffer), ignore = "this Slurm has no burst_buffer/lua")]
fn both_plugins_work_after_a_takeover() {
    let cluster = with_lua().backup_controller().start();
    the_limit_holds_across(&cluster, || take_over(&cluster));
    goes_through_every_step(&cluster, &staged(&cluster));
}

#[test]
#[cfg_attr(
    any(slurm_23_11, not(slurm_lua_burst_buffer)),
    ignore = "needs burst_buffer/lua, and a Slurm that reconfigures in the same process"
)]
fn added_live_beside_the_sites_plugin_it_refuses_submissions_until_a_restart() {
    let cluster = with_lua().plugin(false).start();
    let job = staged(&cluster);
    job.wait_for_state("RUNNING");

    list_the_plugin(&cluster, true);
    cluster.user("bob").sbatch("").failed().says("cannot attach").says("restart");
    goes_through_every_step(&cluster, &job);

    cluster.controller().restart();
    goes_through_every_step(&cluster, &staged(&cluster));
}

#[test]
#[cfg_attr(not(slurm_lua_burst_buffer), ignore = "this Slurm has no burst_buffer/lua")]
fn the_limit_and_the_sites_plugin_outlive_a_reconfigure_that_fails() {
    let cluster = as_a_daemon(with_lua()).start();
    let own = borrowed_settings(&cluster);
    the_limit_holds_across(&cluster, || fail_to_reconfigure(&cluster));

    cluster.admin().scontrol("show burst").succeeded().says("Name=lua");
    assert_eq!(borrowed_settings(&cluster), own);
}
