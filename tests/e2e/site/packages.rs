//! What is installed, and our RPMs beside stand-ins for Slurm's in a package database of the test's own.

use super::{assert_says, shell, stand_ins};

/// `slurm VERSION` builds packages with OpenHPC's names, in `$T/VERSION`.
const OPENHPC: &str = r#"
echo "%_dbpath $T/db" >$T/.rpmmacros
slurm() {
    cat >$T/slurm.spec <<SPEC
Name: slurm-ohpc
Version: $1
Release: 1
Summary: Stand-in
License: none
AutoReqProv: no
%description
%install
install -D /dev/null %{buildroot}$T/opt/bin/sbatch
install -D /dev/null %{buildroot}$T/opt/sbin/slurmctld
install -D /dev/null %{buildroot}$T/opt/include/slurm/slurm.h
%files
$T/opt/bin/sbatch
$T/opt/include/slurm/slurm.h
%package -n slurm-slurmctld-ohpc
Summary: Stand-in
%description -n slurm-slurmctld-ohpc
%files -n slurm-slurmctld-ohpc
$T/opt/sbin/slurmctld
SPEC
    rpmbuild -bb --quiet $T/slurm.spec -D "_topdir $T/top" -D "_rpmdir $T/$1"
}
ours() {
    ln -f $T/release/{lib,}job_submit_quota.so; ln -f $T/release/{lib,}spank_quota.so
    SLURM_PREFIX=$T/opt QUOTA_BUILD_DIR=$T/release packaging/rpm 1.0 $T/ours
}
# What installing these would lack, apart from the system's libraries.
unmet() {
    echo "unmet: [$(rpm -U --test --justdb "$@" 2>&1 | grep -Ev '^\s(lib|ld-|rtld)|Failed dep|rpm: ' | xargs)]"
}
"#;

#[test]
fn the_rpms_depend_on_whichever_packages_have_slurm() {
    let scratch = stand_ins();
    let run = |line: &str| shell(scratch.path(), &format!("{OPENHPC}{line}"));
    let only_commands = "slurm 24.11.5; rpm -U --justdb $T/24.11.5/*/slurm-ohpc-*; ours";
    assert_says(run(only_commands), false, "install the RPMs that have slurmctld");

    assert_says(
        run("rpm -U --justdb $T/24.11.5/*/slurm-slurmctld-*; ours; unmet $T/ours/*"),
        true,
        "unmet: []",
    );
    assert_says(run("rpm -qp --requires $T/ours/slurm-quota-1*"), true, "libc.so.6(GLIBC_");
    let monitoring = "/usr/share/slurm-quota/alerts.yml\n/usr/share/slurm-quota/dashboard.json\n";
    assert_says(run("rpm -qpl $T/ours/slurm-quota-client-*"), true, monitoring);
    let licences = run("rpm -qp --qf '%{LICENSE}\n' -l $T/ours/slurm-quota-client-*");
    for part in ["GPL-3.0-or-later AND", "client/GPL-3.0\n", "client/NOTICES\n"] {
        assert_says(licences.clone(), true, part);
    }

    let upgrade = "rpm -U --justdb --nodeps $T/ours/*; slurm 24.11.6; unmet $T/24.11.6/*/*";
    assert_says(
        run(upgrade),
        true,
        "[slurm-slurmctld-ohpc = 24.11.5 is needed by (installed) slurm-quota-1.0",
    );
    assert_says(
        run("slurm 25.05.1; unmet $T/25.05.1/*/*"),
        true,
        "slurm-ohpc < 24.11.999 is needed",
    );
}

#[test]
fn the_rpms_for_a_slurm_that_was_built_by_hand_install_without_one() {
    let scratch = stand_ins();
    let outcome = shell(scratch.path(), &format!("{OPENHPC}ours; unmet $T/ours/*"));
    assert_says(outcome.clone(), true, "this Slurm is not from an RPM");
    assert_says(outcome, true, "unmet: []");
}

#[test]
fn the_files_for_monitoring_are_installed_and_uninstalling_leaves_no_file() {
    let scratch = stand_ins();
    let run = |line: &str| shell(scratch.path(), line);
    let install =
        "SLURM_PREFIX=$T/opt QUOTA_BUILD_DIR=$T/release DESTDIR=$T/root packaging/install";
    let compare = "diff -x '*.test.yml' monitoring $T/root/usr/local/share/slurm-quota";
    let link = "ln -f $T/release/{lib,}spank_quota.so";
    assert_says(run(&format!("{link}; {install} client; {compare}")), true, "alerts.yml");

    let left = "echo \"left: [$(find $T/root -type f -o -name slurm-quota)]\"";
    assert_says(run(&format!("{install} uninstall; {left}")), true, "left: []");
}
