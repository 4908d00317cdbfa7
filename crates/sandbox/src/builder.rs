//! What a cluster is to be like.

use std::path::PathBuf;

use crate::Cluster;
use crate::accounts::Accounts;

/// Describes a cluster. The [crate's page](crate) gives the defaults.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(crate) files: Vec<(String, String)>,
    pub(crate) conf: Vec<String>,
    pub(crate) nodes: Vec<(usize, String)>,
    pub(crate) partitions: Vec<String>,
    pub(crate) accounts: Accounts,
    pub(crate) plugin: bool,
    pub(crate) plugin_file: Option<PathBuf>,
    pub(crate) plugins_before: Vec<String>,
    pub(crate) spank: bool,
    pub(crate) slurmdbd: bool,
    pub(crate) backup: bool,
    pub(crate) backup_conf: &'static str,
    pub(crate) slurmd: bool,
    pub(crate) wrapper: Vec<String>,
    pub(crate) controller_env: Vec<(String, String)>,
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

impl Builder {
    pub(crate) fn new() -> Self {
        Self {
            files: Vec::new(),
            conf: Vec::new(),
            nodes: vec![(4, "CPUs=8 RealMemory=16000 TmpDisk=10000 Gres=gpu:a100:2".into())],
            partitions: owned(&["batch Nodes=ALL Default=YES", "gpu Nodes=ALL"]),
            accounts: Accounts::new(),
            plugin: true,
            plugin_file: None,
            plugins_before: Vec::new(),
            spank: false,
            slurmdbd: false,
            backup: false,
            backup_conf: "etc/backup.conf",
            slurmd: true,
            wrapper: Vec::new(),
            controller_env: Vec::new(),
        }
    }

    /// The text of `quota.toml`. Without one the cluster has no policy file.
    pub fn policy(self, text: &str) -> Self {
        self.file("quota.toml", text)
    }

    /// Any file beside `slurm.conf`, such as `quota.cfg`, `quota.json` or `job_submit.lua`.
    pub fn file(mut self, name: &str, text: &str) -> Self {
        self.files.push((name.to_owned(), text.to_owned()));
        self
    }

    /// Lines of `slurm.conf`. `Key=value` replaces the key's line, `Key+=value` adds to its
    /// comma-separated list, and `Key=` removes it. `$D` stands for the cluster's folder.
    pub fn conf(mut self, lines: &str) -> Self {
        self.conf.extend(lines.lines().map(str::trim).filter(|l| !l.is_empty()).map(String::from));
        self
    }

    /// Replaces the nodes: how many of each kind, named `n1`, `n2`... in order. For example
    /// `&[(2, "CPUs=4 RealMemory=8000"), (1, "Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=64000 Gres=gpu:4")]`.
    pub fn nodes(mut self, kinds: &[(usize, &str)]) -> Self {
        self.nodes = kinds.iter().map(|&(count, kind)| (count, kind.to_owned())).collect();
        self
    }

    /// Replaces the partitions, each given as what follows `PartitionName=`. For example
    /// `&["short Nodes=n[1-2] Default=YES MaxTime=60", "long Nodes=ALL"]`.
    pub fn partitions(mut self, partitions: &[&str]) -> Self {
        self.partitions = owned(partitions);
        self
    }

    /// The select plugin and its parameters: `("cons_tres", "CR_Core")`, `("linear", "")`.
    pub fn select(self, plugin: &str, parameters: &str) -> Self {
        self.conf(&format!("SelectType=select/{plugin}\nSelectTypeParameters={parameters}"))
    }

    /// Adds a user, or changes a default one. The first group is the primary one.
    pub fn user(mut self, name: &str, groups: &[&str]) -> Self {
        self.accounts.set(name, groups);
        self
    }

    /// Whether `JobSubmitPlugins` lists `quota`. It does by default.
    pub fn plugin(mut self, enabled: bool) -> Self {
        self.plugin = enabled;
        self
    }

    /// Loads this file as `job_submit_quota.so`, for instance [`crate::faulty_plugin`].
    pub fn plugin_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.plugin_file = Some(path.into());
        self
    }

    /// Lists one of Slurm's job_submit plugins, such as `lua`, before ours.
    pub fn plugin_before(mut self, name: &str) -> Self {
        self.plugins_before.push(name.to_owned());
        self
    }

    /// Lists `spank_quota.so` in `plugstack.conf`.
    pub fn spank(mut self) -> Self {
        self.spank = true;
        self
    }

    /// Runs slurmdbd and MariaDB; the cluster is called `sandbox` there. Nothing is enforced
    /// without `conf("AccountingStorageEnforce=limits")`. See [`Cluster::sacctmgr`].
    pub fn slurmdbd(mut self) -> Self {
        self.slurmdbd = true;
        self
    }

    /// Runs a second controller, which takes over after 5 s of silence. See [`Cluster::backup`].
    pub fn backup_controller(mut self) -> Self {
        self.backup = true;
        self.conf("SlurmctldTimeout=5")
    }

    /// Likewise, with `backup/` for its configuration folder, where there is no policy at first.
    pub fn backup_with_own_folder(mut self) -> Self {
        self.backup_conf = "backup/slurm.conf";
        self.backup_controller()
    }

    /// Has Slurm log each finished job. See [`Cluster::completion_log`].
    pub fn completion_log(self) -> Self {
        self.conf("JobCompType=jobcomp/filetxt\nJobCompLoc=$D/log/jobcomp.log")
    }

    /// Runs no slurmd, so there may be any number of nodes, but no job can run.
    pub fn without_slurmd(mut self) -> Self {
        self.slurmd = false;
        self
    }

    /// Runs slurmctld under a command, such as `&["valgrind", "--log-file=$D/log/valgrind"]`.
    pub fn controller_wrapper(mut self, command: &[&str]) -> Self {
        self.wrapper = owned(command);
        self
    }

    /// Sets a variable for slurmctld, with `$D` for the cluster's folder.
    /// An `LD_PRELOAD` goes in front of `libnss_wrapper`.
    pub fn controller_env(mut self, name: &str, value: &str) -> Self {
        self.controller_env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Starts the cluster, and returns once the controller answers and every node is up.
    #[track_caller]
    pub fn start(self) -> Cluster {
        match Cluster::start(self) {
            Ok(cluster) => cluster,
            Err(error) => panic!("the cluster did not start: {error:#}"),
        }
    }

    /// Each node's name and definition.
    pub(crate) fn each_node(&self) -> impl Iterator<Item = (String, &str)> {
        let kinds = self.nodes.iter().flat_map(|(count, kind)| std::iter::repeat_n(kind, *count));
        kinds.enumerate().map(|(index, kind)| (format!("n{}", index + 1), kind.as_str()))
    }
}
