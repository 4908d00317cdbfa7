//! The text of Slurm's configuration files. `$D` is the cluster's folder.

use crate::ports::Ports;
use crate::{Builder, slurm_plugin_dir};

const DEFAULTS: &str = "\
ClusterName=sandbox
AuthType=auth/munge
AuthInfo=socket=$D/run/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$D/state
SlurmdSpoolDir=$D/spool/%n
SlurmdPidFile=$D/run/%n.pid
SlurmdLogFile=$D/log/%n.log
PlugStackConfig=$D/etc/plugstack.conf
SlurmdParameters=config_overrides
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
DebugFlags=NO_CONF_HASH
ReturnToService=2
KillWait=2
GresTypes=gpu
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1";

/// Slurm wants a device file for each GPU; `dev/` has this many stand-ins.
pub(crate) const GPU_FILES: usize = 16;

struct Lines(Vec<String>);

impl Lines {
    fn set(&mut self, line: &str) {
        let (key, value) = line.split_once('=').unwrap_or((line, ""));
        let (key, adds) = key.strip_suffix('+').map_or((key, false), |key| (key, true));
        let repeats = ["NodeName", "PartitionName", "NodeSet", "DownNodes"].contains(&key);
        let has_key = |old: &String| old.split('=').next().unwrap_or("").eq_ignore_ascii_case(key);
        let old = self.0.iter().position(has_key).filter(|_| !repeats).map(|at| self.0.remove(at));
        match old {
            Some(old) if adds => self.0.push(format!("{old},{value}")),
            _ if line.ends_with('=') => {}
            _ if adds => self.0.push(format!("{key}={value}")),
            _ => self.0.push(line.to_owned()),
        }
    }
}

/// `controller` names the log and pid files, the one thing in which a backup's copy differs.
pub(crate) fn slurm_conf(plan: &Builder, ports: &Ports, controller: &str) -> String {
    let mut lines = Lines(DEFAULTS.lines().map(String::from).collect());
    let caller = &plan.accounts.caller;
    let mut plugins = plan.plugins_before.clone();
    plugins.extend(plan.plugin.then(|| "quota".to_owned()));
    let mut settings = vec![
        format!("SlurmUser={caller}"),
        format!("SlurmdUser={caller}"),
        format!("SlurmctldPort={}", ports.controller()),
        format!("SlurmctldPidFile=$D/run/{controller}.pid"),
        format!("SlurmctldLogFile=$D/log/{controller}.log"),
        format!("PluginDir=$D/plugins:{}", slurm_plugin_dir().display()),
        format!("JobSubmitPlugins={}", plugins.join(",")),
    ];
    if plan.slurmdbd {
        settings.extend([
            "AccountingStorageType=accounting_storage/slurmdbd".into(),
            "AccountingStorageHost=127.0.0.1".into(),
            "AccountingStoragePass=$D/run/munge.socket".into(),
            format!("AccountingStoragePort={}", ports.database()),
        ]);
    }
    if !plan.slurmd {
        // Never pinged, the nodes are never marked down.
        settings.push("SlurmdTimeout=0".into());
    }
    settings.iter().chain(&plan.conf).for_each(|line| lines.set(line));

    let mut text = vec!["SlurmctldHost=sandbox(127.0.0.1)".to_owned()];
    text.extend(plan.backup.then(|| "SlurmctldHost=backup(127.0.0.2)".to_owned()));
    text.extend(lines.0);
    text.extend(node_lines(plan, ports));
    text.extend(plan.partitions.iter().map(|partition| format!("PartitionName={partition}")));
    text.join("\n") + "\n"
}

fn node_lines(plan: &Builder, ports: &Ports) -> Vec<String> {
    if plan.slurmd {
        let line = |(index, (name, kind))| {
            format!("NodeName={name} NodeAddr=127.0.0.1 Port={} {kind}", ports.node(index))
        };
        return plan.each_node().enumerate().map(line).collect();
    }
    // Every command reads this file, so thousands of nodes go in ranges, as at a real site.
    let (mut lines, mut last) = (Vec::new(), 0);
    for (count, kind) in &plan.nodes {
        for done in (0..*count).step_by(250) {
            let (size, port) = ((count - done).min(250), ports.node(0));
            let names = format!("n[{}-{}]", last + 1, last + size);
            let addresses =
                format!("127.{}.{}.[1-{size}]", 1 + lines.len() / 256, lines.len() % 256);
            lines.push(format!("NodeName={names} NodeAddr={addresses} Port={port} {kind}"));
            last += size;
        }
    }
    lines
}

pub(crate) fn gres_conf(plan: &Builder) -> String {
    if let Some((_, own)) = plan.files.iter().find(|(name, _)| name == "gres.conf") {
        return own.clone();
    }
    let mut text = String::new();
    for (node, kind) in plan.each_node().filter(|_| plan.slurmd) {
        let gres = kind.split_whitespace().filter_map(|word| word.strip_prefix("Gres="));
        let mut first = 0;
        for gpus in gres.flat_map(|list| list.split(',')).filter_map(|g| g.strip_prefix("gpu:")) {
            let (model, count) = match gpus.split_once(':') {
                Some((model, count)) => (format!(" Type={model}"), count),
                None => (String::new(), gpus),
            };
            let count: usize = count.parse().unwrap_or_else(|_| panic!("no GPU count in {kind}"));
            let last = first + count - 1;
            assert!(last < GPU_FILES, "a node has at most {GPU_FILES} GPUs");
            text += &format!("NodeName={node} Name=gpu{model} File=$D/dev/gpu[{first}-{last}]\n");
            first += count;
        }
    }
    text
}

pub(crate) fn slurmdbd_conf(plan: &Builder, ports: &Ports) -> String {
    format!(
        "AuthType=auth/munge
AuthInfo=socket=$D/run/munge.socket
CommunicationParameters=NoInAddrAny
DbdHost=sandbox
DbdAddr=127.0.0.1
DbdPort={port}
SlurmUser={caller}
PidFile=$D/run/slurmdbd.pid
LogFile=$D/log/slurmdbd.log
PluginDir={plugins}
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser={caller}
",
        port = ports.database(),
        caller = plan.accounts.caller,
        plugins = slurm_plugin_dir().display(),
    )
}
