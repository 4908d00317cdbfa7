//! Following a job, as the administrator sees it.

use std::{fmt, fs};

use crate::Cluster;

/// A job, an array or an array task. It displays as its id. Of a whole array, the look-ups
/// describe the record that Slurm lists first, which is that of the pending tasks if there are any.
#[derive(Clone)]
pub struct Job<'c> {
    pub(crate) cluster: &'c Cluster,
    /// Its id, as Slurm's commands take it.
    pub id: String,
}

/// A line of `squeue`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueEntry {
    /// `12`, `12_3` or `12+1`.
    pub id: String,
    /// The owner's name.
    pub user: String,
    /// One partition, or a list while it is pending.
    pub partition: String,
    /// `PENDING`, `RUNNING`, `COMPLETING`...
    pub state: String,
    /// The REASON column, such as `None`, `Resources` or `QuotaUserJobs`.
    pub reason: String,
}

impl QueueEntry {
    #[track_caller]
    pub(crate) fn list(cluster: &Cluster, options: &str) -> Vec<Self> {
        let listing = cluster.admin().squeue(&format!("-h -a -o '%i|%u|%P|%T|%r' {options}"));
        let parse = |line: &str| {
            let mut columns = line.splitn(5, '|').map(String::from);
            let mut next = || columns.next().unwrap_or_default();
            Self { id: next(), user: next(), partition: next(), state: next(), reason: next() }
        };
        listing.succeeded().stdout.lines().map(parse).collect()
    }
}

impl<'c> Job<'c> {
    /// One task of this array.
    pub fn task(&self, index: u32) -> Job<'c> {
        self.cluster.job(format!("{self}_{index}"))
    }

    /// One component of this heterogeneous job.
    pub fn component(&self, offset: u32) -> Job<'c> {
        self.cluster.job(format!("{self}+{offset}"))
    }

    /// Its entries in `squeue`, finished ones too: one for each task or component.
    #[track_caller]
    pub fn entries(&self) -> Vec<QueueEntry> {
        QueueEntry::list(self.cluster, &format!("--array -t all -j {self}"))
    }

    #[track_caller]
    fn entry(&self) -> QueueEntry {
        let first = self.entries().into_iter().next();
        first.unwrap_or_else(|| panic!("there is no job {self}\n{}", self.cluster.report()))
    }

    /// `PENDING`, `RUNNING`, `COMPLETED`...
    #[track_caller]
    pub fn state(&self) -> String {
        self.entry().state
    }

    /// Its REASON in `squeue`.
    #[track_caller]
    pub fn reason(&self) -> String {
        self.entry().reason
    }

    /// A field of `scontrol show job`, such as `NumNodes` or `AdminComment`; empty if not shown.
    #[track_caller]
    pub fn field(&self, name: &str) -> String {
        let shown = self.cluster.admin().scontrol(&format!("show job {self}")).succeeded().stdout;
        let record = shown.split("\n\n").next().unwrap_or_default();
        let lead = format!("{name}=");
        let value = if name.ends_with("Comment") {
            // Free text, which has a line to itself.
            record.lines().find_map(|line| line.trim().strip_prefix(&lead))
        } else {
            record.split_whitespace().find_map(|word| word.strip_prefix(&lead))
        };
        value.unwrap_or_default().to_owned()
    }

    /// Waits until it is in `state`.
    #[track_caller]
    pub fn wait_for_state(&self, state: &str) -> &Self {
        self.cluster.wait_until(&format!("job {self} is {state}"), || self.state() == state);
        self
    }

    /// Waits until its REASON is `reason`.
    #[track_caller]
    pub fn wait_for_reason(&self, reason: &str) -> &Self {
        self.cluster.wait_until(&format!("job {self} shows {reason}"), || self.reason() == reason);
        self
    }

    /// Waits until it has ended, in whatever way, with all its tasks and components.
    #[track_caller]
    pub fn wait_for_end(&self) -> &Self {
        self.cluster.wait_until(&format!("job {self} has ended"), || {
            QueueEntry::list(self.cluster, &format!("-j {self}")).is_empty()
        });
        self
    }

    /// Waits until it runs, tells it to end, and waits until it has. Finish an array
    /// [task](Self::task) by task.
    #[track_caller]
    pub fn finish(&self) {
        self.wait_for_state("RUNNING");
        let signal = format!("told/{}", self.field("JobId"));
        self.cluster.write(&signal, "");
        self.wait_for_end();
        // If it is requeued, it runs until told again.
        let _ = fs::remove_file(self.cluster.path(&signal));
    }

    /// Cancels it, and waits until it has ended.
    #[track_caller]
    pub fn cancel(&self) {
        self.cluster.admin().run(&format!("scancel {self}")).succeeded();
        self.wait_for_end();
    }
}

impl fmt::Display for Job<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.id)
    }
}

impl fmt::Debug for Job<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "job {self}")
    }
}
