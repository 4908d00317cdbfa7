//! The one check: whether what a job needs fits beside what is in use. It changes nothing.

use quota_policy::limit::Unit;
use smallvec::SmallVec;

use crate::counter::{Claim, Counter, CounterId, Counters};
use crate::job::{Rank, Timestamp};
use crate::size::{ENDLESS, NODE_PARTS, Rounding};
use crate::verdict::{Breach, Refusal, Verdict};

/// What a job would add to one counter, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Need {
    pub counter: CounterId,
    pub amount: u64,
    pub seconds: u64,
    pub rounding: Option<Rounding>,
    /// What it counts for while it is pending.
    pub weight: u64,
    /// For `nodes`, how many of them the pool has already, and how much is idle on those.
    pub shared: u64,
    pub idle_parts: u64,
}

pub type Needs = SmallVec<[Need; 4]>;

/// What a job is checked beside.
#[derive(Clone, Copy, Default)]
pub struct Terms<'a> {
    pub now: Timestamp,
    /// The shares that jobs ahead of this rank have set aside count too.
    pub rank: Option<Rank>,
    /// The pending jobs that are ready to run count too.
    pub with_eligible: bool,
    /// What the job itself already adds to the counters.
    pub credit: &'a [(CounterId, u128)],
}

#[derive(Clone, Debug)]
pub struct Check {
    /// A hard limit that the job exceeds all by itself.
    pub too_large: Option<Breach>,
    /// Limits that it has to wait for.
    pub stops: SmallVec<[Breach; 1]>,
    /// Soft limits, which it may pass on spare room.
    pub soft: SmallVec<[Breach; 1]>,
    /// How many such jobs fit the hard limits, and the counter that sets that number.
    pub slots: (u64, Option<CounterId>),
    pub soft_slots: (u64, Option<CounterId>),
}

pub fn check(counters: &Counters, needs: impl IntoIterator<Item = Need>, terms: Terms) -> Check {
    let unbounded = (u64::MAX, None);
    let (stops, soft) = Default::default();
    let mut check = Check { too_large: None, stops, soft, slots: unbounded, soft_slots: unbounded };
    for need in needs {
        check.add(&counters[need.counter], &need, terms);
    }
    check
}

impl Check {
    pub fn fits_hard_limits(&self) -> bool {
        self.too_large.is_none() && self.stops.is_empty()
    }

    pub fn verdict(&self, has_spare_room: impl FnOnce() -> bool) -> Verdict {
        match (self.too_large, self.stops.first(), self.soft.first()) {
            (Some(breach), ..) => Verdict::Never(Refusal::TooLarge(breach)),
            (_, Some(&breach), _) => Verdict::Wait(breach),
            (_, _, Some(&breach)) if has_spare_room() => Verdict::Borrow(breach),
            (_, _, Some(&breach)) => Verdict::Wait(breach),
            _ => Verdict::Admit,
        }
    }

    pub fn breaches(&self) -> impl Iterator<Item = &Breach> {
        self.stops.iter().chain(&self.soft)
    }

    fn add(&mut self, counter: &Counter, need: &Need, terms: Terms) {
        let eligible = if terms.with_eligible { counter.eligible } else { 0 };
        let own = terms.credit.iter().filter(|it| it.0 == need.counter).map(|it| it.1).sum();
        let added = need.amount - need.shared;
        let used = if counter.shares_nodes() {
            // Pending jobs take only as many more nodes as they and this one fill.
            let parts = (eligible.saturating_sub(own) + u128::from(need.weight))
                .saturating_sub(need.idle_parts.into());
            let nodes = if eligible > own { parts.div_ceil(NODE_PARTS.into()) } else { 0 };
            counter.used(terms.now) + nodes.saturating_sub(added.into())
        } else {
            (counter.used(terms.now) + eligible).saturating_sub(own)
        };
        let (asked, soft, hard) = (need.amount, counter.bound().soft, counter.bound().hard);
        let breach = Breach {
            counter: need.counter,
            used,
            counts_pending: eligible > own,
            asked,
            soft: false,
            behind: None,
            rounding: need.rounding,
        };
        let passes = |bound: Option<u64>, total: u128| bound.is_some_and(|it| total > it.into());
        // A job that adds no node may run in a pool that is past its limit.
        let adds_nothing = added == 0 && used == counter.used(terms.now);
        let total = if adds_nothing { 0 } else { used + u128::from(added) };
        let claim = counter.claim().filter(|claim| terms.rank.is_some_and(|it| claim.rank < it));
        let then = claim.map_or(0, |claim| total_at_start_of(&claim, counter, need, terms.now));
        let behind = Breach { behind: claim.map(|claim| claim.rank.job), ..breach };
        let claims_soft = claim.is_some_and(|claim| !passes(soft, claim.amount.into()));

        if passes(hard, asked.into()) || (asked == ENDLESS && counter.limit.unit() == Unit::Work) {
            self.too_large.get_or_insert(breach);
        } else if passes(hard, total) {
            self.stops.push(breach);
        } else if passes(hard, then) {
            self.stops.push(behind);
        } else if claims_soft && passes(soft, then) && claim.is_some_and(|it| it.binds_borrowers) {
            self.stops.push(Breach { soft: true, ..behind });
        } else if passes(soft, total) {
            self.soft.push(Breach { soft: true, ..breach });
        } else if claims_soft && passes(soft, then) {
            self.soft.push(Breach { soft: true, ..behind });
        }

        if counter.adds_up() {
            for (slots, bound) in [(&mut self.slots, hard), (&mut self.soft_slots, soft.or(hard))] {
                let room = |bound| u128::from(bound).saturating_sub(used) as u64;
                let fitting = bound.map_or(u64::MAX, |bound| {
                    let parts =
                        room(bound).saturating_mul(NODE_PARTS).saturating_add(need.idle_parts);
                    match counter.shares_nodes() {
                        true => (parts / need.weight.max(1)).max((added <= room(bound)).into()),
                        false => room(bound) / asked.max(1),
                    }
                });
                if fitting < slots.0 {
                    *slots = (fitting, Some(need.counter));
                }
            }
        }
    }
}

/// What would be in use as the claimant starts, with this job started now; 0 if it has ended by then.
fn total_at_start_of(claim: &Claim, counter: &Counter, need: &Need, now: Timestamp) -> u128 {
    let (amount, seconds) = (u128::from(need.amount), u128::from(need.seconds));
    match need.seconds.saturating_sub(claim.start.saturating_sub(now)) {
        0 => 0,
        left if counter.limit.unit() == Unit::Work => {
            claim.taken + amount * u128::from(left) / seconds
        }
        _ => claim.taken + amount,
    }
}
