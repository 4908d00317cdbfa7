//! Spare room: what stays idle, node by node, once every waiting job that could start is served.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::governor::FEW_HOLDS;
use super::ledger::{Class, Entry, Ledger, toggle};
use super::room::Room;
use crate::Map;
use crate::cluster::{Capacity, Cluster};
use crate::job::{Age, JobId, Phase};
use crate::limit::Limit;

const STEPS_TO_SERVE_A_JOB: usize = 100;

/// Pending jobs that are alike, so that one failed placement answers for them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Kind {
    borrower: bool,
    dormant: bool,
    /// The address of the request, of which the ledger keeps one copy.
    request: usize,
    node_cap: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Spare {
    pub(super) room: Room,
    /// Changes whenever `room` may have grown.
    pub(super) view: u64,
    /// False once something has happened that `room` does not show.
    pub(super) fresh: bool,
    /// Which nodes are up.
    pub(super) usable: Vec<bool>,
    pub(super) reserved: Arc<[u32]>,
    busy: Vec<Capacity>,
    pending: Map<Kind, BTreeSet<Age>>,
    pub(super) covered: Vec<JobId>,
    serves_borrowers: bool,
}

impl Spare {
    /// No jobs, on the same nodes.
    pub(super) fn emptied(&self) -> Self {
        Self {
            usable: self.usable.clone(),
            reserved: Arc::clone(&self.reserved),
            view: self.view + 1,
            ..Self::default()
        }
    }

    /// Roughly how many steps [`Ledger::survey`] takes.
    pub(super) fn survey_cost(&self) -> usize {
        (self.pending.len() + 1) * self.usable.len() + self.covered.len() * STEPS_TO_SERVE_A_JOB
    }

    /// Returns how many of the entry's jobs the room covers.
    pub(super) fn arrive(&mut self, cluster: &Cluster, entry: &Entry) -> u32 {
        self.track(entry, true);
        if entry.class != Class::Waiting || !self.fresh {
            return 0;
        }
        let (wanted, borrower) = (entry.open_slots(), entry.notes.borrower);
        let covered = self.room.serve(cluster, &entry.job, wanted);
        if covered > 0 {
            self.covered.push(entry.job.id);
        }
        // It may have first claim on what a borrower was given, or be a borrower that must go.
        self.fresh = covered == wanted || !(self.serves_borrowers || borrower);
        self.serves_borrowers |= borrower;
        covered
    }

    pub(super) fn leave(&mut self, entry: &Entry) {
        self.track(entry, false);
        self.fresh &= entry.covered == 0;
    }

    fn track(&mut self, entry: &Entry, add: bool) {
        let (job, borrower) = (&entry.job, entry.notes.borrower);
        if let Phase::Running(given) = &job.phase {
            self.fresh = false;
            for &(node, share) in &given.nodes {
                if self.busy.len() <= node as usize {
                    self.busy.resize(node as usize + 1, Capacity::default());
                }
                let busy = &mut self.busy[node as usize];
                *busy =
                    busy.combine(share, if add { u64::wrapping_add } else { u64::wrapping_sub });
            }
        } else if entry.class == Class::Waiting || (entry.class == Class::Dormant && borrower) {
            let kind = Kind {
                borrower,
                dormant: entry.class == Class::Dormant,
                request: Arc::as_ptr(&job.request).addr(),
                node_cap: job.controls.node_cap,
            };
            let jobs = self.pending.entry(kind).or_default();
            toggle(jobs, job.age(), add);
            if jobs.is_empty() {
                self.pending.swap_remove(&kind);
            }
        }
    }

    fn idle_room(&self, cluster: &Cluster) -> Room {
        let idle: Vec<_> = (0..cluster.nodes.len())
            .map(|node| match cluster.nodes[node] {
                Some(kind) if self.usable.get(node) == Some(&true) => {
                    let busy = self.busy.get(node).copied().unwrap_or_default();
                    cluster.kinds[kind as usize].capacity.combine(busy, u64::saturating_sub)
                }
                _ => Capacity::default(),
            })
            .collect();
        Room::new(idle, Arc::clone(&self.reserved))
    }
}

impl Ledger {
    /// Works the spare room out again. Returns the jobs that have lost, or still lack, the room
    /// that they were admitted on.
    pub(super) fn survey(&mut self) -> Vec<Age> {
        let mut room = self.spare.idle_room(&self.cluster);
        let mut kinds: Vec<_> = self.spare.pending.iter().collect();
        kinds.sort_unstable_by_key(|(kind, jobs)| (kind.dormant, kind.borrower, jobs.first()));
        let mut covered = Map::<JobId, u32>::default();
        let mut exposed = Vec::new();
        for (kind, jobs) in kinds {
            let mut entries = jobs.iter().filter_map(|job| self.get(job.id)).peekable();
            if kind.dormant {
                let first = entries.peek().map(|entry| &entry.job);
                if first.is_some_and(|job| room.clone_if_any().serve(&self.cluster, job, 1) == 0) {
                    exposed.extend(jobs);
                }
                continue;
            }
            while let Some(entry) = entries.next() {
                let served = room.serve(&self.cluster, &entry.job, entry.open_slots());
                if served > 0 {
                    covered.insert(entry.job.id, served);
                }
                if served < entry.open_slots() {
                    if kind.borrower {
                        exposed.extend([entry].into_iter().chain(entries).map(|it| it.job.age()));
                    }
                    break;
                }
            }
        }
        let counts_queued = self.pools.rules.limits_anyone(Limit::Queued);
        for id in std::mem::take(&mut self.spare.covered) {
            let lost = self.get(id).filter(|entry| entry.covered > 0 && !covered.contains_key(&id));
            if let Some(entry) = lost {
                exposed.extend(
                    (counts_queued && entry.notes.holds < FEW_HOLDS).then(|| entry.job.age()),
                );
                self.set_covered(id, 0);
            }
        }
        self.spare.serves_borrowers = false;
        for (&id, &served) in &covered {
            self.set_covered(id, served);
            self.spare.serves_borrowers |= self.get(id).is_some_and(|entry| entry.notes.borrower);
        }
        self.spare.view += u64::from(!room.is_empty() && room != self.spare.room);
        (self.spare.room, self.spare.fresh) = (room, true);
        self.spare.covered = covered.into_keys().collect();
        exposed
    }
}
