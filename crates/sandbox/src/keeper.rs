//! The process that starts the daemons and outlives us to clean up: see `scripts/keeper`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use nix::sys::prctl::set_child_subreaper;
use nix::unistd::{Pid, setsid};

pub(crate) struct Keeper {
    dir: PathBuf,
    shell: Child,
}

impl Keeper {
    /// Takes charge of `dir`, which is removed in the end.
    pub fn start(dir: &Path) -> Result<Self> {
        let mut command = Command::new("/bin/bash");
        command.args(["-c", include_str!("../scripts/keeper"), "keeper"]).arg(dir);
        command.current_dir(dir).env_clear().env("PATH", "/usr/bin:/bin");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // SAFETY: both are plain system calls, which may be made between fork and exec.
        unsafe {
            // Its own session keeps Ctrl-C away from it.
            command.pre_exec(|| Ok(setsid().and_then(|_| set_child_subreaper(true))?));
        }
        Ok(Self { dir: dir.to_owned(), shell: command.spawn().context("starting bash")? })
    }

    /// Starts a daemon, with its output in `log/NAME.out`.
    pub fn spawn(&mut self, name: &str, argv: &[String]) -> Result<Pid> {
        fs::write(self.dir.join(format!("run/{name}.argv")), argv.join("\0"))?;
        writeln!(self.shell.stdin.as_mut().context("no input to the keeper")?, "{name}")?;
        let mut pid = String::new();
        BufReader::new(self.shell.stdout.as_mut().context("no output from the keeper")?)
            .read_line(&mut pid)?;
        Ok(Pid::from_raw(pid.trim().parse().context("the keeper has gone")?))
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // Waiting closes its input, which is its signal to clean up.
        let _ = self.shell.wait();
    }
}

/// A zombie has ended, though its id is still taken.
pub(crate) fn is_alive(pid: Pid) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status"))
        .is_ok_and(|status| !(status.contains("State:\tZ") && status.contains("Threads:\t1\n")))
}
