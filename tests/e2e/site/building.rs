//! `make` on a machine that has the distribution's Slurm and the site's own.

use super::{assert_says, shell, stand_ins};

/// With a compiler that only says which Slurm it was given.
const MAKE: &str = "make -s CARGO_TARGET_DIR=$T CARGO='printenv SLURM_PREFIX; true'";

#[test]
fn the_slurm_on_path_is_built_for_and_installed_into_also_under_sudo() {
    let scratch = stand_ins();
    let (run, opt) = (|line: &str| shell(scratch.path(), line), scratch.path().join("opt"));
    let opt = opt.display();
    let built = format!("for Slurm 24.11.5 in {opt}. For another, set SLURM_PREFIX.\n{opt}\n");
    assert_says(run(&format!("PATH=$T/opt/bin:$PATH {MAKE}")), true, &built);
    assert_says(run(&format!("ln -s opt/bin/sbatch $T; PATH=$T:$PATH {MAKE}")), true, &built);

    let install = format!("SUDO_USER=admin {MAKE} install PREFIX=$T/local");
    assert_says(run(&install), true, &format!("installed {opt}/lib/slurm/job_submit_quota.so"));
    let elsewhere = format!("{install} SLURM_PREFIX=$T/other PLUGIN_DIR=$T/other");
    assert_says(run(&elsewhere), false, &format!("this build is for the Slurm in {opt}"));
}

#[test]
fn where_path_is_ambiguous_the_build_stops_and_asks() {
    let scratch = stand_ins();
    let run = |line: &str| shell(scratch.path(), line);
    let both =
        format!("mkdir -p $T/old; cp -r $T/opt/* $T/old; PATH=$T/opt/bin:$T/old/sbin:$PATH {MAKE}");
    assert_says(run(&both), false, "cannot tell which Slurm to build for");
    assert_says(run(&format!("{both} SLURM_PREFIX=$T/old")), true, "/old. For another");

    let by_cargo = "PATH=$T/opt/bin:$PATH slurm-headers/obtain $T";
    assert_says(run(by_cargo), false, "Build with make, or set SLURM_PREFIX");

    let no_headers = format!("rm -r $T/opt/include; PATH=$T/opt/bin:$PATH {MAKE}");
    assert_says(run(&no_headers), false, "Set SLURM_PREFIX");
}
