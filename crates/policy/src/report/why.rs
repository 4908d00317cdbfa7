//! Why a job waits.

use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{Reporter, Row, Viewer, number};
use crate::engine::{Breach, Class, Entry, Ledger, Verdict};
use crate::job::{Family, JobId, Phase};

const JOBS_LISTED: usize = 10;
/// The query holds Slurm's read lock, so it looks at no more jobs than this for each limit.
const JOBS_SEARCHED: usize = 2000;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Why {
    /// Held by us.
    pub held: bool,
    /// Held by its owner, an admin or Slurm, with or without us.
    pub held_by_person: bool,
    /// An operator let it past the limits.
    pub waived: bool,
    /// The decision on it as things stand, in the words of a refusal. `None` if it fits.
    pub verdict: Option<String>,
    /// No job's ending will help.
    pub never: bool,
    pub obstacles: Vec<Obstacle>,
    pub node_cap: Option<u32>,
    pub throttle_cap: Option<u32>,
    /// The limit behind a cap.
    pub capped_by: Option<Row>,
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
    /// An older held job is first in line.
    pub reserved: bool,
    pub reserved_by: Option<JobId>,
    /// Running jobs first, the soonest to end first.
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
    pub running: bool,
    pub uses: Number,
    /// `None` while pending, and with no time limit.
    pub seconds_left: Option<u64>,
}

impl Reporter<'_> {
    /// `None` for a job that has ended, that the ledger has not met yet, or that is hidden.
    pub(super) fn why(&mut self, id: JobId) -> Option<Why> {
        let job = self.engine.job(id).filter(|job| self.viewer.sees_jobs_of(job.owner.uid))?;
        let cap = |cap: u32| (cap > 0).then_some(cap);
        let mut why = Why {
            held: job.controls.held,
            held_by_person: job.pending().is_some_and(|pending| pending.held_by_person),
            waived: job.controls.waived,
            node_cap: cap(job.controls.node_cap),
            throttle_cap: cap(job.controls.throttle_cap),
            ..Why::default()
        };
        let owner = job.owner.uid;
        let Some(decision) = self.engine.judge_pending(id) else { return Some(why) };
        why.never = matches!(decision.verdict, Verdict::Never(_));
        if self.may_see_user(owner).is_err() {
            why.verdict = self.engine.token(&decision.verdict).map(|token| token.to_string());
            return Some(why);
        }
        why.verdict = self.engine.explain(&decision.verdict);
        let ledger = self.engine.ledger();
        why.capped_by = decision.narrowed_by.map(|gauge| row(ledger, gauge));
        let mut seen = crate::Set::default();
        let breaches = decision.obstacles.iter().filter(|breach| seen.insert(breach.gauge));
        why.obstacles = breaches.map(|breach| obstacle(ledger, breach, &self.viewer)).collect();
        Some(why)
    }
}

fn row(ledger: &Ledger, gauge: usize) -> Row {
    let gauge = &ledger.pools.gauges[gauge];
    Row::of(ledger.pools.pool(gauge.pool), gauge)
}

fn obstacle(ledger: &Ledger, breach: &Breach, viewer: &Viewer) -> Obstacle {
    let gauge = &ledger.pools.gauges[breach.gauge];
    let bound = breach.bound(gauge).unwrap_or(u64::MAX);
    let excess = (breach.used + u128::from(breach.asked)).saturating_sub(bound.into());
    let visible = |entry: &Entry| viewer.sees_jobs_of(entry.job.owner.uid);

    let payers = &ledger.pools.pool(gauge.pool).payers;
    let mut active = Class::ACTIVE
        .into_iter()
        .flat_map(|class| payers.iter().flat_map(move |&payer| ledger.shelf(payer, class)));
    let entries = active.by_ref().take(JOBS_SEARCHED).filter_map(|job| ledger.get(job.id));
    let mut users: Vec<_> = entries
        .filter_map(|entry| {
            let on_gauge = |seat| ledger.pools.seat(seat).gauges.contains(&breach.gauge);
            let share = entry.shares.iter().find(|share| on_gauge(share.seat))?;
            Some((entry, entry.uses(share, gauge.limit))).filter(|(_, uses)| *uses > 0)
        })
        .collect();
    users.sort_by_key(|(entry, _)| (seconds_left(entry).unwrap_or(u64::MAX), entry.class as u8));
    let listed = users.iter().filter(|(entry, _)| visible(entry) && !entry.job.is_in_flight());
    let jobs: Vec<_> = listed
        .take(JOBS_LISTED)
        .map(|&(entry, uses)| InTheWay {
            job: entry.job.id,
            array: if let Family::Task { array } = entry.job.family { Some(array) } else { None },
            user: ledger.pools.payer(entry.payer).identity.user.name.clone(),
            running: entry.class == Class::Running,
            uses: number(gauge.limit, uses.into()),
            seconds_left: seconds_left(entry),
        })
        .collect();
    Obstacle {
        row: row(ledger, breach.gauge),
        asks: number(gauge.limit, breach.asked.into()),
        could_borrow: breach.soft,
        excess: (breach.asked <= bound).then(|| number(gauge.limit, excess)),
        reserved: breach.behind.is_some(),
        reserved_by: breach.behind.filter(|&id| ledger.get(id).is_some_and(visible)),
        more_jobs: jobs.len() < users.len() || active.next().is_some(),
        jobs,
    }
}

fn seconds_left(entry: &Entry) -> Option<u64> {
    match &entry.job.phase {
        Phase::Running(given) if !given.open_ended => Some(given.seconds_left),
        _ => None,
    }
}
