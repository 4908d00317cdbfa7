//! Weighs one job, in one partition and at one node count, against each gauge that it moves.

use std::cell::OnceCell;
use std::sync::Arc;

use smallvec::SmallVec;

use super::ledger::Ledger;
use super::pools::{Gauge, GaugeId, PayerId, SeatId};
use super::shares::Share;
use super::verdict::{Breach, Refusal, Terms, Verdict};
use crate::charge::{Charge, ENDLESS, Sizing};
use crate::job::{Family, Job};
use crate::limit::{Limit, Scope};

/// One partition of a job's list.
pub(super) struct Venue<'a> {
    pub name: &'a Arc<str>,
    pub sizing: Sizing<'a>,
    /// The partition's own, and the cluster-wide one unless the partition is exempt.
    pub seats: SmallVec<[SeatId; 2]>,
}

/// What the other components of a heterogeneous job ask of each gauge, where that is anything.
#[derive(Default)]
pub(super) struct Tally(Vec<(GaugeId, u128)>);

impl Tally {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn position(&self, gauge: GaugeId) -> Result<usize, usize> {
        self.0.binary_search_by_key(&gauge, |&(known, _)| known)
    }

    fn of(&self, gauge: GaugeId) -> u64 {
        self.position(gauge).map_or(0, |at| self.0[at].1.try_into().unwrap_or(u64::MAX))
    }

    /// Adds or takes away one component's amounts.
    pub fn count(&mut self, asks: &[(GaugeId, u64)], add: bool) {
        for &(gauge, amount) in asks.iter().filter(|(_, amount)| *amount > 0) {
            match self.position(gauge) {
                Ok(at) if add => self.0[at].1 += u128::from(amount),
                Ok(at) => self.0[at].1 -= u128::from(amount),
                Err(at) => self.0.insert(at, (gauge, amount.into())),
            }
        }
        self.0.retain(|(_, sum)| *sum > 0);
    }
}

pub(super) struct Scale<'a> {
    pub ledger: &'a Ledger,
    pub terms: Terms,
    pub job: &'a Job,
    pub payer: PayerId,
    pub ready: bool,
    /// Whether spare room covers a heterogeneous job, which has to start whole.
    pub all_covered: Option<bool>,
}

pub(super) struct Trial {
    pub verdict: Verdict,
    /// How many of its jobs may be active at once; `u32::MAX` is all that it asks for.
    pub slots: u32,
    /// The limit that sets `slots`.
    pub tightest: Option<GaugeId>,
    pub obstacles: SmallVec<[Breach; 2]>,
    pub oversize: bool,
}

/// The fewest slots that any gauge so far allows.
struct Fewest(u32, Option<Breach>);

impl Fewest {
    fn lower(&mut self, slots: u32, breach: Breach) {
        if slots < self.0 {
            *self = Self(slots, Some(breach));
        }
    }
}

