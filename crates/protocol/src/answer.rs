//! The plugin's answers. They are also what `--json` prints, so a field keeps its name and meaning.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use quota_policy::Map;
use quota_policy::grant::Grant;
use quota_policy::limit::{Bound, Family, Limit, Origin, PE_UNIT, Scope};
use quota_policy::lockout::Lockout;
use quota_policy::policy::{OnLimit, Rule, Who};
use quota_policy::subset::{Area, Kind};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Number;

use crate::job_id::JobId;

/// An amount as JSON has it: `pe` with its fraction, memory in MiB, the rest as counted.
pub fn number(limit: Limit, amount: u128) -> Number {
    let amount = u64::try_from(amount).unwrap_or(u64::MAX);
    match limit {
        Limit::Pe => Number::from_f64(amount as f64 / PE_UNIT as f64).unwrap_or(0.into()),
        _ => amount.into(),
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Usage {
    pub on_limit: OnLimit,
    /// Why the policy file is not the policy in force.
    pub policy_fault: Option<String>,
    #[serde(deserialize_with = "crate::packing::rows")]
    pub limits: Vec<Row>,
    pub closed: Vec<Closed>,
    /// Those of the users, groups and accounts shown that the caller may see.
    pub grants: Vec<GrantRow>,
}

/// One limit of one pool.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Row {
    pub scope: Scope,
    pub name: Option<Arc<str>>,
    /// With none of these three, it is cluster-wide.
    pub partition: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub qos: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subset: Option<Arc<str>>,
    pub limit: Limit,
    /// What counts against the limit.
    pub used: Number,
    pub running: Number,
    /// What the jobs that are ready to run ask for, blocked or not. Only `submitted` and `queued`
    /// count that as used.
    pub pending: Number,
    pub soft: Option<Number>,
    pub hard: Option<Number>,
    /// What the blocked jobs ask for.
    pub held: Number,
    #[serde(serialize_with = "as_text", deserialize_with = "from_text")]
    pub source: Origin,
    pub note: Option<Arc<str>>,
    /// Where they were asked for. The largest user first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub members: Option<Vec<Member>>,
}

fn as_text<S: Serializer>(origin: &Origin, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(origin)
}

fn from_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Origin, D::Error> {
    String::deserialize(deserializer).map(|text| Origin::named(&text))
}

impl Row {
    pub fn is_of_pool_of(&self, other: &Self) -> bool {
        (self.scope, &self.name, &self.partition, &self.qos, &self.subset)
            == (other.scope, &other.name, &other.partition, &other.qos, &other.subset)
    }

    pub fn area(&self) -> Option<Area> {
        area_of([&self.partition, &self.qos, &self.subset])
    }
}

/// From the fields `partition`, `qos` and `subset`.
pub fn area_of(fields: [&Option<impl AsRef<str>>; 3]) -> Option<Area> {
    let mut fields = Kind::ALL.into_iter().zip(fields);
    fields.find_map(|(kind, name)| Some(Area::new(kind, name.as_ref()?.as_ref())))
}

pub fn fields_of(area: Option<&Area>) -> [Option<Arc<str>>; 3] {
    Kind::ALL.map(|kind| Some(Arc::clone(&area.filter(|it| it.kind == kind)?.name)))
}

/// One user's part of a [`Row`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Member {
    /// `None` for the rest together: those whom `PrivateData` hides, or past the length of a list.
    pub user: Option<String>,
    pub used: Number,
    pub running: Number,
    pub pending: Number,
    pub held: Number,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PoolReport {
    /// With their members.
    pub limits: Vec<Row>,
    /// The running ones, and then those that wait, in Slurm's order.
    pub jobs: Vec<JobRow>,
    /// Records, with those that are past the list's length or hidden.
    pub job_count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Running,
    Suspended,
    Pending,
    Blocked,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JobRow {
    pub job: JobId,
    pub user: String,
    pub account: Option<String>,
    /// A pending job can list several.
    pub partition: String,
    pub state: JobState,
    /// What `squeue` shows for a blocked job.
    pub reason: Option<String>,
    /// More than one for the waiting tasks of an array.
    pub tasks: u32,
    /// For a pending job, the least that it can be given.
    pub cpus: u64,
    /// Of a running job that has a time limit.
    pub seconds_left: Option<u64>,
}

/// The blocked jobs that the caller may see. Each task of an array counts.
#[derive(Debug, Serialize, Deserialize)]
pub struct Backlog {
    pub jobs: u64,
    /// The largest first.
    pub groups: Vec<BlockedGroup>,
    pub more_groups: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BlockedGroup {
    /// As `squeue` shows it.
    pub reason: String,
    /// `None` where the reason is no limit, as with `QuotaNoRule`.
    pub limit: Option<Row>,
    pub jobs: u64,
    /// In Slurm's order.
    pub first: Vec<JobRow>,
}

/// A partition that no rule lets a user into.
#[derive(Debug, Serialize, Deserialize)]
pub struct Closed {
    pub user: String,
    pub partition: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Why {
    /// Blocked by us.
    pub held: bool,
    /// Held by its owner, an admin or Slurm.
    pub held_by_person: bool,
    /// An operator let it past the limits.
    pub waived: bool,
    /// The verdict on it as things stand, in the words of a refusal. `None` if it fits.
    pub verdict: Option<String>,
    /// No job's ending will help.
    pub never: bool,
    pub obstacles: Vec<Obstacle>,
    /// In the longest of its lines, from 1. `None` if it stands in none.
    pub place: Option<u64>,
    /// One for each of its limits that has too little room for all who wait. The longest first.
    pub lines: Vec<Line>,
    /// In seconds since the epoch, if every job runs to its time limit and the order stays.
    pub latest_start: Option<u64>,
    pub seconds_to_wait: Option<u64>,
    /// Likewise for the last waiting task of an array.
    pub latest_start_of_last: Option<u64>,
    pub no_latest_start: Option<Unforeseeable>,
}

/// Why nobody can say by when the limits will let a job start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unforeseeable {
    /// A job in its way has no time limit or is suspended, or the wait is over half a year.
    NoEnd,
    /// It alone exceeds a soft limit.
    NeedsSpareRoom,
    /// `queued` blocks it, so it waits for Slurm to start others.
    Queued,
    /// Too many jobs start before it to work that out.
    TooFar,
    /// A grant that sets one of its limits ends first.
    GrantEnds,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Line {
    #[serde(flatten)]
    pub row: Row,
    pub place: u64,
    /// What all the jobs ahead ask of the limit.
    pub ahead_asks: Number,
    /// The first of them that `PrivateData` does not hide.
    pub ahead: Vec<Ahead>,
    pub more_ahead: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ahead {
    pub job: JobId,
    pub user: String,
    pub tasks: u32,
    /// For each task.
    pub asks: Number,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Obstacle {
    #[serde(flatten)]
    pub row: Row,
    pub asks: Number,
    /// It fits the hard limit, so spare room would also admit it.
    pub could_borrow: bool,
    /// By how much usage must fall. `None` where no fall is enough.
    pub excess: Option<Number>,
    /// A job that is ahead of it has set its share aside.
    pub reserved: bool,
    pub reserved_by: Option<JobId>,
    /// The soonest to end first.
    pub jobs: Vec<InTheWay>,
    /// There are more, past the list's length or hidden by `PrivateData`.
    pub more_jobs: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InTheWay {
    pub job: JobId,
    /// The array that it is a task of.
    pub array: Option<JobId>,
    pub user: String,
    /// False while it is suspended.
    pub running: bool,
    pub uses: Number,
    /// `None` with no time limit.
    pub seconds_left: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Diff {
    /// The old value and the new, if they differ.
    pub on_limit: Option<[OnLimit; 2]>,
    pub locked_out: Vec<Lockout>,
    pub held: Vec<Moved>,
    pub released: Vec<Moved>,
    /// Hard limits that the jobs already there would exceed.
    pub exceeded: Vec<Row>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Moved {
    pub job: JobId,
    pub user: String,
    /// What `squeue` would show for a blocked job.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleKind {
    Named,
    Wildcard,
    Automatic,
    /// The lack of a rule for the user who was asked about.
    Closed,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RuleRow {
    pub partition: String,
    pub kind: RuleKind,
    pub users: Vec<String>,
    pub limits: BTreeMap<Limit, SoftHard>,
    pub note: Option<String>,
    pub source: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SoftHard {
    pub soft: Option<Number>,
    pub hard: Option<Number>,
}

impl SoftHard {
    pub fn of(limit: Limit, bound: &Bound) -> Self {
        let [soft, hard] = [bound.soft, bound.hard].map(|it| Some(number(limit, it?.into())));
        Self { soft, hard }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GrantRow {
    pub id: u32,
    pub scope: Scope,
    pub name: String,
    /// With none of these three, it is cluster-wide.
    pub partition: Option<String>,
    pub qos: Option<String>,
    pub subset: Option<String>,
    pub limits: BTreeMap<Limit, SoftHard>,
    /// In seconds since the epoch, like `given_at`.
    pub until: u64,
    pub note: Option<String>,
    pub given_by: String,
    pub given_at: u64,
}

impl GrantRow {
    pub fn of(grant: &Grant) -> Self {
        let [partition, qos, subset] =
            fields_of(grant.area.as_ref()).map(|it| it.as_deref().map(Into::into));
        Self {
            id: grant.id,
            scope: grant.holder.scope(),
            name: grant.name.clone(),
            partition,
            qos,
            subset,
            limits: grant.bounds().map(|(limit, it)| (limit, SoftHard::of(limit, &it))).collect(),
            until: grant.until,
            note: grant.note.clone(),
            given_by: grant.given_by.clone(),
            given_at: grant.given_at,
        }
    }

    pub fn area(&self) -> Option<Area> {
        area_of([&self.partition, &self.qos, &self.subset])
    }
}

impl RuleRow {
    pub fn of(partition: &str, rule: &Rule) -> Self {
        let limits = rule.limits.iter().map(|(limit, bound)| (limit, SoftHard::of(limit, bound)));
        let wildcard = rule.users.contains(&Who::Everyone);
        Self {
            partition: partition.to_owned(),
            kind: if wildcard { RuleKind::Wildcard } else { RuleKind::Named },
            users: rule.users.iter().map(Who::to_string).collect(),
            limits: limits.collect(),
            note: rule.note.clone(),
            source: Some(rule.origin.to_string()),
        }
    }

    pub fn automatic(partition: &str) -> Self {
        Self::unwritten(partition, RuleKind::Automatic, "*")
    }

    pub fn unwritten(partition: &str, kind: RuleKind, user: &str) -> Self {
        let (partition, users) = (partition.to_owned(), vec![user.to_owned()]);
        Self { partition, kind, users, limits: BTreeMap::new(), note: None, source: None }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Metrics {
    pub on_limit: OnLimit,
    /// False where the file is faulty and there is no last good policy.
    pub policy_in_force: bool,
    pub policy_fault: Option<String>,
    pub rules: usize,
    /// Slurm's records, by state. The waiting tasks of an array are one.
    pub jobs: Map<String, usize>,
    /// Blocked jobs by what `squeue` shows for them. Each task of an array counts.
    pub held_by_reason: BTreeMap<String, u64>,
    /// How many are in force.
    pub grants: usize,
    /// Why the file of grants cannot be read or saved.
    pub grants_fault: Option<String>,
    #[serde(flatten)]
    pub activity: Activity,
    #[serde(deserialize_with = "crate::packing::rows")]
    pub limits: Vec<Row>,
}

/// What the plugin has done since it was loaded.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Activity {
    pub verdicts: Map<String, u64>,
    pub asked_again: u64,
    pub holds: u64,
    pub releases: u64,
    pub corrections: u64,
    pub panics: u64,
    pub governor_passes: u64,
    pub hook: Timing,
    pub start: Timing,
    pub end: Timing,
    pub lock: Timing,
    pub ready_seconds: f64,
    pub reload_seconds: f64,
    /// Why the plugin cannot check starts.
    pub attach_fault: Option<String>,
}

/// In seconds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Timing {
    pub count: u64,
    pub sum: f64,
    pub median: f64,
    pub p99: f64,
    pub longest: f64,
}

/// Where the controller in charge reads its policy.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Source {
    pub host: String,
    pub path: String,
    /// The inode and date of the file's folder, by which another host tells that it shares it.
    pub folder: Option<(u64, SystemTime)>,
    /// Why the file is not the policy in force.
    pub fault: Option<String>,
    /// The first names in the policy that the controller's name service does not know.
    pub unresolved: Vec<String>,
    /// The caller is root, `SlurmUser` or an operator.
    #[serde(default)]
    pub operator: bool,
}

/// The names that a policy can use on this cluster.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Inventory {
    pub qos: Vec<String>,
    pub resources: Vec<(Family, String)>,
}
