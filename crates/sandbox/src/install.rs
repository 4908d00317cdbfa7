//! Where Slurm and our own build are on this machine.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn path_from_env(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// The folder that holds Slurm's `bin` and `sbin`.
pub fn slurm_prefix() -> PathBuf {
    path_from_env("SLURM_PREFIX").unwrap_or_else(|| "/usr".into())
}

/// The folder of Slurm's own plugins.
pub fn slurm_plugin_dir() -> PathBuf {
    stdout_of(Command::new("sh").args(["-c", include_str!("../../../scripts/plugin-dir")])).into()
}

/// Slurm's release series: `(22, 5)` for 22.05.8.
pub fn slurm_version() -> (u32, u32) {
    let banner = stdout_of(Command::new(slurm_prefix().join("sbin/slurmctld")).arg("-V"));
    let mut numbers = banner.split([' ', '.']).filter_map(|word| word.parse().ok());
    numbers.next().zip(numbers.next()).unwrap_or_else(|| panic!("no version in {banner:?}"))
}

pub(crate) fn find_built(name: &str) -> Option<PathBuf> {
    let dir = workspace().join(path_from_env("QUOTA_BUILD_DIR").unwrap_or("target/release".into()));
    // Cargo's name comes first: it is never older than the copy that `make` leaves.
    [format!("lib{name}"), name.to_owned()].iter().map(|name| dir.join(name)).find(|p| p.is_file())
}

/// The path of `job_submit_quota.so`, `spank_quota.so` or `squota` in the build folder.
pub fn built(name: &str) -> PathBuf {
    find_built(name)
        .unwrap_or_else(|| panic!("{name} is not built: run `make`, or set QUOTA_BUILD_DIR"))
}

/// The plugin built with `--features fault-injection`, for [`crate::Builder::plugin_file`].
pub fn faulty_plugin() -> PathBuf {
    let path = path_from_env("QUOTA_FAULTY_PLUGIN");
    let path = workspace().join(path.unwrap_or("target/faulty/job_submit_quota.so".into()));
    assert!(path.is_file(), "{} is not built: run `make faulty-plugin`", path.display());
    path
}
