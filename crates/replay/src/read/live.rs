//! History straight from slurmdbd, through `sacct` and `sacctmgr`.

use std::io::{self, Read, Seek};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{env, fs};

use quota_policy::Map;
use quota_policy::policy::Policy;
use quota_protocol::plain;

use super::columns::FORMAT;
use crate::{Error, History, Progress};

/// What to ask `sacct` for. Times are in Slurm's spelling.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sacct {
    /// The default is 30 days ago.
    pub since: Option<String>,
    pub until: Option<String>,
    /// The default is this host's.
    pub cluster: Option<String>,
    /// Only job steps tell which jobs were interactive, and they make the query slower.
    pub steps: bool,
}

impl Sacct {
    pub fn needs_steps(policy: &Policy) -> bool {
        policy.subsets.values().any(|it| it.filter.interactive.is_some())
    }
}

impl History {
    pub fn from_sacct(query: &Sacct, progress: &mut dyn FnMut(Progress)) -> Result<Self, Error> {
        let failed = |cause| Error::Whole { name: "sacct".into(), cause };
        let unreadable = |cause| Error::Unreadable { name: "sacct's output".into(), cause };
        // Slurm's commands would wait a minute for the file to appear.
        if let Some(file) = env::var_os("SLURM_CONF").filter(|file| !file.is_empty()) {
            fs::metadata(&file)
                .map_err(|it| failed(format!("SLURM_CONF names {}: {it}", file.display())))?;
        }
        let mut sacct = Command::new("sacct");
        sacct.args([
            "--allusers",
            "--duplicates",
            "--parsable2",
            "--noconvert",
            "--format",
            FORMAT,
        ]);
        sacct.arg(format!("--starttime={}", query.since.as_deref().unwrap_or("now-30days")));
        sacct.arg(format!("--endtime={}", query.until.as_deref().unwrap_or("now")));
        sacct.args((!query.steps).then_some("--allocations"));
        // In a federation, the default may be the jobs of all its clusters.
        sacct.arg(query.cluster.as_ref().map_or("--local".into(), |it| format!("--clusters={it}")));
        // Seconds since the epoch need no time zone.
        sacct.env("SLURM_TIME_FORMAT", "%s");
        // A file cannot fill up, as a pipe would while we read the other.
        let mut complaints = tempfile::tempfile().map_err(unreadable)?;
        sacct.stdin(Stdio::null()).stdout(Stdio::piped());
        sacct.stderr(complaints.try_clone().map_err(unreadable)?);
        let mut child =
            sacct.spawn().map_err(|it| failed(format!("cannot run it: {it}; {FROM}")))?;

        let output =
            child.stdout.take().ok_or_else(|| unreadable(io::ErrorKind::BrokenPipe.into()))?;
        let history = Self::from_reader("sacct", output, progress);
        let status = child.wait().map_err(unreadable)?;
        let mut said = Vec::new();
        complaints.rewind().and_then(|()| complaints.read_to_end(&mut said)).map_err(unreadable)?;
        let said = String::from_utf8_lossy(&said);
        let lines: Vec<_> = said
            .lines()
            .map(|it| it.trim_start_matches("sacct: ").trim_start_matches("error: "))
            .collect();
        match history {
            // sacct may then have died of our closing its output.
            Err(fault @ Error::Line { .. }) if lines.is_empty() => Err(fault),
            _ if said.contains("accounting storage is disabled") => {
                Err(failed(format!("this cluster has no slurmdbd; {FROM}")))
            }
            // sacct reports some failures of the database, and still exits with 0.
            _ if said.contains("error: ") || (!status.success() && !lines.is_empty()) => {
                Err(failed(lines.join("; ")))
            }
            _ if !status.success() => Err(failed(format!("it ended with {status}"))),
            // sacct says nothing of a cluster that it does not know, nor of jobs that it hides.
            Err(Error::Whole { mut cause, .. }) => {
                if let Some(name) = &query.cluster {
                    cause += &format!("; is {} the cluster's name?", plain(name));
                }
                cause.extend(may_hide_jobs().then_some(" (PrivateData may hide jobs from you)"));
                Err(failed(cause))
            }
            history => {
                Ok(Self { parents: parents(query), is_partial: may_hide_jobs(), ..history? })
            }
        }
    }
}

const FROM: &str = "--from takes a jobcomp/filetxt log, or saved `sacct -P` output";

/// It is slurmdbd's own `PrivateData` that counts, which is listed after the controller's.
fn may_hide_jobs() -> bool {
    let is_private = || {
        let output = Command::new("sacctmgr").args(["show", "config"]).output().ok()?;
        let text = String::from_utf8_lossy(&output.stdout);
        Some(text.lines().rfind(|line| line.starts_with("PrivateData"))?.contains("jobs"))
    };
    !nix::unistd::getuid().is_root() && is_private() == Some(true)
}

/// `None` if slurmdbd does not say, which the report then notes.
fn parents(query: &Sacct) -> Option<Map<Arc<str>, Arc<str>>> {
    let mut sacctmgr = Command::new("sacctmgr");
    sacctmgr.args([
        "--noheader",
        "--parsable2",
        "show",
        "associations",
        "format=Account,ParentName,User",
    ]);
    sacctmgr.args(query.cluster.iter().map(|name| format!("cluster={name}")));
    let output = sacctmgr.stdin(Stdio::null()).output().ok().filter(|it| it.status.success())?;
    let text = String::from_utf8_lossy(&output.stdout);
    // An account's own association has no user.
    let pairs = text
        .lines()
        .filter_map(|line| line.strip_suffix('|')?.split_once('|'))
        .filter(|it| !it.1.is_empty());
    Some(pairs.map(|(account, parent)| (account.into(), parent.into())).collect())
}
