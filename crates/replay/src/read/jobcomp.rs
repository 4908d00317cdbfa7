//! The log of `JobCompType=jobcomp/filetxt`: a line of `Key=value` for each job that has ended.

use memchr::memmem;

use super::Fault;
use super::builder::{Builder, Id, NEVER_STARTED, Row, UNKNOWN_TIME};
use super::values::{self, Clock, Tres, is_blank, wrong};
use crate::history::Fact;

pub fn recognises(line: &str) -> bool {
    line.starts_with("JobId=") || (line.contains(" JobState=") && line.contains(" StartTime="))
}

/// What is left of a line.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a str);

impl<'a> Fields<'a> {
    /// The next field, if it has this key. Its value has no space in it.
    fn optional(&mut self, key: &str) -> Option<&'a str> {
        let rest = self.0.strip_prefix(key)?.strip_prefix('=')?;
        let (value, rest) = rest.split_once(' ').unwrap_or((rest, ""));
        self.0 = rest;
        Some(value)
    }

    fn word(&mut self, key: &str) -> Result<&'a str, Fault> {
        self.optional(key).ok_or_else(|| missing(key))
    }

    /// The next field, whose value is free text that ends where `next` begins.
    fn text(&mut self, key: &str, next: &str) -> Result<&'a str, Fault> {
        let rest = self.0.strip_prefix(key).and_then(|rest| rest.strip_prefix('='));
        let rest = rest.ok_or_else(|| missing(key))?;
        let mut spaces = memchr::memchr_iter(b' ', rest.as_bytes());
        let end = spaces.find(|&at| rest[at + 1..].starts_with(next));
        let end = end.ok_or_else(|| missing(next.trim_end_matches('=')))?;
        self.0 = &rest[end + 1..];
        Ok(&rest[..end])
    }
}

fn missing(key: &str) -> Fault {
    format!(
        "{key} is not where jobcomp/filetxt puts it; the line is cut short, or a job's name has a line break"
    )
}

/// `alice(1001)`.
fn named<'a>(key: &str, text: &'a str) -> Result<(&'a str, Option<u32>), Fault> {
    let parts = text.strip_suffix(')').and_then(|text| text.rsplit_once('('));
    let (name, id) = parts.ok_or_else(|| wrong(key, text, "a name with its id"))?;
    // Slurm writes `nobody` for any id that it cannot name.
    Ok((if name.is_empty() || name == "nobody" { id } else { name }, values::count(key, id)?))
}

pub fn read(line: &str, builder: &mut Builder) -> Result<(), Fault> {
    let mut fields = Fields(line);
    let number =
        |key: &str, text: &str| text.parse::<u32>().map_err(|_| wrong(key, text, "a number"));
    let job = number("JobId", fields.word("JobId")?)?.into();
    let (user, uid) = named("UserId", fields.text("UserId", "GroupId=")?)?;
    let (group, gid) = named("GroupId", fields.text("GroupId", "Name=")?)?;
    // A name can have ` JobState=` in it, but then Slurm's fields do not follow.
    loop {
        let key = if fields.0.starts_with("Name=") { "Name" } else { "JobState" };
        fields.text(key, "JobState=")?;
        let mut ahead = fields;
        if ["JobState", "Partition", "TimeLimit", "StartTime"]
            .iter()
            .all(|key| ahead.word(key).is_ok())
        {
            break;
        }
    }
    let (_, partition) = (fields.word("JobState")?, fields.word("Partition")?);
    let time = values::time_limit("TimeLimit", fields.word("TimeLimit")?)?;
    let (start, end) = (fields.word("StartTime")?, fields.word("EndTime")?);
    let node_list = fields.word("NodeList")?;
    let nodes = values::count("NodeCnt", fields.word("NodeCnt")?)?;
    let cpus = values::count("ProcCnt", fields.word("ProcCnt")?)?;

    let rest = memmem::rfind(fields.0.as_bytes(), b" ReservationName=");
    fields.0 = &fields.0[rest.ok_or_else(|| missing("ReservationName"))? + 1..];
    let reservation = fields.optional("ReservationName").unwrap_or_default();
    fields.optional("Gres");
    let requested = Tres::read("Tres", fields.optional("Tres").unwrap_or_default())?;
    let (account, qos) = (fields.text("Account", "QOS=")?, fields.text("QOS", "WcKey=")?);
    fields.text("WcKey", "Cluster=")?;
    let cluster = fields.word("Cluster")?;
    builder.note_cluster(cluster, "replay each cluster's log by itself")?;
    let is_verified = cluster != "unknown";
    let (submit, eligible) = (fields.word("SubmitTime")?, fields.word("EligibleTime")?);
    let mut id = Id { job, ..Id::default() };
    for (whole, part, is_component) in
        [("ArrayJobId", "ArrayTaskId", false), ("HetJobId", "HetJobOffset", true)]
    {
        if let Some(job) = fields.optional(whole) {
            let (job, index) = (number(whole, job)?.into(), number(part, fields.word(part)?)?);
            id = Id { job, index, is_component };
        }
    }
    fields.word("DerivedExitCode")?;

    let mut clock = Clock::new(&builder.zone);
    let (submit, eligible) =
        (clock.read("SubmitTime", submit)?, clock.read("EligibleTime", eligible)?);
    let (start, end) = (clock.read("StartTime", start)?, clock.read("EndTime", end)?);
    let Some(start) = start.filter(|_| !is_blank(node_list) && cpus != Some(0)) else {
        builder.leave_out(NEVER_STARTED);
        return Ok(());
    };
    if end.is_none() {
        builder.leave_out(UNKNOWN_TIME);
        return Ok(());
    }
    let tres = Tres { cpus, nodes, ..requested };
    builder.add(Row {
        id,
        user,
        uid,
        group,
        gid,
        account,
        is_verified,
        qos,
        reservation,
        partition,
        interactive: false,
        submit,
        eligible,
        start,
        end,
        tres,
        node_list,
        time,
    })
}

pub const FACTS: [Fact; 10] = {
    use Fact::*;
    [Group, Account, Partition, Qos, Reservation, NodeCount, NodeNames, TimeLimit, Memory, Tres]
};
