//! The sandbox's own promises, on plain Slurm.

use std::fs;
use std::path::Path;
use std::process::Command;

use quota_sandbox::{Builder, Cluster};

fn plain() -> Builder {
    Cluster::builder().plugin(false)
}

/// The processes whose working folder is, or was, in `dir`.
fn processes_in(dir: &Path) -> Vec<String> {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let dir = dir.to_string_lossy();
    let inside = processes.filter(|process| {
        fs::read_link(process.path().join("cwd"))
            .is_ok_and(|cwd| cwd.to_string_lossy().starts_with(&*dir))
    });
    inside.map(|process| process.file_name().to_string_lossy().into_owned()).collect()
}

#[test]
fn users_run_jobs_until_told() {
    let cluster = plain().completion_log().start();
    let erin = cluster.user("erin");
    erin.run("srun --gpus=2 id").succeeded().says("(erin)").says("(bio)").says("(phys)");
    erin.srun("-N2").accepted();
    erin.salloc("-N4").accepted();

    let job = erin.in_group("phys").sbatch("-N4 --exclusive --comment='a B=c'").accepted();
    let array = cluster.user("bob").sbatch("--array=1-2").accepted();
    assert!(job.field("GroupId").starts_with("phys("));
    assert_eq!(job.field("Comment"), "a B=c");
    assert_eq!(array.task(2).state(), "PENDING");
    job.finish();
    assert_eq!(job.state(), "COMPLETED");
    array.task(2).finish();
    assert_eq!(cluster.count("RUNNING"), 1);
    erin.sbatch("-n1 : -n2").accepted().finish();
    cluster.cancel_all();
    assert!(cluster.completion_log().contains("UserId=bob"));
}

#[test]
fn jobs_outlive_the_controller() {
    let cluster = plain().start();
    let job = cluster.user("alice").sbatch("--hold").accepted();
    cluster.wait_for_saved_state();
    cluster.controller().kill();
    cluster.controller().start();
    cluster.change(|c| c.conf("MaxArraySize=7"));
    cluster.reconfigure();
    cluster.admin().scontrol("show config").says("= 7\n");
    cluster.controller().restart();
    job.wait_for_reason("JobHeldUser");
}

#[test]
fn a_backup_takes_over() {
    let cluster = plain().backup_controller().start();
    let job = cluster.user("alice").sbatch("--hold").accepted();
    cluster.backup().expect_log("Running as primary", || cluster.controller().stop());
    assert_eq!(job.state(), "PENDING");
}

#[test]
fn a_large_cluster_needs_no_slurmd() {
    let cluster = plain().nodes(&[(1000, "CPUs=64 RealMemory=9000")]).without_slurmd().start();
    cluster.user("alice").sbatch("-N900 --begin=now+1day").accepted();
}

#[test]
fn all_listen_on_loopback_and_a_panic_leaves_nothing() {
    let cluster = plain().slurmdbd().start();
    cluster.sacctmgr("add account physics");
    cluster.sacctmgr("add user alice account=physics");
    let alice = cluster.user("alice");
    let clients = ["srun -v until-told", "salloc until-told"].map(|client| alice.start(client));
    for client in &clients {
        assert_eq!(client.job().wait_for_state("RUNNING").field("Account"), "physics");
    }
    alice.sbatch("").accepted().wait_for_state("RUNNING");

    let dir = cluster.dir().to_owned();
    let ours = processes_in(&dir);
    let sockets =
        String::from_utf8(Command::new("ss").arg("-Hltnp").output().unwrap().stdout).unwrap();
    let is_ours = |line: &&str| ours.iter().any(|pid| line.contains(&format!("pid={pid},")));
    let listeners: Vec<_> = sockets.lines().filter(is_ours).collect();
    assert!(listeners.len() >= 8, "{sockets}");
    assert!(listeners.iter().all(|line| line.contains(" 127.0.0.")), "{listeners:#?}");

    clients[1].job().finish();
    drop(clients);
    let failing_test =
        std::thread::spawn(move || cluster.user("alice").run("false").succeeded().code);
    assert!(failing_test.join().is_err());
    assert!(!dir.exists());
    assert_eq!(processes_in(&dir), [""; 0]);
}
