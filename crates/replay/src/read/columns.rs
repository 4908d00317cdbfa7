//! The columns of `sacct` that matter, and where a header has them.

use super::Fault;
use crate::history::Fact;

macro_rules! format_list {
    () => {
        "JobID,User,UID,Group,GID,Account,Partition,QOS,Reservation,Submit,Eligible,Start,End,\
         Timelimit,State,AllocCPUS,AllocTRES,NodeList"
    };
}

pub const FORMAT: &str = format_list!();

/// Gives every column that a replay can use.
pub const SACCT_COMMAND: &str = concat!("sacct -aDP --noconvert -S now-30days -o ", format_list!());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    JobId,
    User,
    Uid,
    Group,
    Gid,
    Account,
    Partition,
    Qos,
    Reservation,
    Submit,
    Eligible,
    Start,
    End,
    Timelimit,
    State,
    Cpus,
    Nodes,
    Tres,
    Memory,
    NodeList,
    Cluster,
    SubmitLine,
}

use Column::*;

/// The first of a column's names that a header has is used.
const NAMES: [(Column, &[&str]); COUNT] = [
    (JobId, &["JobID", "JobIDRaw"]),
    (User, &["User"]),
    (Uid, &["UID"]),
    (Group, &["Group"]),
    (Gid, &["GID"]),
    (Account, &["Account"]),
    (Partition, &["Partition"]),
    (Qos, &["QOS"]),
    (Reservation, &["Reservation"]),
    (Submit, &["Submit"]),
    (Eligible, &["Eligible"]),
    (Start, &["Start"]),
    (End, &["End"]),
    (Timelimit, &["Timelimit", "TimelimitRaw"]),
    (State, &["State"]),
    (Cpus, &["AllocCPUS", "NCPUS"]),
    (Nodes, &["AllocNodes", "NNodes"]),
    (Tres, &["AllocTRES", "ReqTRES"]),
    (Memory, &["ReqMem"]),
    (NodeList, &["NodeList"]),
    (Cluster, &["Cluster"]),
    (SubmitLine, &["SubmitLine"]),
];
pub const COUNT: usize = SubmitLine as usize + 1;

/// One of each is needed.
const REQUIRED: [&[Column]; 6] =
    [&[JobId], &[User, Uid], &[Submit], &[Start], &[End], &[Cpus, Tres]];

/// What users type, which may have a `|` in it.
const FREE_TEXT: [&str; 12] = [
    "JobName",
    "Comment",
    "AdminComment",
    "SystemComment",
    "Constraints",
    "WorkDir",
    "SubmitLine",
    "WCKey",
    "Extra",
    "Licenses",
    "StdOut",
    "StdErr",
];

impl Column {
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1[0]
    }
}

pub struct Columns {
    pub count: usize,
    pub positions: [Option<usize>; COUNT],
    /// Positions, ascending.
    pub free_text: Vec<usize>,
    /// Its TRES are what the job asked for, not what it was given.
    pub has_requested_tres: bool,
}

impl Columns {
    /// `None` unless it has a few of sacct's names.
    pub fn of(header: &[&str]) -> Option<Self> {
        let position = |name: &&str| header.iter().position(|it| it.eq_ignore_ascii_case(name));
        let positions = NAMES.map(|(_, names)| names.iter().find_map(position));
        let mut free_text: Vec<_> = FREE_TEXT.iter().filter_map(position).collect();
        free_text.sort_unstable();
        let has_requested_tres = position(&"AllocTRES").is_none();
        let known = positions.iter().flatten().count();
        (known + free_text.len() >= 2 && (known >= 4 || positions[JobId as usize].is_some()))
            .then_some(Self { count: header.len(), positions, free_text, has_requested_tres })
    }

    pub fn has(&self, column: Column) -> bool {
        self.positions[column as usize].is_some()
    }

    pub fn check(&self) -> Result<(), Fault> {
        let missing = REQUIRED.iter().filter(|any| !any.iter().any(|&it| self.has(it)));
        match missing.map(|any| any[0].name()).collect::<Vec<_>>().as_slice() {
            [] => Ok(()),
            [one] => Err(format!("the column {one} is missing; `{SACCT_COMMAND}` gives it")),
            some => Err(format!(
                "the columns {} are missing; `{SACCT_COMMAND}` gives them",
                some.join(", ")
            )),
        }
    }

    pub fn facts(&self) -> impl Iterator<Item = Fact> {
        let sources: [(Fact, &[Column]); 11] = [
            (Fact::Group, &[Group, Gid]),
            (Fact::Account, &[Account]),
            (Fact::Partition, &[Partition]),
            (Fact::Qos, &[Qos]),
            (Fact::Reservation, &[Reservation]),
            (Fact::Interactive, &[SubmitLine]),
            (Fact::NodeCount, &[Nodes, Tres, NodeList]),
            (Fact::NodeNames, &[NodeList]),
            (Fact::TimeLimit, &[Timelimit]),
            (Fact::Memory, &[Tres, Memory]),
            (Fact::Tres, &[Tres]),
        ];
        sources.into_iter().filter(|(_, any)| any.iter().any(|&it| self.has(it))).map(|it| it.0)
    }
}
