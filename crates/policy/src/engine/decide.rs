//! The one decision: the verdict on a job, and how to narrow what its owner left open.

use std::sync::Arc;

use smallvec::SmallVec;

use super::ledger::Ledger;
use super::pools::{GaugeId, PayerId};
use super::trial::{Scale, Tally, Trial, Venue};
use super::verdict::{Decision, Grant, Order, Terms, Verdict};
use crate::charge::{Sizing, last_true};
use crate::job::Job;

/// A job with no `-N` stays uncapped while the most it could take leaves its owner under one
/// part in this many of each limit.
const WELL_WITHIN: u128 = 10;

/// The most ways of giving each component of a heterogeneous job one partition that are tried.
const MOST_CHOICES: usize = 32;

/// One component, in the partitions that are still open to it.
struct Part<'a> {
    scale: Scale<'a>,
    venues: SmallVec<[(Venue<'a>, Trial); 1]>,
    listed: usize,
    /// What it asks of each gauge, for the other components to reckon with.
    asks: Vec<(GaugeId, u64)>,
}

impl Ledger {
    /// `jobs` is one job, or the components of a heterogeneous one. None may be in the totals.
    pub(super) fn decide(&mut self, jobs: &[Job], terms: Terms) -> Decision {
        let mut best = self.decide_in_order(jobs, terms);
        let choices = jobs.iter().map(|job| job.request.partitions.len().max(1));
        let choices = choices.fold(1, usize::saturating_mul).min(MOST_CHOICES);
        if jobs.len() == 1 || choices == 1 {
            return best;
        }
        // A component with a list of partitions may have taken the only room that a later one has.
        for mut choice in 0..choices {
            if best.verdict.admits() {
                break;
            }
            let mut pick = |job: &Job| {
                let listed = &job.request.partitions;
                let partitions = (listed.len() > 1).then(|| {
                    let name = Arc::clone(&listed[choice % listed.len()]);
                    choice /= listed.len();
                    [name].into_iter().collect()
                });
                Grant { partitions, ..Grant::default() }
            };
            let picks: Vec<_> = jobs.iter().map(&mut pick).collect();
            let narrowed = jobs.iter().zip(&picks).map(|(job, it)| {
                Order { controls: job.controls, ..it.order(job.id) }.applied_to(job.clone())
            });
            let mut decision = self.decide_in_order(&narrowed.collect::<Vec<_>>(), terms);
            if decision.verdict.rank() < best.verdict.rank() {
                for (grant, pick) in decision.grants.iter_mut().zip(picks) {
                    grant.partitions = pick.partitions.filter(|_| decision.verdict.admits());
                }
                best = decision;
            }
        }
        best
    }

    /// Each component takes what the ones before it have left.
    fn decide_in_order(&mut self, jobs: &[Job], terms: Terms) -> Decision {
        let payers: SmallVec<[PayerId; 1]> = jobs.iter().map(|job| self.seat_job(job)).collect();
        let venues: SmallVec<[_; 1]> =
            jobs.iter().zip(&payers).map(|(job, &payer)| self.venues(job, payer)).collect();
        let all_have = |test: fn(&Sizing) -> bool| {
            venues.iter().all(|venues| venues.iter().any(|venue| test(&venue.sizing)))
        };
        let ready =
            all_have(|sizing| sizing.can_start()) && jobs.iter().all(|job| self.is_due(job));
        let possible = all_have(|sizing| sizing.possible);
        let mut decision = Decision { ready, possible, ..Decision::plain(Verdict::Admit) };
        let several = jobs.len() > 1;
        let all_covered = several.then(|| self.covers_all(jobs));

        let mut parts = SmallVec::<[Part; 1]>::new();
        let mut others = Tally::default();
        for ((job, payer), venues) in jobs.iter().zip(payers).zip(venues) {
            let scale = Scale { ledger: self, terms, job, payer, ready, all_covered };
            let mut part = Part::at_its_smallest(scale, venues, &others, &mut decision);
            if several {
                part.note_asks(|sizing| sizing.fewest_nodes);
                others.count(&part.asks, true);
            }
            parts.push(part);
        }
        for part in &mut parts {
            others.count(&part.asks, false);
            let mut grant = Grant::default();
            if decision.verdict.admits() {
                grant.node_cap = part.widen(&others, &mut decision);
                let slots = part.venues.iter().map(|(_, trial)| trial).min_by_key(|it| it.slots);
                if let Some(trial) = slots.filter(|trial| trial.slots < u32::MAX) {
                    grant.throttle_cap = trial.slots;
                    decision.narrowed_by = trial.tightest;
                }
            }
            if several {
                part.note_asks(|sizing| sizing.nodes_under(grant.node_cap));
                others.count(&part.asks, true);
            }
            if part.venues.len() < part.listed {
                grant.partitions =
                    Some(part.venues.iter().map(|(it, _)| it.name.clone()).collect());
            }
            decision.grants.push(grant);
        }
        decision
    }

    fn seat_job(&mut self, job: &Job) -> PayerId {
        let payer = self.pools.payer_of(&job.owner);
        for name in &job.request.partitions {
            self.pools.seat_in(payer, name);
        }
        payer
    }

    fn venues<'a>(&'a self, job: &'a Job, payer: PayerId) -> SmallVec<[Venue<'a>; 1]> {
        let payer = self.pools.payer(payer);
        let venue = |name: &'a Arc<str>| {
            let partition = self.cluster.partitions.get(name)?;
            let mut seats = SmallVec::from_buf([payer.seat(name), payer.cluster_seat]);
            seats.truncate(if self.pools.seat(seats[0]).exempt { 1 } else { 2 });
            Some(Venue { name, sizing: Sizing::new(&self.cluster, partition, &job.request), seats })
        };
        job.request.partitions.iter().filter_map(venue).collect()
    }

    pub(super) fn covers_all(&self, jobs: &[Job]) -> bool {
        let mut room = self.spare.room.clone_if_any();
        jobs.iter().all(|job| {
            self.get(job.id).is_some_and(|entry| entry.covered > 0)
                || room.serve(&self.cluster, job, 1) > 0
        })
    }
}

