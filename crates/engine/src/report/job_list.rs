//! The first few of many jobs, as the rows of a report.

use std::collections::BTreeMap;

use quota_protocol::JobId;
use quota_protocol::answer::{JobRow, JobState};

use super::cost::Cost;
use crate::engine::Engine;
use crate::job::{Owner, Rank, State, TimeLeft};
use crate::queue::QueueId;

/// The running ones by id, and then those that wait, in Slurm's order.
#[derive(Default)]
pub(super) struct JobList {
    most: usize,
    rows: BTreeMap<(Option<Rank>, JobId), JobRow>,
}

impl JobList {
    pub fn new(most: usize) -> Self {
        Self { most, ..Self::default() }
    }

    pub fn add_running(&mut self, engine: &Engine, id: JobId, cost: &mut Cost) {
        self.add((None, id), cost, || {
            let all = engine.allocations(id);
            let (given, cpus) = (all.first()?, all.iter().map(|it| it.total.cpus).sum());
            let is_suspended = matches!(given.time_left, TimeLeft::Suspended(_));
            let state = if is_suspended { JobState::Suspended } else { JobState::Running };
            let row = row(engine, id, &given.owner, given.partition.to_string(), state, cpus);
            Some(JobRow { seconds_left: seconds_left(engine, given.time_left), ..row })
        });
    }

    /// `ranks` are of one wait queue, in order.
    pub fn add_waiting<'a>(
        &mut self,
        engine: &Engine,
        queue: QueueId,
        ranks: impl IntoIterator<Item = &'a Rank>,
        cost: &mut Cost,
    ) {
        let queue = &engine.queues[queue];
        let row = |id: JobId| {
            let (first, (_, job)) = (queue.shape.first()?, engine.pending(id)?);
            let each = queue.choices.iter().map(|it| it.parts.iter().map(|it| it.size.total.cpus));
            let cpus = each.map(Iterator::sum).min().unwrap_or(0);
            let (state, reason) = match job.state {
                State::Blocked(token) => (JobState::Blocked, Some(token.reason())),
                _ => (JobState::Pending, None),
            };
            let row =
                row(engine, id, &first.owner, first.request.partitions.join(","), state, cpus);
            Some(JobRow { reason, tasks: job.tasks, ..row })
        };
        _ = ranks.into_iter().all(|&rank| self.add((Some(rank), rank.job), cost, || row(rank.job)));
    }

    /// Returns false if the list is full of earlier ones.
    fn add(
        &mut self,
        key: (Option<Rank>, JobId),
        cost: &mut Cost,
        row: impl FnOnce() -> Option<JobRow>,
    ) -> bool {
        let is_full = self.rows.len() >= self.most;
        if is_full && self.rows.last_key_value().is_none_or(|(last, _)| *last < key) {
            return false;
        }
        if let Some(row) = row() {
            if is_full {
                self.rows.pop_last();
                cost.steps += 1;
            } else {
                cost.add_row([&row.user, &row.partition].into_iter().chain(&row.account));
            }
            self.rows.insert(key, row);
        }
        true
    }

    pub fn into_rows(self) -> Vec<JobRow> {
        self.rows.into_values().collect()
    }
}

/// `None` with no time limit.
pub(super) fn seconds_left(engine: &Engine, left: TimeLeft) -> Option<u64> {
    (!matches!(left, TimeLeft::Unlimited(_))).then(|| left.seconds(engine.now))
}

fn row(
    engine: &Engine,
    job: JobId,
    owner: &Owner,
    partition: String,
    state: JobState,
    cpus: u64,
) -> JobRow {
    let (user, account) =
        (engine.pools.user_name(owner.uid), owner.account.as_deref().map(Into::into));
    JobRow {
        job,
        user,
        account,
        partition,
        state,
        reason: None,
        tasks: 1,
        cpus,
        seconds_left: None,
    }
}
