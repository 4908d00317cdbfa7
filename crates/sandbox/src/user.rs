//! Running commands on the cluster as one of its users.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid};
use tempfile::NamedTempFile;

use crate::accounts::Account;
use crate::cluster::PATIENCE;
use crate::output::job_id_in;
use crate::{Cluster, Job, Output};

/// Someone at a shell on the cluster. Command lines and arguments are shell text, so quote as you
/// would there. Slurm's commands, `squota` and `until-told` are on the path; `until-told` runs until
/// [`Job::finish`] or [`Cluster::let_jobs_end`].
#[derive(Clone)]
pub struct User<'c> {
    cluster: &'c Cluster,
    name: String,
    account: Account,
}

impl<'c> User<'c> {
    pub(crate) fn new(cluster: &'c Cluster, name: &str) -> Self {
        Self { cluster, name: name.to_owned(), account: cluster.plan.lock().accounts.user(name) }
    }

    /// The login name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The numeric user id.
    pub fn uid(&self) -> u32 {
        self.account.uid
    }

    /// The numeric id of the current group.
    pub fn gid(&self) -> u32 {
        self.account.gids[0]
    }

    /// The same user after `sg GROUP`.
    pub fn in_group(&self, group: &str) -> Self {
        let mut user = self.clone();
        user.account.gids.insert(0, self.cluster.plan.lock().accounts.gid(group));
        user
    }

    /// A command line, ready to run as this user, for those who need its pipes or its environment.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program("/bin/sh");
        command.args(["-c", line]);
        command
    }

    /// Like [`command`](Self::command), with no shell.
    pub fn program(&self, program: &str) -> Command {
        let mut command = if Uid::current().is_root() {
            let groups: Vec<_> = self.account.gids.iter().map(u32::to_string).collect();
            let mut setpriv = Command::new("setpriv");
            setpriv.arg(format!("--reuid={}", self.uid())).arg(format!("--regid={}", self.gid()));
            setpriv.arg(format!("--groups={}", groups.join(","))).arg(program);
            setpriv
        } else {
            assert!(self.uid() == Uid::current().as_raw(), "acting as {} needs root", self.name);
            Command::new(program)
        };
        command.env_clear().envs(self.cluster.environment());
        command.env("USER", &self.name).env("LOGNAME", &self.name);
        command.current_dir(self.cluster.path("work")).stdin(Stdio::null());
        command
    }

    /// Runs a command line to its end.
    #[track_caller]
    pub fn run(&self, line: &str) -> Output<'c> {
        self.launch(line).wait()
    }

    /// Starts one command and leaves it running: `start("srun -n1 until-told")`.
    pub fn start(&self, command: &str) -> Background<'c> {
        self.launch(&format!("exec {command}"))
    }

    fn launch(&self, line: &str) -> Background<'c> {
        let launch = || -> std::io::Result<_> {
            let capture = || NamedTempFile::new_in(self.cluster.path("run"));
            let (stdout, stderr) = (capture()?, capture()?);
            let child =
                self.command(line).stdout(stdout.reopen()?).stderr(stderr.reopen()?).spawn()?;
            let line = format!("{}$ {line}", self.name);
            Ok(Background { cluster: self.cluster, line, child, stdout, stderr })
        };
        launch().unwrap_or_else(|error| panic!("running `{line}`: {error}"))
    }

    /// Submits a job that runs until told to end, or else the `--wrap` among the options.
    #[track_caller]
    pub fn sbatch(&self, options: &str) -> Output<'c> {
        let script = if options.contains("--wrap") { "" } else { "$QUOTA_SANDBOX/bin/until-told" };
        self.run(&format!("sbatch {options} {script}"))
    }

    /// `srun OPTIONS true`, to its end. For one that waits or stays, see [`start`](Self::start).
    #[track_caller]
    pub fn srun(&self, options: &str) -> Output<'c> {
        self.run(&format!("srun -v {options} true"))
    }

    /// `salloc OPTIONS true`, to its end.
    #[track_caller]
    pub fn salloc(&self, options: &str) -> Output<'c> {
        self.run(&format!("salloc {options} true"))
    }

    /// Runs `scontrol`.
    #[track_caller]
    pub fn scontrol(&self, arguments: &str) -> Output<'c> {
        self.run(&format!("scontrol {arguments}"))
    }

    /// Runs `squeue`.
    #[track_caller]
    pub fn squeue(&self, arguments: &str) -> Output<'c> {
        self.run(&format!("squeue {arguments}"))
    }

    /// Runs `squota`.
    #[track_caller]
    pub fn squota(&self, arguments: &str) -> Output<'c> {
        self.run(&format!("squota {arguments}"))
    }
}

/// A command that is still running. Dropping it ends it.
#[must_use = "dropping it ends the command"]
pub struct Background<'c> {
    cluster: &'c Cluster,
    line: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

fn contents(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}

impl<'c> Background<'c> {
    /// What it has printed so far, on both streams.
    pub fn text(&self) -> String {
        contents(&self.stdout) + &contents(&self.stderr)
    }

    /// Waits until it has named its job, as `salloc`, `srun -v` and an `srun` that has to wait do.
    #[track_caller]
    pub fn job(&self) -> Job<'c> {
        let what = format!("`{}` names its job", self.line);
        self.cluster.job(self.cluster.wait_for(&what, || job_id_in(&self.text())))
    }

    /// Whether it has yet to end.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().expect("waiting for our own child").is_none()
    }

    fn ends_within(&mut self, limit: Duration) -> bool {
        let start = Instant::now();
        while self.is_running() && start.elapsed() < limit {
            sleep((start.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(50)));
        }
        !self.is_running()
    }

    /// Waits for its end.
    #[track_caller]
    pub fn wait(mut self) -> Output<'c> {
        let ended = self.ends_within(PATIENCE);
        assert!(ended, "`{}` did not end:\n{}\n{}", self.line, self.text(), self.cluster.report());
        Output {
            cluster: self.cluster,
            line: self.line.clone(),
            code: self.child.wait().ok().and_then(|status| status.code()),
            stdout: contents(&self.stdout),
            stderr: contents(&self.stderr),
        }
    }
}

impl Drop for Background<'_> {
    fn drop(&mut self) {
        if self.is_running() {
            // Asked first, srun and salloc give up their jobs.
            let _ = kill(Pid::from_raw(self.child.id() as i32), Signal::SIGHUP);
            if !self.ends_within(Duration::from_secs(1)) {
                let _ = self.child.kill();
                let _ = self.child.wait();
            }
        }
    }
}
