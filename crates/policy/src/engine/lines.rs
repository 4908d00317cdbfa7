//! Held jobs, in lines of jobs that the same limits stop. Only the head of a line needs judging.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use super::ledger::{Entry, toggle};
use super::pools::{Gauge, GaugeId, PayerId};
use super::verdict::Breach;
use crate::Map;
use crate::job::{Age, Family, Job, JobId};
use crate::limit::{Limit, Scope};
use crate::request::Partitions;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct LineKey {
    payer: PayerId,
    partitions: Partitions,
    /// The only limit that one job can need and another not.
    needs_gpus: bool,
    oversize: bool,
    ready: bool,
    /// A heterogeneous job is like no other.
    leader: Option<JobId>,
}

impl LineKey {
    pub(super) fn of(entry: &Entry) -> Self {
        Self {
            payer: entry.payer,
            partitions: entry.job.request.partitions.clone(),
            needs_gpus: entry.shares.iter().any(|share| share.charge[Limit::Gpus] > 0),
            oversize: entry.notes.oversize,
            ready: entry.ready,
            leader: entry.job.leader(),
        }
    }
}

/// Why a head did not fit, kept so that it is not judged again while that still holds.
#[derive(Clone, Debug)]
struct Obstacle {
    head: Age,
    gauge: GaugeId,
    behind: Option<JobId>,
    /// From this much used and reserved, it does not fit.
    too_full: u128,
    dormant: u128,
    /// The view of the spare room that did not cover it, where one that did would admit it.
    spare_view: Option<u64>,
}

impl Obstacle {
    fn stands(&self, gauges: &[Gauge], spare_view: u64) -> bool {
        let gauge = &gauges[self.gauge];
        let older = gauge.reservation.filter(|made| made.job < self.head);
        let waits_as_before = match self.behind {
            Some(holder) => older.is_some_and(|made| made.job.id == holder),
            // The head that has reserved a pool is judged each time, as its owner's usage moves too.
            None => gauge.scope == Scope::User && gauge.dormant <= self.dormant,
        };
        waits_as_before
            && gauge.used + older.map_or(0, |made| made.amount.into()) >= self.too_full
            && self.spare_view.is_none_or(|view| view == spare_view)
    }
}

#[derive(Clone, Debug, Default)]
struct Line {
    jobs: BTreeSet<Age>,
    obstacle: Option<Obstacle>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Lines(Map<LineKey, Line>);

impl Lines {
    pub(super) fn toggle(&mut self, key: LineKey, job: Age, present: bool) {
        let entry = self.0.entry(key);
        let index = entry.index();
        let line = entry.or_default();
        toggle(&mut line.jobs, job, present);
        line.obstacle.take_if(|obstacle| job <= obstacle.head);
        if line.jobs.is_empty() {
            self.0.swap_remove_index(index);
        }
    }

    /// The heads whose turn may have come, and whether each is ready to start.
    pub(super) fn heads(
        &self,
        gauges: &[Gauge],
        spare_view: u64,
        all: bool,
    ) -> impl Iterator<Item = (Age, bool)> {
        self.0.iter().filter_map(move |(key, line)| {
            let stuck = line.obstacle.as_ref().is_some_and(|it| it.stands(gauges, spare_view));
            line.jobs.first().filter(|_| all || !stuck).map(|&head| (head, key.ready))
        })
    }

    pub(super) fn after(&self, key: &LineKey, job: Age) -> Option<Age> {
        self.0.get(key)?.jobs.range((Excluded(job), Unbounded)).next().copied()
    }

    pub(super) fn note_obstacle(
        &mut self,
        key: &LineKey,
        job: &Job,
        (breach, gauge): (&Breach, &Gauge),
        spare_view: u64,
    ) {
        let head = job.age();
        let bound = breach.bound(gauge);
        let too_full = (u128::from(bound.unwrap_or(0)) + 1).saturating_sub(breach.asked.into());
        // An array fits sooner than that, in the places of its own running tasks.
        let too_full = if matches!(job.family, Family::Array { .. }) {
            too_full.max(gauge.used)
        } else {
            too_full
        };
        if let Some(line) = self.0.get_mut(key).filter(|line| line.jobs.first() == Some(&head)) {
            line.obstacle = Some(Obstacle {
                head,
                gauge: breach.gauge,
                behind: breach.behind,
                too_full,
                dormant: gauge.dormant,
                spare_view: ((breach.soft && breach.behind.is_none())
                    || gauge.limit == Limit::Queued)
                    .then_some(spare_view),
            });
        }
    }
}
