//! A running cluster.

use std::collections::HashMap;
use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use nix::unistd::Pid;
use parking_lot::Mutex;

use crate::daemons::set_mode;
use crate::keeper::Keeper;
use crate::ports::Ports;
use crate::{Builder, Controller, Job, QueueEntry, User};

/// How long a command or a wait may take: generous, as many clusters share a few cores.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// What the plugin logs each time it has loaded a policy.
const POLICY_IN_FORCE: &str = "quota: policy in force";

/// A running cluster, which threads may share. Its folder holds `etc/` (`slurm.conf` and the
/// policy), `log/`, `state/` (`StateSaveLocation`) and `work/` (where commands run; anyone may write).
pub struct Cluster {
    // First, so that the daemons are gone before their ports are given up.
    pub(crate) keeper: Mutex<Keeper>,
    pub(crate) dir: PathBuf,
    pub(crate) ports: Ports,
    pub(crate) plan: Mutex<Builder>,
    pub(crate) daemons: Mutex<HashMap<String, Pid>>,
}

impl Cluster {
    /// The default cluster, to be changed and started.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// Starts the default cluster with this `quota.toml`.
    #[track_caller]
    pub fn with_policy(text: &str) -> Self {
        Self::builder().policy(text).start()
    }

    /// One of the cluster's users.
    pub fn user(&self, name: &str) -> User<'_> {
        User::new(self, name)
    }

    /// Whoever started the cluster, who is its SlurmUser: root, in the tests.
    pub fn admin(&self) -> User<'_> {
        let caller = self.plan.lock().accounts.caller.clone();
        self.user(&caller)
    }

    /// The primary slurmctld.
    pub fn controller(&self) -> Controller<'_> {
        Controller { cluster: self, is_backup: false }
    }

    /// The slurmctld of [`Builder::backup_controller`].
    pub fn backup(&self) -> Controller<'_> {
        Controller { cluster: self, is_backup: true }
    }

    /// The cluster's folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// A path in the cluster's folder, such as `etc/quota.toml`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// A file in the cluster's folder; empty if there is none.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    /// Replaces a file in the cluster's folder by rename, readable by all. Waits for nothing.
    pub fn write(&self, name: &str, text: &str) {
        let write = || -> anyhow::Result<()> {
            let draft = tempfile::NamedTempFile::new_in(self.path("run"))?.into_temp_path();
            fs::write(&draft, text)?;
            set_mode(&draft, 0o644)?;
            Ok(draft.persist(self.path(name))?)
        };
        write().unwrap_or_else(|error| panic!("writing {name}: {error:#}"));
    }

    /// Replaces `quota.toml`, and waits until the plugin has put it in force.
    #[track_caller]
    pub fn set_policy(&self, text: &str) {
        self.set_policy_file("quota.toml", text);
    }

    /// Likewise for `quota.json` or `quota.cfg`. It does not remove a policy of another name.
    #[track_caller]
    pub fn set_policy_file(&self, name: &str, text: &str) {
        self.expect_reload(|| self.write(&format!("etc/{name}"), text));
    }

    /// Does something that changes the policy, such as `squota rule set`, and waits until the
    /// plugin has put it in force.
    #[track_caller]
    pub fn expect_reload(&self, action: impl FnOnce()) {
        self.controller().expect_log(POLICY_IN_FORCE, action);
    }

    /// Rewrites Slurm's configuration and the user database, as in
    /// `cluster.change(|c| c.plugin(false).conf("MaxArraySize=10"))`. Users change at once; the rest
    /// awaits [`reconfigure`](Self::reconfigure) or a restart, and new nodes [`start_nodes`](Self::start_nodes).
    pub fn change(&self, edit: impl FnOnce(Builder) -> Builder) {
        let plan = self.plan.lock().clone();
        *self.plan.lock() = edit(plan);
        self.write_configuration();
    }

    /// `scontrol reconfigure`, returning once the controller answers again.
    #[track_caller]
    pub fn reconfigure(&self) {
        self.admin().scontrol("reconfigure").succeeded();
        self.wait_until("the controller answers", || self.admin().squeue("").success());
    }

    /// Waits until the changes made to jobs so far are on disk. The queue must not be empty.
    #[track_caller]
    pub fn wait_for_saved_state(&self) {
        // A file that is written just now may have been put together earlier.
        let after = SystemTime::now() + Duration::from_secs(1);
        let jobs = self.admin().run("squeue -h -t running -o %A && squeue -h -o %A").succeeded();
        let job = jobs.stdout.lines().next().expect("a job in the queue");
        self.wait_until("the jobs are saved", || {
            // Backfill starts jobs without asking for a save. An update does ask.
            self.admin().scontrol(&format!("update job={job} Comment=saved")).succeeded();
            let saved = fs::metadata(self.path("state/job_state")).and_then(|file| file.modified());
            saved.is_ok_and(|saved| saved >= after)
        });
    }

    /// The primary controller's log.
    pub fn log(&self) -> String {
        self.controller().log()
    }

    /// Slurm's own record of finished jobs, a line each. See [`Builder::completion_log`].
    pub fn completion_log(&self) -> String {
        self.read("log/jobcomp.log")
    }

    /// A job by any id that Slurm takes: `12`, `12_3` or `12+1`.
    pub fn job(&self, id: impl ToString) -> Job<'_> {
        Job { cluster: self, id: id.to_string() }
    }

    /// The unfinished jobs, with an entry for each array task.
    #[track_caller]
    pub fn queue(&self) -> Vec<QueueEntry> {
        QueueEntry::list(self, "--array")
    }

    /// How many of the unfinished jobs are in a state, such as `RUNNING`.
    #[track_caller]
    pub fn count(&self, state: &str) -> usize {
        self.queue().iter().filter(|job| job.state == state).count()
    }

    /// Tells every job to end: those running now, and later ones as soon as they start.
    pub fn let_jobs_end(&self) {
        self.write("told/all", "");
    }

    /// Cancels every job, and waits until the queue is empty.
    #[track_caller]
    pub fn cancel_all(&self) {
        self.wait_until("the queue is empty", || {
            self.admin().run("squeue -ho %F | sort -u | xargs -r scancel");
            self.queue().is_empty()
        });
    }

    /// Polls until `condition` holds, or fails with `what` and the cluster's [report](Self::report).
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        self.wait_for(what, || condition().then_some(()));
    }

    /// Polls until `probe` finds something, and returns that.
    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, probe: impl FnMut() -> Option<T>) -> T {
        self.wait_up_to(PATIENCE, what, probe)
    }

    /// [`wait_for`](Self::wait_for), with a time limit other than 90 s.
    #[track_caller]
    pub fn wait_up_to<T>(
        &self,
        limit: Duration,
        what: &str,
        mut probe: impl FnMut() -> Option<T>,
    ) -> T {
        let start = Instant::now();
        loop {
            if let Some(found) = probe() {
                return found;
            }
            assert!(start.elapsed() < limit, "gave up waiting until {what}\n{}", self.report());
            // Most probes run a command, so a long wait backs off.
            sleep(
                (start.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(250)),
            );
        }
    }

    /// The queue and the end of the controller's log, for a failure message.
    pub fn report(&self) -> String {
        let listening = |host| TcpStream::connect((host, self.ports.controller())).is_ok();
        let queue = if listening(Ipv4Addr::LOCALHOST) {
            let format = "JobArrayID:14,UserName:10,Partition:12,State:12,NumCPUs:6,NumNodes:6,Reason:36,admin_comment:60";
            let command = format!("timeout 10 squeue -t all -O {format} 2>&1 | head -40");
            let output = self.admin().command(&command).output();
            String::from_utf8_lossy(&output.map(|o| o.stdout).unwrap_or_default()).into_owned()
        } else {
            "the primary controller is not listening\n".to_owned()
        };
        // What it writes to the terminal is its log, plus any last words.
        let backup = self.tail("log/backup.out");
        let backup =
            if backup.is_empty() { backup } else { format!("\n--- backup's log\n{backup}") };
        format!("--- queue\n{queue}--- controller log\n{}{backup}", self.tail("log/slurmctld.out"))
    }

    pub(crate) fn tail(&self, name: &str) -> String {
        let text = self.read(name);
        let lines: Vec<_> = text.lines().collect();
        lines[lines.len().saturating_sub(40)..].join("\n")
    }
}