impl<'a> Part<'a> {
    /// Tries each partition on the fewest nodes, and keeps those with the best verdict.
    fn at_its_smallest(
        scale: Scale<'a>,
        venues: SmallVec<[Venue<'a>; 1]>,
        others: &Tally,
        decision: &mut Decision,
    ) -> Self {
        let listed = venues.len();
        let weigh = |venue: Venue<'a>| {
            let trial = scale.weigh(&venue, venue.sizing.fewest_nodes, others);
            (venue, trial)
        };
        let mut venues: SmallVec<[_; 1]> = venues.into_iter().map(weigh).collect();
        // A partition that admits a job and can never run it is no reason to give up one that can.
        let merit = |(venue, trial): &(Venue, Trial)| {
            let rank = trial.verdict.rank();
            (matches!(trial.verdict, Verdict::Never(_)), !venue.sizing.can_start(), rank)
        };
        if let Some((_, best)) = venues.iter().min_by_key(|venue| merit(venue)) {
            let (best, oversize) = (best.verdict.clone(), best.oversize);
            let waiting =
                venues.iter().filter(|(_, trial)| matches!(trial.verdict, Verdict::Wait(_)));
            if best.admits() {
                decision.narrowed_by = waiting.filter_map(|(_, trial)| trial.tightest).next_back();
            } else {
                decision.obstacles.extend(waiting.flat_map(|(_, trial)| trial.obstacles.clone()));
            }
            venues.retain(|(_, trial)| trial.verdict.rank() <= best.rank());
            decision.oversize |= oversize;
            // A later component's figures include those before it.
            if best.rank() >= decision.verdict.rank() {
                decision.verdict = best;
            }
        }
        decision.limited |= venues.iter().any(|(venue, _)| scale.gauges(venue).next().is_some());
        Self { scale, venues, listed, asks: Vec::new() }
    }

