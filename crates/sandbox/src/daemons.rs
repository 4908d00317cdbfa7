//! Lays out a cluster's folder and brings its daemons up.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, mkfifo};
use parking_lot::Mutex;

use crate::install::find_built;
use crate::keeper::{Keeper, is_alive};
use crate::ports::Ports;
use crate::slurm_conf::{GPU_FILES, gres_conf, slurm_conf};
use crate::{Builder, Cluster, built, slurm_prefix, slurm_version};

pub(crate) fn set_mode(path: &Path, mode: u32) -> Result<()> {
    Ok(fs::set_permissions(path, Permissions::from_mode(mode))?)
}

pub(crate) fn slurm_daemon(name: &str) -> String {
    slurm_prefix().join("sbin").join(name).display().to_string()
}

impl Cluster {
    pub(crate) fn start(plan: Builder) -> Result<Self> {
        let ports = Ports::claim()?;
        let folder = tempfile::Builder::new().prefix("slurm-sandbox-").tempdir()?;
        let keeper = Mutex::new(Keeper::start(folder.path())?);
        let (dir, daemons) = (folder.keep(), Mutex::default());
        let cluster = Self { keeper, dir, ports, daemons, plan: Mutex::new(plan.clone()) };

        cluster.lay_out(&plan).context("laying out its folder")?;
        cluster.write_configuration();
        cluster.write_munge_key()?;
        cluster.start_munge("munge");
        if plan.slurmdbd {
            cluster.start_database(&plan)?;
        }
        cluster.controller().start();
        if plan.backup {
            cluster.backup().start();
        }
        cluster.start_nodes();
        Ok(cluster)
    }

    fn lay_out(&self, plan: &Builder) -> Result<()> {
        set_mode(&self.dir, 0o755)?;
        for name in ["bin", "dev", "etc", "log", "plugins", "run", "spool", "state", "told", "work"]
        {
            fs::create_dir(self.path(name))?;
            set_mode(&self.path(name), if name == "work" { 0o1777 } else { 0o755 })?;
        }
        fs::create_dir(self.path("backup"))?;
        for name in ["gres.conf", "cgroup.conf"] {
            symlink(format!("../etc/{name}"), self.path(&format!("backup/{name}")))?;
        }
        for gpu in 0..GPU_FILES {
            symlink("/dev/null", self.path(&format!("dev/gpu{gpu}")))?;
        }
        mkfifo(&self.path("told/never"), Mode::empty())?;
        set_mode(&self.path("told/never"), 0o666)?;

        // Copies, because the cluster's users may not be able to read the checkout. `install` makes
        // them, as a file that we had open while another thread forked could not be run yet.
        let install = |from: &Path, to: &str| {
            let mut install = std::process::Command::new("install");
            anyhow::ensure!(
                install.arg(from).arg(self.path(to)).status()?.success(),
                "{install:?}"
            );
            Ok(())
        };
        self.write("run/until-told", include_str!("../scripts/until-told"));
        install(&self.path("run/until-told"), "bin/until-told")?;
        let name = "job_submit_quota.so";
        let plugin = plan.plugin_file.clone();
        let plugin =
            plugin.or_else(|| if plan.plugin { Some(built(name)) } else { find_built(name) });
        if let Some(plugin) = plugin {
            install(&plugin, "plugins/job_submit_quota.so")?;
        }
        if let Some(squota) = find_built("squota") {
            install(&squota, "bin/squota")?;
        }
        if plan.spank {
            install(&built("spank_quota.so"), "plugins/spank_quota.so")?;
            self.write("etc/plugstack.conf", "optional spank_quota.so\n");
        }

        // Slurm listens on the address of the host's name, so this is what keeps it on loopback.
        let nodes: String = (1..=Ports::MAX_NODES).map(|node| format!(" n{node}")).collect();
        self.write("etc/hosts", &format!("127.0.0.1 sandbox localhost{nodes}\n127.0.0.2 backup\n"));
        if slurm_version() >= (23, 11) {
            let plugin = if slurm_version() >= (24, 5) { "disabled" } else { "cgroup/v1" };
            self.write("etc/cgroup.conf", &format!("CgroupPlugin={plugin}\n"));
        }
        for (name, text) in &plan.files {
            self.write(&format!("etc/{name}"), text);
        }
        Ok(())
    }

    pub(crate) fn expand(&self, text: &str) -> String {
        text.replace("$D", &self.dir.display().to_string())
    }

