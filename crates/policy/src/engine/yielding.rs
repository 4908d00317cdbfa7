//! Finds active jobs that should give their place to a held job that can start.

use super::Engine;
use super::ledger::{Class, Entry};
use super::pools::GaugeId;
use super::step::{Hold, Step};
use super::verdict::{Breach, Decision, Terms, Verdict};
use crate::job::{Age, Family, Job, JobId, Timestamp};

/// The most jobs that yield to one.
const MOST_YIELDING: usize = 1024;

/// How many waiting jobs to look through for one in another partition.
const SWAP_SEARCH: usize = 256;

/// A job that idle nodes have covered for this many seconds waits for something else.
const PATIENCE_WITH_SLURM: Timestamp = 60;

impl Engine {
    /// Slurm says `Resources` even of a job that none of its partitions can ever run. Left to
    /// keep its place, such a job would stop every job that waits for it.
    pub(super) fn find_passed_over_jobs(&mut self) {
        let now = self.ledger.now;
        if std::mem::replace(&mut self.covered_since.1, now) == now {
            return;
        }
        let before = std::mem::take(&mut self.covered_since.0);
        if self.ledger.count(Class::Held) == 0 || self.ledger.count(Class::Waiting) == 0 {
            return;
        }
        self.survey();
        for id in self.ledger.spare.covered.clone() {
            let since = before.get(&id).copied().unwrap_or(now);
            if now.saturating_sub(since) < PATIENCE_WITH_SLURM {
                self.covered_since.0.insert(id, since);
            } else if self.ledger.get(id).is_some_and(|entry| entry.covered > 0) {
                self.ledger.refile(id, |notes| notes.passed_over = true);
                self.agenda.stir();
            }
        }
    }

    /// The step that holds other jobs and releases `unit`, if holding them is enough.
    pub(super) fn make_way(&mut self, unit: &[Job], decision: &Decision) -> Option<Step> {
        let Verdict::Wait(breach) = decision.verdict else { return None };
        let terms = self.terms_for(unit);
        let gauge = &self.ledger.pools.gauges[breach.gauge];
        let bound = breach.bound(gauge);
        let without_dormant = breach.used.saturating_sub(gauge.dormant) + u128::from(breach.asked);
        if breach.behind.is_none()
            && bound.is_some_and(|bound| without_dormant <= bound.into())
            && let Some(step) = self.displace(unit, breach, terms, Hold::Yields)
        {
            return Some(step);
        }
        self.candidates(unit, breach.gauge, Hold::Swaps).next()?;
        self.survey();
        // It takes the place of a job that had one, so it passes no reservation.
        let terms = Terms { age: Age::OLDEST, ..terms };
        self.ledger.covers_all(unit).then(|| self.displace(unit, breach, terms, Hold::Swaps))?
    }

    fn displace(
        &mut self,
        unit: &[Job],
        mut breach: Breach,
        terms: Terms,
        hold: Hold,
    ) -> Option<Step> {
        let mut out: Vec<JobId> = unit.iter().map(|job| job.id).collect();
        let mut step = Step::default();
        let mut candidates = (GaugeId::MAX, Vec::new());
        self.ledger.count_in(&out, false);
        let decision = loop {
            if candidates.0 != breach.gauge {
                let found = self.candidates(unit, breach.gauge, hold).take(MOST_YIELDING);
                let found = found.filter(|entry| hold != Hold::Swaps || entry.covered == 0);
                candidates = (breach.gauge, found.map(|entry| entry.job.id).collect());
                candidates.1.reverse();
            }
            let Some(id) = candidates.1.pop() else { break None };
            if out.contains(&id) {
                continue;
            }
            let yielding = self.unit(id);
            let ids: Vec<_> = yielding.iter().map(|job| job.id).collect();
            self.ledger.count_in(&ids, false);
            out.extend(ids);
            let token = self.token(&Verdict::Wait(breach));
            step.orders.extend(Step::holding(&yielding, token, hold).orders);
            let decision = self.ledger.decide(unit, terms);
            match decision.verdict {
                Verdict::Wait(next) if next.behind.is_none() => breach = next,
                _ => break Some(decision),
            }
        };
        self.ledger.count_in(&out, true);
        let decision = decision.filter(|decision| decision.verdict.admits())?;
        step.orders.extend(Step::admitting(unit, &decision).orders);
        step.borrows = decision.verdict != Verdict::Admit;
        Some(step)
    }

    /// Jobs that use a gauge and could yield: the owner's own first, and the youngest first.
    fn candidates(&self, unit: &[Job], gauge: GaugeId, hold: Hold) -> impl Iterator<Item = &Entry> {
        let ledger = &self.ledger;
        let (class, search) = match hold {
            Hold::Swaps => (Class::Waiting, SWAP_SEARCH),
            _ => (Class::Dormant, usize::MAX),
        };
        let limit = ledger.pools.gauges[gauge].limit;
        let own = ledger.get(unit[0].id).map(|entry| entry.payer);
        let pool = ledger.pools.pool(ledger.pools.gauges[gauge].pool);
        let others = pool.payers.iter().copied().filter(move |&payer| Some(payer) != own);
        let payers = own.into_iter().chain(others).take(search);
        let elsewhere = |job: &Job| {
            let mut own = unit.iter().flat_map(|job| &job.request.partitions);
            !own.any(|name| job.request.partitions.contains(name))
        };
        let jobs =
            payers.flat_map(move |payer| ledger.shelf(payer, class).iter().rev()).take(search);
        jobs.filter_map(|job| ledger.get(job.id)).filter(move |entry| {
            let on_gauge = entry.shares.iter().any(|share| {
                entry.uses(share, limit) > 0
                    && ledger.pools.seat(share.seat).gauges.contains(&gauge)
            });
            // The array would take the place of a task that yielded.
            let replaced = matches!(entry.job.family, Family::Task { array }
                if ledger.get(array).is_some_and(|it| ledger.arrays.contains(&it.job.age())));
            on_gauge
                && !replaced
                && !entry.job.controls.waived
                && !entry.job.is_in_flight()
                && (hold != Hold::Swaps || (!entry.notes.swapped && elsewhere(&entry.job)))
        })
    }
}
