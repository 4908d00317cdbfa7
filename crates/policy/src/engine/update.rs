//! The decision on a change to a job that exists.

use std::sync::Arc;

use super::Engine;
use super::pools::GaugeId;
use super::verdict::{Breach, Decision, Refusal, Terms, Verdict};
use crate::Map;
use crate::job::{Age, Controls, Job, JobId};
use crate::limit::{Limit, Scope};

#[must_use]
#[derive(Clone, Debug)]
pub enum Amendment {
    /// It raises no charge, or fits under the caps that the job has.
    Fits,
    /// It fits once the job is narrowed anew.
    NeedsNarrowing(Decision),
    Breaches(Decision),
}

impl Engine {
    /// Judges a job that the ledger has, as an update would leave it, and as if there were no
    /// submissions under the ids in `ignored`.
    pub fn judge_update(&mut self, after: &Job, ignored: &[JobId]) -> Amendment {
        self.settle();
        let Some(before) = self.job(after.id).cloned() else { return Amendment::Fits };
        let (was, will_be) = (self.asks(&before), self.asks(after));
        let rise =
            |gauge: &GaugeId| will_be[gauge].saturating_sub(was.get(gauge).map_or(0, |it| *it));
        let raised: Vec<GaugeId> =
            will_be.keys().copied().filter(|gauge| rise(gauge) > 0).collect();
        if raised.is_empty() && !self.trespasses(&before, after) {
            return Amendment::Fits;
        }
        let gauges = &self.ledger.pools.gauges;
        let arriving = raised.iter().any(|&gauge| gauges[gauge].limit == Limit::Submitted);
        if after.pending().is_none() {
            let breach = raised.into_iter().find_map(|id| {
                let (gauge, asked) = (&gauges[id], will_be[&id]);
                let own = if gauge.scope == Scope::Job { 0 } else { asked - rise(&id) };
                let used = gauge.used.saturating_sub(own.into());
                let breach = Breach { gauge: id, used, asked, soft: false, behind: None };
                match gauge.bound.hard? {
                    hard if asked > hard => Some(Verdict::Never(Refusal::TooLarge(breach))),
                    hard => {
                        (used + u128::from(asked) > hard.into()).then_some(Verdict::Wait(breach))
                    }
                }
            });
            return breach.map_or(Amendment::Fits, |it| Amendment::Breaches(Decision::plain(it)));
        }
        let mut unit = self.unit(after.id);
        let Some(index) = unit.iter().position(|job| job.id == after.id) else {
            return Amendment::Fits;
        };
        unit[index] = after.clone();
        let own: Vec<_> = unit.iter().map(|job| job.id).chain(ignored.iter().copied()).collect();
        let age = if before.controls.held { Age::OLDEST } else { unit[0].age() };
        let decision = self.judge(&unit, &own, Terms { age, arriving, ..Terms::ARRIVING });
        if !decision.verdict.admits() {
            Amendment::Breaches(decision)
        } else if decision.is_met_by(&unit) {
            Amendment::Fits
        } else {
            Amendment::NeedsNarrowing(decision)
        }
    }

    /// What the job would add to each gauge if we did not hold it. A held job is narrowed on its
    /// release, so only its smallest size matters.
    fn asks(&mut self, job: &Job) -> Map<GaugeId, u64> {
        let node_cap = if job.controls.held { 1 } else { job.controls.node_cap };
        let controls = Controls { held: false, node_cap, ..job.controls };
        let active = Job { controls, ..job.clone() };
        let payer = self.ledger.pools.payer_of(&job.owner);
        let (shares, _) = self.ledger.shares_of(&active, payer);
        let pools = &self.ledger.pools;
        let mut asks = Map::default();
        for share in &shares {
            let gauges = pools.seat(share.seat).gauges.iter();
            asks.extend(gauges.map(|&gauge| (gauge, share.charge[pools.gauges[gauge].limit])));
        }
        asks
    }

    /// Whether the update takes the job into an account or a partition that is closed to its owner.
    fn trespasses(&mut self, before: &Job, after: &Job) -> bool {
        let pools = &mut self.ledger.pools;
        let payer = pools.payer_of(&after.owner);
        let is_new = |name: &&Arc<str>| !before.request.partitions.contains(name);
        (after.owner != before.owner && !pools.payer(payer).may_use_account)
            || after.request.partitions.iter().filter(is_new).any(|name| {
                let seat = pools.seat_in(payer, name);
                pools.seat(seat).denied
            })
    }
}