    pub(crate) fn write_configuration(&self) {
        let plan = self.plan.lock();
        let write = |name: &str, text: String| self.write(name, &self.expand(&text));
        let conf = slurm_conf(&plan, &self.ports, "slurmctld");
        // Each node has its own munged: a shared one would take a job's credential for a replay
        // when a second node presents it.
        for (node, _) in plan.each_node().filter(|_| plan.slurmd) {
            let conf = conf.replace("munge.socket", &format!("munge-{node}.socket"));
            write(&format!("etc/{node}.conf"), conf);
        }
        write("etc/slurm.conf", conf);
        if plan.backup {
            write(plan.backup_conf, slurm_conf(&plan, &self.ports, "backup"));
        }
        write("etc/gres.conf", gres_conf(&plan));
        write("etc/passwd", plan.accounts.passwd_file("$D/work"));
        write("etc/group", plan.accounts.group_file());
    }

    /// The whole environment of a process that belongs to this cluster.
    pub fn environment(&self) -> BTreeMap<String, String> {
        let path = format!("$D/bin:{}/bin:/usr/bin:/bin:/usr/sbin", slurm_prefix().display());
        [
            ("PATH", path.as_str()),
            ("HOME", "$D/work"),
            ("LANG", "C.UTF-8"),
            ("SLURM_CONF", "$D/etc/slurm.conf"),
            ("QUOTA_SANDBOX", "$D"),
            ("LD_PRELOAD", "libnss_wrapper.so"),
            ("NSS_WRAPPER_PASSWD", "$D/etc/passwd"),
            ("NSS_WRAPPER_GROUP", "$D/etc/group"),
            ("NSS_WRAPPER_HOSTS", "$D/etc/hosts"),
            ("NSS_WRAPPER_HOSTNAME", "sandbox"),
        ]
        .map(|(name, value)| (name.to_owned(), self.expand(value)))
        .into()
    }

    /// Starts a daemon under the keeper. `argv` may begin with more `NAME=value` words.
    pub(crate) fn spawn(&self, name: &str, argv: &[&str]) -> Pid {
        let mut command = vec!["env".to_owned()];
        command.extend(self.environment().iter().map(|(name, value)| format!("{name}={value}")));
        command.extend(argv.iter().map(|word| self.expand(word)));
        let pid = self.keeper.lock().spawn(name, &command);
        let pid = pid.unwrap_or_else(|error| panic!("starting {name}: {error:#}"));
        self.daemons.lock().insert(name.to_owned(), pid);
        pid
    }

    /// Waits for a daemon that was just started, but not for one that has died.
    pub(crate) fn wait_for_daemon(&self, name: &str, mut ready: impl FnMut() -> bool) {
        let pid = self.daemons.lock()[name];
        self.wait_until(&format!("{name} is ready"), || {
            assert!(is_alive(pid), "{name} died:\n{}", self.tail(&format!("log/{name}.out")));
            ready()
        });
    }

    fn write_munge_key(&self) -> Result<()> {
        let mut key = [0; 128];
        fs::File::open("/dev/urandom")?.read_exact(&mut key)?;
        fs::create_dir(self.path("munge"))?;
        set_mode(&self.path("munge"), 0o700)?;
        fs::write(self.path("munge/key"), key)?;
        set_mode(&self.path("munge/key"), 0o600)
    }

    fn start_munge(&self, name: &str) {
        let command = format!(
            "munged --foreground --force --key-file=$D/munge/key --seed-file=$D/munge/{name}.seed \
             --socket=$D/run/{name}.socket --pid-file=$D/run/{name}.pid"
        );
        self.spawn(name, &command.split(' ').collect::<Vec<_>>());
        self.wait_for_daemon(name, || self.path(&format!("run/{name}.pid")).exists());
    }

    /// Starts slurmd on each node that has none yet, and waits until the controller knows it.
    pub fn start_nodes(&self) {
        let plan = self.plan.lock().clone();
        let nodes = plan.each_node().map(|(name, _)| name).filter(|_| plan.slurmd);
        let new: Vec<_> = nodes.filter(|name| !self.daemons.lock().contains_key(name)).collect();
        for node in &new {
            self.start_munge(&format!("munge-{node}"));
            let conf = format!("SLURM_CONF=$D/etc/{node}.conf");
            self.spawn(node, &[&conf, &slurm_daemon("slurmd"), "-D", "-N", node]);
        }
        for node in &new {
            self.wait_for_daemon(node, || {
                let shown = self.admin().scontrol(&format!("show node {node}")).stdout;
                let registered = shown.contains("Version=") && !shown.contains("NOT_RESPONDING");
                assert!(!shown.contains("INVALID_REG"), "{node} is misconfigured:\n{shown}");
                registered
            });
        }
    }
}
