//! `squota release-all`: unblocks jobs and undoes what their markers record, with `scontrol`.

use anyhow::{Result, bail, ensure};
use quota_protocol::marker::{Marker, Person};
use quota_protocol::query::Query;
use quota_protocol::token::Token;
use serde::Serialize;

use crate::output::{Output, Reported, to_stderr};
use crate::show::count;
use crate::slurm::{self, NoPlugin};

/// A comment can hold any printable text, newlines included, so this ends each record.
const END: &str = "\u{1e}";

#[derive(Default, Serialize)]
struct Outcome {
    released: usize,
    /// Our hold is gone, and a person's stays.
    left_held: usize,
    uncapped: usize,
    failed: usize,
}

struct Record<'a> {
    /// Names this one record, as a bare number would not for an array or a heterogeneous job.
    id: String,
    pending: bool,
    held: bool,
    blocked: bool,
    nodes: u32,
    cpus: u32,
    comment: &'a str,
}

pub fn run(out: Output) -> Result<()> {
    match slurm::ask(&Query::Enforces) {
        Ok(true) => bail!(
            "the plugin is enforcing, and would block the jobs again: set on_limit = \"audit\", or \
             take quota out of JobSubmitPlugins"
        ),
        Ok(false) => {}
        Err(error) if error.is::<NoPlugin>() => {}
        Err(error) => return Err(error),
    }
    // NumNodes is Slurm's guess for a pending job, whereas its TRES has the minimum that it asked for.
    let fields = "JobArrayID:|,State:|,PriorityLong:|,Reason:|,tres-alloc:|,Admin_Comment:";
    let format = format!("--Format={fields}{END}");
    let states = "--states=PENDING,RUNNING,SUSPENDED";
    let listed = slurm::run("squeue", &["--noheader", "--all", "--sort=V,i", states, &format])?;

    let mut outcome = Outcome::default();
    for record in listed.split(&format!("{END}\n")).filter_map(Record::parse) {
        let marker = Marker::read(record.comment);
        match record.undo(marker, &mut outcome) {
            Ok(()) => {}
            // A short job can be over before its marker has gone.
            Err(error) if has_ended(&error) => {}
            Err(error) if is_denial(&error) => bail!("only root or SlurmUser may release all jobs"),
            Err(error) => {
                outcome.failed += 1;
                to_stderr(&format!("squota: error: job {}: {error:#}\n", record.id));
            }
        }
    }
    out.report(&outcome, |Outcome { released, left_held, uncapped, .. }| {
        let (released, uncapped) = (count(*released, "job"), count(*uncapped, "cap"));
        format!("Released {released}, lifted {uncapped}, and left {left_held} held by people.\n")
    })?;
    ensure!(outcome.failed == 0, Reported);
    Ok(())
}

fn has_ended(error: &anyhow::Error) -> bool {
    error.to_string().contains("already finished")
}

fn is_denial(error: &anyhow::Error) -> bool {
    ["permission denied", "Invalid user id"].iter().any(|words| error.to_string().contains(words))
}

impl<'a> Record<'a> {
    /// `None` for a job that is neither blocked nor marked.
    fn parse(text: &'a str) -> Option<Self> {
        let fields: Vec<_> = text.splitn(6, '|').collect();
        let [id, state, priority, reason, tres, comment] = fields.try_into().ok()?;
        let number = |key| tres.split(',').find_map(|it| it.strip_prefix(key)?.parse().ok());
        // Slurm copies our reason, without its text, to other tasks of an array.
        let is_ours = Token::from_reason(reason).is_some() || reason == "BurstBufferOperation";
        let blocked = state == "PENDING" && priority != "0" && is_ours;
        (blocked || !Marker::read(comment).is_empty()).then(|| Self {
            id: id.split_once('%').map_or(id.to_owned(), |(tasks, _throttle)| format!("{tasks}]")),
            pending: state == "PENDING",
            held: priority == "0",
            blocked,
            nodes: number("node=").unwrap_or(1),
            cpus: number("cpu=").unwrap_or(1),
            comment,
        })
    }

    /// The marker goes last, so that a run that is cut short can be repeated.
    fn undo(&self, marker: Marker, outcome: &mut Outcome) -> Result<()> {
        let update = |setting: String| {
            slurm::run("scontrol", &["update", &format!("JobId={}", self.id), &setting]).map(drop)
        };
        // Rewriting the comment unchanged proves the right to finish, before anything is undone.
        update(format!("AdminComment={}", self.comment))?;
        if self.blocked {
            slurm::run("scontrol", &["release", &self.id])?;
            outcome.released += 1;
        }
        if let Some(throttle) = marker.throttle.filter(|_| self.pending) {
            // Newer Slurms take a throttle only for the whole array, ended tasks and all.
            let array = self.id.split('_').next().unwrap_or_default();
            let whole = [format!("JobId={array}"), format!("ArrayTaskThrottle={throttle}")];
            match slurm::run("scontrol", &["update", &whole[0], &whole[1]]) {
                Err(error) if !has_ended(&error) => return Err(error),
                _ => {}
            }
            outcome.uncapped += 1;
        }
        if let Some(own) = marker.max_nodes.filter(|_| self.pending) {
            // scontrol cannot say "no maximum", but a job has no use for more nodes than CPUs.
            let most = if own > 0 { own } else { self.cpus.max(self.nodes) };
            update(format!("NumNodes={}-{most}", self.nodes))?;
            outcome.uncapped += 1;
        }
        if marker.held && self.held && self.pending {
            let (verb, tally) = match marker.person {
                Some(Person::User) => ("uhold", &mut outcome.left_held),
                Some(Person::Admin) => ("hold", &mut outcome.left_held),
                Some(Person::Scheduler) | None => ("release", &mut outcome.released),
            };
            slurm::run("scontrol", &[verb, &self.id])?;
            *tally += 1;
            // Its place in the queue, which Slurm accepts only for a job that is not held.
            if let (None, Some(priority)) = (marker.person, marker.priority) {
                update(format!("Priority={priority}"))?;
            }
        }
        update(format!("AdminComment={}", Marker::default().write(self.comment)))
    }
}
