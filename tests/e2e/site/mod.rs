//! What a production site has: backups, login nodes, directories, other Slurms and packages.

mod backup;
mod building;
mod clients;
mod directory;
mod login;
mod packages;
mod policy_file;

use std::path::Path;
use std::process::Command;

/// Runs a shell line in the checkout, with `$T` a scratch folder. Returns whether it succeeded,
/// and all that it printed.
fn shell(scratch: &Path, line: &str) -> (bool, String) {
    let mut shell = Command::new("bash");
    shell.args(["-ec", &format!("exec 2>&1\n{line}")]).current_dir(env!("CARGO_MANIFEST_DIR"));
    shell.env_clear().env("PATH", "/usr/sbin:/usr/bin").env("HOME", scratch).env("T", scratch);
    let output = shell.output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stdout).into())
}

#[track_caller]
fn assert_says(outcome: (bool, String), succeeds: bool, text: &str) {
    assert!(outcome.0 == succeeds && outcome.1.contains(text), "no {text:?} in {outcome:?}");
}

/// Stand-ins for the files of a Slurm 24.11.5 in `$T/opt`, and for our build in `$T/release`.
fn stand_ins() -> tempfile::TempDir {
    let scratch = tempfile::tempdir().unwrap();
    let (squota, library) =
        (quota_sandbox::built("squota"), quota_sandbox::built("spank_quota.so"));
    let lay_out = format!(
        "cd $T; mkdir -p release opt/{{bin,sbin,include/slurm,lib/slurm}}
        touch opt/include/slurm/slurm.h opt/lib/slurm/select_linear.so
        echo '#define SLURM_VERSION_NUMBER 0x180b05' >opt/include/slurm/slurm_version.h
        for program in bin/sbatch bin/scontrol sbin/slurmctld; do cp /bin/true opt/$program; done
        strip -o release/squota {squota:?}
        for name in job_submit spank; do strip -o release/lib${{name}}_quota.so {library:?}; done"
    );
    assert_says(shell(scratch.path(), &lay_out), true, "");
    scratch
}
