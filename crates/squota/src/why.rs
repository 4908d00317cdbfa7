//! `squota why`: Slurm's word on each job, from `squeue`, and the plugin's.

use anyhow::{Result, bail, ensure};
use clap::Args;
use nix::unistd::getuid;
use quota_policy::{Map, Set};
use quota_protocol::answer::Why;
use quota_protocol::query::{Asked, Query};
use quota_protocol::{JobId, plain};
use serde::Serialize;

use crate::output::{Output, to_stderr};
use crate::parallel::both;
use crate::{names, show, slurm, source};

/// Say why jobs wait, their place in line, and by when the limits let them start
///
/// For one job, it also lists the jobs in its way and those ahead of it. With no job and no user,
/// it takes all of your pending jobs.
#[derive(Args)]
pub struct Options {
    /// As squeue shows them: 123, 123_4 or 123+1
    #[arg(value_name = "JOBID")]
    jobs: Vec<String>,

    /// Every pending job of these users
    #[arg(short, long, value_name = "USER,...", value_delimiter = ',', conflicts_with = "jobs")]
    user: Vec<String>,
}

#[derive(Serialize)]
pub struct JobReport {
    /// As `squeue` shows it.
    pub job: String,
    pub user: String,
    pub state: String,
    pub reason: String,
    #[serde(flatten)]
    pub why: Why,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no job {0}")]
pub struct NoJob(String);

/// A line of `squeue`.
#[derive(Clone)]
struct Record {
    id: u32,
    shown: String,
    user: String,
    state: String,
    reason: String,
    /// For one task of an array, how many of the record's tasks come before it.
    task: Option<u32>,
}

impl Record {
    /// Of its array or heterogeneous job, or else its own.
    fn family(&self) -> &str {
        family_of(&self.shown)
    }

    fn is_pending(&self) -> bool {
        self.state == "PENDING"
    }