impl Scale<'_> {
    pub(super) fn gauges(&self, venue: &Venue) -> impl Iterator<Item = (SeatId, GaugeId)> {
        let pools = &self.ledger.pools;
        let seats = venue.seats.clone().into_iter();
        seats.flat_map(|seat| pools.seat(seat).gauges.iter().map(move |&id| (seat, id)))
    }

    /// What one of its jobs counts for; under `submitted`, all of them.
    pub(super) fn charge(&self, venue: &Venue, nodes: u32) -> Charge {
        let mut charge = venue.sizing.charge(nodes);
        charge[Limit::Queued] = (self.ready && !self.terms.let_off_queued).into();
        charge[Limit::Submitted] = if self.terms.arriving { self.job.tasks().into() } else { 0 };
        charge
    }

    pub(super) fn weigh(&self, venue: &Venue, nodes: u32, others: &Tally) -> Trial {
        let pools = &self.ledger.pools;
        let mut trial = Trial {
            verdict: Verdict::Admit,
            slots: u32::MAX,
            tightest: None,
            obstacles: SmallVec::new(),
            oversize: false,
        };
        let never = |refusal, trial| Trial { verdict: Verdict::Never(refusal), ..trial };
        if !pools.payer(self.payer).may_use_account {
            return never(Refusal::NoAccount(self.payer), trial);
        }
        if pools.seat(venue.seats[0]).denied {
            return never(Refusal::NoRule(self.payer, Arc::clone(venue.name)), trial);
        }
        let charge = self.charge(venue, nodes);
        let (started, wanted) = self.started_and_wanted();
        let covered = OnceCell::new();
        let covered = || *covered.get_or_init(|| self.covered(venue, nodes, wanted));
        let [mut hard, mut soft] =
            [(); 2].map(|()| Fewest(wanted.min(self.terms.most_slots), None));
        let mut taken: Option<(SeatId, Charge)> = None;
        for (seat, id) in self.gauges(venue) {
            let gauge = &pools.gauges[id];
            let (limit, each) = (gauge.limit, charge[gauge.limit]);
            let beside = others.of(id);
            if each == 0 || (beside > 0 && limit.counts_jobs()) {
                continue;
            }
            let asked = each.saturating_add(beside);
            let older = gauge.reservation.filter(|made| made.job < self.terms.age);
            let behind = older.map(|made| made.job.id);
            let breach = Breach { gauge: id, used: gauge.used, asked, soft: false, behind };
            let exceeds = |bound: Option<u64>| {
                limit != Limit::Queued && bound.is_some_and(|bound| asked > bound)
            };
            if each == ENDLESS && limit == Limit::CpuSeconds || exceeds(gauge.bound.hard) {
                return never(Refusal::TooLarge(Breach { behind: None, ..breach }), trial);
            }
            trial.oversize |= exceeds(gauge.bound.soft);

            if started > 0 && taken.is_none_or(|(known, _)| known != seat) {
                taken =
                    Some((seat, self.ledger.taken_by_tasks(self.job.id, &Share { seat, charge })));
            }
            let taken = taken.map_or(0, |(_, taken)| taken[limit]);
            let slots = |bound: Option<u64>, used: u128| {
                let Some(bound) = bound else { return u32::MAX };
                if self.terms.waits_its_turn && older.is_some() {
                    return 0;
                }
                let set_aside = i128::from(beside) + older.map_or(0, |made| made.amount.into());
                self.slots(
                    gauge,
                    i128::from(bound) - used as i128 - set_aside,
                    each,
                    taken,
                    &covered,
                )
            };
            let under_hard = slots(gauge.bound.hard, gauge.used);
            let mut under_soft = slots(gauge.bound.soft, gauge.used);
            if self.terms.entitled && gauge.borrowed > 0 {
                under_soft = under_soft.max(slots(gauge.bound.soft, gauge.used - gauge.borrowed));
            }
            let softly = Breach { soft: true, ..breach };
            hard.lower(under_hard, breach);
            soft.lower(under_soft, softly);
            if behind.is_some() {
                // A reservation binds even a job that could borrow, or borrowers would starve its holder.
                hard.lower(under_soft, softly);
            }
            if under_hard.min(under_soft) == 0 {
                trial.obstacles.push(if under_hard == 0 { breach } else { softly });
            }
        }

        let may_borrow = self.terms.may_borrow && soft.0 < hard.0 && covered() > 0;
        let borrowed = if may_borrow { hard.0.min(started.saturating_add(covered())) } else { 0 };
        let Fewest(slots, tightest) = match soft {
            Fewest(within, Some(breach)) if borrowed > within => {
                trial.verdict = Verdict::Borrow(breach);
                if borrowed == hard.0 { hard } else { Fewest(borrowed, Some(breach)) }
            }
            _ if soft.0 < hard.0 => soft,
            _ => hard,
        };
        trial.tightest = tightest.map(|breach| breach.gauge);
        trial.slots = if slots < wanted { slots } else { u32::MAX };
        match tightest {
            Some(breach) if slots == 0 => trial.verdict = Verdict::Wait(breach),
            _ => trial.obstacles.clear(),
        }
        trial
    }

    /// For an array: its tasks that have active records, and how many it would like to be active.
    fn started_and_wanted(&self) -> (u32, u32) {
        let Family::Array { tasks, throttle } = self.job.family else { return (0, 1) };
        let started = self.ledger.task_loads(self.job.id).map(|(_, tasks)| tasks).sum();
        let all = tasks.saturating_add(started);
        (started, if throttle > 0 { throttle.min(all) } else { all })
    }

    /// How many of its jobs could start now without delaying any other.
    fn covered(&self, venue: &Venue, nodes: u32, wanted: u32) -> u32 {
        self.all_covered.map(u32::from).unwrap_or_else(|| {
            let already = self.ledger.get(self.job.id).map_or(0, |entry| entry.covered);
            already
                + self.ledger.spare.room.covers(
                    &venue.sizing,
                    nodes,
                    wanted.saturating_sub(already),
                )
        })
    }

    /// How many of its jobs one bound allows at once. `taken` is the part of `used` that its own
    /// tasks have.
    fn slots(
        &self,
        gauge: &Gauge,
        mut room: i128,
        each: u64,
        taken: u64,
        covered: &dyn Fn() -> u32,
    ) -> u32 {
        let each = i128::from(each);
        if matches!(gauge.scope, Scope::Job) && gauge.limit != Limit::Queued
            || gauge.limit == Limit::Submitted
        {
            return if each <= room { u32::MAX } else { 0 };
        }
        let all = each * i128::from(self.job.tasks());
        if gauge.limit == Limit::Queued && all > room {
            room = room.max(0) + i128::from(covered());
        }
        let count = |room: i128| match all <= room {
            true => u32::MAX,
            false => ((room + i128::from(taken)) / each).clamp(0, (u32::MAX - 1).into()) as u32,
        };
        // An array leaves a place for a younger held job, unless other jobs' ending will make one.
        let is_array = matches!(self.job.family, Family::Array { .. });
        let younger = gauge.reservation.filter(|made| is_array && made.job > self.job.age());
        let others = gauge.used.saturating_sub(taken.into()) as i128;
        let place = younger.map_or(0, |made| (i128::from(made.amount) - others).max(0));
        Some(count(room - place)).filter(|&slots| slots > 0).unwrap_or_else(|| count(room))
    }
}
