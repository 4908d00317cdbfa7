//! What a command printed, and assertions about it.

use std::fmt;

use crate::{Cluster, Job};

/// A finished command. Assertions return it, so they chain; one that fails shows the command, its
/// output and the cluster's [report](Cluster::report).
#[derive(Clone)]
pub struct Output<'c> {
    pub(crate) cluster: &'c Cluster,
    pub(crate) line: String,
    /// The exit code; none if a signal ended it.
    pub code: Option<i32>,
    /// Standard output.
    pub stdout: String,
    /// Standard error, where Slurm prints the plugin's messages.
    pub stderr: String,
}

/// The id in the first line that sbatch, salloc or srun prints about its own job.
pub(crate) fn job_id_in(text: &str) -> Option<u32> {
    const LEADS: [&str; 6] = [
        "Submitted batch job ",
        " job allocation ",
        "srun: job ",
        "srun: jobid ",
        "StepId=",
        "sbatch: Job ",
    ];
    text.lines().find_map(|line| {
        LEADS.iter().find_map(|lead| {
            line.split_once(lead)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
        })
    })
}

impl<'c> Output<'c> {
    /// Whether it exited with 0.
    pub fn success(&self) -> bool {
        self.code == Some(0)
    }

    /// Both streams.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    fn expect(self, holds: bool, expected: &str) -> Self {
        assert!(holds, "expected {expected}\n{self}\n{}", self.cluster.report());
        self
    }

    /// Asserts that it exited with 0.
    #[track_caller]
    pub fn succeeded(self) -> Self {
        let success = self.success();
        self.expect(success, "success")
    }

    /// Asserts that it did not exit with 0.
    #[track_caller]
    pub fn failed(self) -> Self {
        let success = self.success();
        self.expect(!success, "failure")
    }

    /// Asserts that it printed `text`, on either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let said = self.text().contains(text);
        self.expect(said, &format!("to read {text:?}"))
    }

    /// Asserts that it did not print `text`.
    #[track_caller]
    pub fn does_not_say(self, text: &str) -> Self {
        let said = self.text().contains(text);
        self.expect(!said, &format!("not to read {text:?}"))
    }

    /// Asserts that a submission succeeded, and returns its job.
    #[track_caller]
    pub fn accepted(self) -> Job<'c> {
        let id = job_id_in(&self.text()).or_else(|| self.stdout.trim().parse().ok());
        let output = self.succeeded().expect(id.is_some(), "a job id");
        output.cluster.job(id.unwrap_or_default())
    }

    /// Asserts that a submission succeeded, and waits until its job is running.
    #[track_caller]
    pub fn runs(self) -> Job<'c> {
        self.accepted().wait_for_state("RUNNING").clone()
    }

    /// Asserts that a submission succeeded, and waits until its job shows `reason`.
    #[track_caller]
    pub fn waits_with(self, reason: &str) -> Job<'c> {
        self.accepted().wait_for_reason(reason).clone()
    }

    /// Asserts that it failed with exactly this token: `QuotaUserJobs` is not `QuotaUserJobsSoft`.
    #[track_caller]
    pub fn refused(self, token: &str) -> Self {
        let named = self.text().split(|c: char| !c.is_alphanumeric()).any(|word| word == token);
        self.failed().expect(named, &format!("a refusal with {token}"))
    }
}

impl fmt::Display for Output<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let code = self.code.map_or("by a signal".into(), |code| code.to_string());
        write!(f, "{}\n{}[exit {code}]", self.line, self.text())
    }
}

impl fmt::Debug for Output<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
