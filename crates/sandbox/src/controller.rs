//! Starting, stopping and watching one slurmctld.

use std::net::{Ipv4Addr, TcpStream};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::Cluster;
use crate::daemons::slurm_daemon;
use crate::keeper::is_alive;

/// The primary slurmctld or its backup.
#[derive(Clone, Copy)]
pub struct Controller<'c> {
    pub(crate) cluster: &'c Cluster,
    pub(crate) is_backup: bool,
}

impl Controller<'_> {
    fn name(&self) -> &'static str {
        if self.is_backup { "backup" } else { "slurmctld" }
    }

    /// Starts it on the saved state, and waits until it answers.
    pub fn start(&self) {
        self.spawn();
        let host = Ipv4Addr::new(127, 0, 0, if self.is_backup { 2 } else { 1 });
        let address = (host, self.cluster.ports.controller());
        // Slurm's clients sleep for a second after a refused connection.
        self.cluster.wait_for_daemon(self.name(), || TcpStream::connect(address).is_ok());
        let role = if self.is_backup { "(backup" } else { "(primary" };
        self.cluster.wait_for_daemon(self.name(), || {
            let ping = self.cluster.admin().scontrol("ping").stdout;
            ping.lines().any(|line| line.contains(role) && line.ends_with("UP"))
        });
    }

    /// Starts it, and does not wait.
    pub fn spawn(&self) {
        let plan = self.cluster.plan.lock().clone();
        let mut argv = Vec::new();
        if self.is_backup {
            argv.push(format!("SLURM_CONF=$D/{}", plan.backup_conf));
            argv.push("NSS_WRAPPER_HOSTNAME=backup".to_owned());
        }
        argv.extend(plan.controller_env.iter().map(|(name, value)| match name.as_str() {
            "LD_PRELOAD" => format!("{name}={value} libnss_wrapper.so"),
            _ => format!("{name}={value}"),
        }));
        argv.extend(plan.wrapper);
        argv.extend([slurm_daemon("slurmctld"), "-D".to_owned()]);
        self.cluster.spawn(self.name(), &argv.iter().map(String::as_str).collect::<Vec<_>>());
    }

    /// Its process id. From Slurm 23.11 that changes with each reconfigure.
    pub fn pid(&self) -> i32 {
        let written = self.cluster.read(&format!("run/{}.pid", self.name()));
        written.trim().parse().unwrap_or_else(|_| self.cluster.daemons.lock()[self.name()].as_raw())
    }

    /// Whether the process exists.
    pub fn is_running(&self) -> bool {
        is_alive(Pid::from_raw(self.pid()))
    }

    fn end(&self, signal: Signal) {
        let pid = Pid::from_raw(self.pid());
        assert!(is_alive(pid), "{} has already died\n{}", self.name(), self.cluster.report());
        kill(pid, signal).expect("signalling our own slurmctld");
        self.cluster.wait_until("slurmctld has ended", || !is_alive(pid));
        let _ = std::fs::remove_file(self.cluster.path(&format!("run/{}.pid", self.name())));
    }

    /// Shuts it down in good order, saving its state.
    pub fn stop(&self) {
        self.end(Signal::SIGTERM);
    }

    /// `kill -9`. Jobs that Slurm has not saved yet are lost: see [`Cluster::wait_for_saved_state`].
    pub fn kill(&self) {
        self.end(Signal::SIGKILL);
    }

    /// Stops it and starts it again.
    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    /// Its whole log, across restarts.
    pub fn log(&self) -> String {
        self.cluster.read(&format!("log/{}.log", self.name()))
    }

    /// Waits until the log contains `text`, and returns the last line that does.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        self.expect_log_from(0, text)
    }

    /// Does something, then waits for a *new* log line that contains `text`, and returns it.
    #[track_caller]
    pub fn expect_log(&self, text: &str, action: impl FnOnce()) -> String {
        let seen = self.log().len();
        action();
        self.expect_log_from(seen, text)
    }

    #[track_caller]
    fn expect_log_from(&self, offset: usize, text: &str) -> String {
        self.cluster.wait_for(&format!("the log says {text:?}"), || {
            self.log().get(offset..)?.lines().rfind(|line| line.contains(text)).map(String::from)
        })
    }
}