    /// The plugin knows a heterogeneous job by its leader.
    fn asked(&self) -> Asked {
        let leader = self.shown.split_once('+').and_then(|(leader, _)| leader.parse().ok());
        Asked(JobId(leader.unwrap_or(self.id)), self.task)
    }
}

pub fn run(Options { jobs, user }: Options, out: Output) -> Result<()> {
    let ids = ids_in(&jobs)?;
    let (reports, missing) = find(&ids, &user)?;
    let names_others = user.iter().any(|name| names::uid(name).ok() != Some(getuid().as_raw()));
    // Or a hidden job would be reported as no job.
    if (names_others || !missing.is_empty())
        && slurm::is_private("jobs")
        && !source::ask()?.operator
    {
        to_stderr("squota: warning: Slurm's PrivateData may hide other users' jobs from you\n");
    }
    match (&reports[..], ids.len()) {
        ([], 1..) => {}
        ([only], 1) => out.report(only, show::why)?,
        // An array with several waiting records.
        ([first, ..], 1) => out.report(first, |_| show::whys(&reports, out.header))?,
        _ => out.report(&serde_json::json!({ "jobs": reports }), |_| {
            show::whys(&reports, out.header)
        })?,
    }
    all_found(&missing)
}

/// With no job and no user, the caller's pending jobs.
pub fn reports(jobs: &[String], users: &[String]) -> Result<Vec<JobReport>> {
    let (reports, missing) = find(&ids_in(jobs)?, users)?;
    all_found(&missing).map(|()| reports)
}

/// `None` for a job that is not pending, or that is hidden.
pub fn ask(jobs: &[Asked]) -> Result<Vec<Option<Why>>> {
    let mut answers = Vec::new();
    for some in jobs.chunks(Asked::MOST) {
        answers.extend(slurm::ask::<Vec<_>>(&Query::WhyEach(some.into()))?);
    }
    Ok(answers)
}

fn all_found(missing: &[String]) -> Result<()> {
    ensure!(missing.is_empty(), NoJob(show::some_of(missing)));
    Ok(())
}

fn ids_in(words: &[String]) -> Result<Vec<String>> {
    let mut ids = Set::default();
    for word in words {
        let mut rest = word.trim();
        loop {
            let (id, after) = rest.split_at(rest.find([',', '[']).unwrap_or(rest.len()));
            // What squeue prints for an array's waiting tasks, 7_[3-9%2], it does not take back.
            let (id, after) = match (id.strip_suffix('_'), after.split_once(']')) {
                (Some(array), Some((_, after))) => (array, after),
                _ => (id, after),
            };
            let is_id = id.splitn(2, ['_', '+']).all(|number| number.parse::<u32>().is_ok());
            ensure!(is_id && !id.starts_with('+'), "`{}` is not a job id", plain(word));
            ids.insert(id.to_owned());
            match after.strip_prefix(',') {
                Some(next) => rest = next,
                None if after.is_empty() => break,
                None => bail!("`{}` is not a job id", plain(word)),
            }
        }
    }
    Ok(ids.into_iter().collect())
}

fn family_of(id: &str) -> &str {
    id.split(['_', '+']).next().unwrap_or(id)
}

/// Also returns the ids that name no job.
fn find(ids: &[String], users: &[String]) -> Result<(Vec<JobReport>, Vec<String>)> {
    // A plain id mostly names one record, so the plugin is asked while squeue says whether it does.
    let guess: Option<Vec<_>> =
        ids.iter().map(|id| Some(Asked::job(JobId(id.parse().ok()?)))).collect();
    let guess = guess.unwrap_or_default();
    let list = || match ids {
        [] => Ok((pending_of(users)?, Vec::new())),
        _ => named(ids),
    };
    let (listed, guessed) = both(list, || ask(&guess));
    let (records, missing) = listed?;
    let asked: Vec<_> = records.iter().map(Record::asked).collect();
    let whys = if asked == guess { guessed } else { ask(&asked) }?;
    let report = |(Record { shown, user, state, reason, .. }, why): (_, Option<Why>)| JobReport {
        job: shown,
        user,
        state,
        reason,
        why: why.unwrap_or_default(),
    };
    Ok((records.into_iter().zip(whys).map(report).collect(), missing))
}

fn pending_of(users: &[String]) -> Result<Vec<Record>> {
    let me = users.is_empty().then(|| Ok(getuid().as_raw()));
    let uids = users.iter().map(|name| names::uid(name)).chain(me);
    let uids: Vec<_> = uids.map(|uid| Ok(uid?.to_string())).collect::<Result<_>>()?;
    let mut records = squeue(&["--states=pending", "--user", &uids.join(",")])?;
    records.retain(|it| it.shown.split_once('+').is_none_or(|(_, component)| component == "0"));
    Ok(records)
}

fn named(ids: &[String]) -> Result<(Vec<Record>, Vec<String>)> {
    let list = |tasks: bool| {
        let families = ids.iter().filter(|id| id.contains('_') == tasks).map(|id| family_of(id));
        let families = Vec::from_iter(families.collect::<Set<_>>()).join(",");
        match (families.is_empty(), tasks) {
            (true, _) => Ok(Vec::new()),
            (_, true) => squeue(&["--states=all", "--array", "--jobs", &families]),
            (_, false) => squeue(&["--states=all", "--jobs", &families]),
        }
    };
    let (jobs, mut tasks) = (list(false)?, list(true)?);
    tasks.sort_by_cached_key(|it| it.shown.split_once('_').and_then(|it| it.1.parse::<u32>().ok()));
    let mut counts = Map::<u32, u32>::default();
    for record in &mut tasks {
        record.task = Some(*counts.entry(record.id).and_modify(|it| *it += 1).or_default());
    }
    let mut by_id = Map::<String, Vec<&Record>>::default();
    for record in &jobs {
        let names = [record.id.to_string(), record.family().to_owned(), record.shown.clone()];
        let names = Set::from_iter(names).into_iter().filter(|name| !name.contains('_'));
        names.for_each(|name| by_id.entry(name).or_default().push(record));
    }
    by_id.extend(
        tasks.iter().filter(|it| it.shown.contains('_')).map(|it| (it.shown.clone(), vec![it])),
    );
    let (mut found, mut missing) = (Vec::new(), Vec::new());
    for id in ids {
        let records = by_id.get(id).map_or(&[][..], Vec::as_slice);
        let waiting_first = |it: &&&Record| (!it.is_pending(), it.state != "RUNNING");
        match records.iter().min_by_key(waiting_first) {
            None => missing.push(id.clone()),
            Some(first) if first.is_pending() && first.shown.contains('_') => {
                found.extend(records.iter().filter(|it| it.is_pending()).map(|&it| it.clone()));
            }
            Some(&first) => found.push(first.clone()),
        }
    }
    Ok((found, missing))
}

fn squeue(selection: &[&str]) -> Result<Vec<Record>> {
    let arguments = [&["--noheader", "--all", "--format=%A|%i|%u|%T|%r"], selection].concat();
    let listed = match slurm::run("squeue", &arguments) {
        Err(error) if error.to_string().contains("Invalid job id") => String::new(),
        listed => listed?,
    };
    let record = |line: &str| {
        let cells: Vec<_> = line.splitn(5, '|').map(str::to_owned).collect();
        let [id, shown, user, state, reason] = cells.try_into().ok()?;
        Some(Record { id: id.parse().ok()?, shown, user, state, reason, task: None })
    };
    Ok(listed.lines().filter_map(record).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_read_as_squeue_prints_them() {
        let words = ["7,8_2", "9_[3-5,8%2],10+1", "7"].map(String::from);
        assert_eq!(ids_in(&words).unwrap(), ["7", "8_2", "9", "10+1"]);
        for wrong in ["", "7,", "x", "+7", "7_", "7_[3", "7_[3]x", "-7", "7_1_2", "99999999999"] {
            assert!(ids_in(&[wrong.to_owned()]).is_err(), "{wrong}");
        }
    }
}