    fn note_asks(&mut self, nodes: impl Fn(&Sizing) -> u32) {
        self.asks.clear();
        for (venue, _) in &self.venues {
            let charge = self.scale.charge(venue, nodes(&venue.sizing));
            for (_, gauge) in self.scale.gauges(venue) {
                let amount = charge[self.scale.ledger.pools.gauges[gauge].limit];
                match self.asks.iter_mut().find(|(known, _)| *known == gauge) {
                    Some((_, most)) => *most = amount.max(*most),
                    None => self.asks.push((gauge, amount)),
                }
            }
        }
    }

    /// Gives back as many nodes as leave the verdict as it is. Returns the cap, 0 for none.
    fn widen(&mut self, others: &Tally, decision: &mut Decision) -> u32 {
        let (scale, rank) = (&self.scale, decision.verdict.rank());
        let as_good = |venue: &Venue, smallest: &Trial, nodes| {
            let trial = scale.weigh(venue, nodes, others);
            let fits = trial.verdict.rank() <= rank && trial.slots >= smallest.slots;
            if fits { Ok(()) } else { Err(trial.limiting_gauge()) }
        };
        let mut lowest_cap = None::<u32>;
        for (venue, smallest) in &self.venues {
            let sizing = &venue.sizing;
            let target = match scale.exposure(venue, others) {
                Exposure::None => continue,
                Exposure::Slight if sizing.is_open() => continue,
                _ if sizing.is_open() => sizing.enough_nodes,
                _ => sizing.most_nodes,
            };
            let nodes = match as_good(venue, smallest, target) {
                Ok(()) => target,
                Err(gauge) => {
                    decision.narrowed_by = gauge.or(decision.narrowed_by);
                    last_true(sizing.fewest_nodes, target, |n| as_good(venue, smallest, n).is_ok())
                }
            };
            if nodes < sizing.most_nodes {
                lowest_cap = Some(lowest_cap.map_or(nodes, |cap| cap.min(nodes)));
            }
        }
        let Some(lowest_cap) = lowest_cap else { return 0 };
        // One cap serves every partition, and must leave the job able to run in each that it keeps.
        let fewest = self.venues.iter().map(|(venue, _)| venue.sizing.fewest_nodes);
        let cap = fewest.fold(lowest_cap, u32::max);
        if cap > lowest_cap {
            self.venues.retain(|(venue, smallest)| {
                let nodes = venue.sizing.nodes_under(cap);
                nodes == venue.sizing.fewest_nodes || as_good(venue, smallest, nodes).is_ok()
            });
        }
        cap
    }
}

/// How much the job's node count matters to its limits.
enum Exposure {
    None,
    Slight,
    Real,
}

impl Scale<'_> {
    fn exposure(&self, venue: &Venue, others: &Tally) -> Exposure {
        let sizing = &venue.sizing;
        if sizing.fewest_nodes == sizing.most_nodes {
            return Exposure::None;
        }
        let [least, most] = [sizing.fewest_nodes, sizing.most_nodes].map(|n| sizing.charge(n));
        let gauges = self.gauges(venue).map(|(_, id)| &self.ledger.pools.gauges[id]);
        let mut moved = gauges.filter(|gauge| least[gauge.limit] != most[gauge.limit]).peekable();
        if moved.peek().is_none() {
            return Exposure::None;
        }
        let well_within = moved.all(|gauge| {
            let worst = u128::from(most[gauge.limit]) * u128::from(self.job.tasks());
            let bound = gauge.bound.soft.or(gauge.bound.hard).unwrap_or(u64::MAX);
            (gauge.used + worst) * WELL_WITHIN <= bound.into()
        });
        if well_within && others.is_empty() { Exposure::Slight } else { Exposure::Real }
    }
}

impl Trial {
    fn limiting_gauge(&self) -> Option<GaugeId> {
        match &self.verdict {
            Verdict::Borrow(breach) | Verdict::Wait(breach) => Some(breach.gauge),
            // The size of a limit, and not its use by other jobs.
            Verdict::Never(_) => None,
            Verdict::Admit => self.tightest,
        }
    }
}
