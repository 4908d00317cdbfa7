//! The engine's pools, check and verdicts, for jobs whose size is known, such as past ones.
//!
//! A ledger has no wait queues and no nodes. Its caller keeps the jobs, and says what is idle.

use std::borrow::Cow;
use std::sync::Arc;

use quota_policy::limit::{Limit, Scope, Unit};
use quota_policy::subset::Area;
use quota_protocol::JobId;
use quota_protocol::token::Token;
use smallvec::SmallVec;

use crate::choice::{self, Choice, Part};
use crate::counter::{Claim, Load, shift};
pub use crate::counter::{Counter, CounterId};
use crate::engine::Engine;
use crate::job::{Owner, Rank, Timestamp};
use crate::pools::Applicable;
use crate::sharing::Footprint;
use crate::size::NODE_PARTS;
pub use crate::size::{ENDLESS, Size};
use crate::submit::{Decision, Manner};
use crate::verdict::{Refusal, Verdict};

pub struct Ledger(Engine);

/// What the policy makes of one owner in one partition.
pub struct Standing(Arc<str>, Arc<Applicable>);

impl Standing {
    pub fn counters(&self) -> &[CounterId] {
        &self.1.counters
    }

    /// The time limit that a job with no `--time` gets, at most.
    pub fn most_seconds(&self) -> u64 {
        self.1.most_seconds
    }

    pub fn limits_nodes(&self) -> bool {
        self.1.shares_nodes
    }
}

/// One component of a job.
pub struct Given<'a> {
    pub standing: &'a Standing,
    pub size: Size,
    /// With `None` it shares no node with any other job.
    pub nodes: Option<Arc<[u32]>>,
    /// How many CPUs a node has.
    pub node_cpus: u64,
}

/// What a job adds to each counter.
pub struct Charge(Choice);

impl Charge {
    /// Each counter with its amount, from the job's own limits outward.
    pub fn amounts(&self) -> impl Iterator<Item = (CounterId, u64)> {
        self.0.needs.iter().map(|need| (need.counter, need.amount))
    }

    pub fn seconds(&self) -> u64 {
        self.0.needs.iter().map(|need| need.seconds).max().unwrap_or(0)
    }
}

/// The verdict on a start.
pub struct Ruling {
    pub verdict: Verdict,
    /// It waits for nothing but spare room.
    pub could_borrow: bool,
    /// It has no claim on a shared pool.
    pub fails_own_limit: bool,
}

impl Verdict {
    /// The limit that it names.
    pub fn counter(&self) -> Option<CounterId> {
        match self {
            Self::Borrow(it) | Self::Wait(it) | Self::Never(Refusal::TooLarge(it)) => {
                Some(it.counter)
            }
            _ => None,
        }
    }
}

impl Ledger {
    /// Takes the policy, the names and the cluster's totals from an engine.
    pub fn new(engine: &Engine) -> Self {
        Self(engine.without_jobs())
    }

    pub fn set_time(&mut self, now: Timestamp) {
        self.0.set_time(now);
    }

    pub fn standing(&mut self, owner: &Owner, partition: &Arc<str>) -> Standing {
        Standing(Arc::clone(partition), self.0.pools.applicable(owner, partition))
    }

    pub fn counter(&self, id: CounterId) -> &Counter {
        &self.0.pools.counters[id]
    }

    /// The user's, group's or account's name, and the subset, of a counter's pool.
    pub fn pool_of(&self, id: CounterId) -> (Option<&str>, Option<&Area>) {
        let (key, pool) = self.0.pools.pool(self.counter(id).pool);
        (pool.name.as_deref(), key.area.as_ref())
    }

    pub fn token(&self, verdict: &Verdict) -> Option<Token> {
        self.0.token(verdict)
    }

    pub fn charge<'a>(&self, components: impl Iterator<Item = Given<'a>>) -> Charge {
        let (mut parts, mut node_cpus, mut cpus) = (SmallVec::<[Part; 1]>::new(), 1, 0_u64);
        for Given { standing: Standing(partition, applicable), size, nodes, node_cpus: each } in
            components
        {
            (node_cpus, cpus) = (node_cpus.max(each), cpus.saturating_add(size.total.cpus));
            let (partition, applicable) = (Arc::clone(partition), Arc::clone(applicable));
            let footprint = nodes.map_or(Footprint::Apart, Footprint::Placed);
            parts.push(Part { partition, applicable, size, footprint });
        }
        let mut needs = choice::needs(&parts, &self.0.pools.counters, &self.0.cluster);
        if matches!(parts[0].footprint, Footprint::Placed(_)) {
            // A pending job counts for the part of a node that it fills.
            for need in needs.iter_mut().filter(|it| self.counter(it.counter).shares_nodes()) {
                need.weight = need.weight.min(cpus.saturating_mul(NODE_PARTS) / node_cpus);
            }
        }
        Charge(Choice { parts, needs })
    }

    pub fn judge_submission(
        &self,
        job: &Charge,
        manner: Manner,
        is_covered: impl Fn() -> bool,
    ) -> Decision {
        let (mut choice, parts) = (Cow::Borrowed(&job.0), &job.0.parts);
        for (index, need) in job.0.needs.iter().enumerate() {
            let sharing = self.0.sharing(need.counter);
            if sharing.counter.shares_nodes() {
                // Those of its nodes that the pool has already had room for it.
                let shared = parts.iter().map(|it| sharing.shared_nodes(&it.footprint, &it.size));
                choice.to_mut().needs[index].idle_parts = shared.sum::<u64>() * NODE_PARTS;
            }
        }
        self.0.decide_with(std::slice::from_ref(&*choice), manner, &[], |_| is_covered())
    }

    pub fn judge_start(
        &self,
        id: JobId,
        job: &Charge,
        has_spare_room: impl FnOnce() -> bool,
    ) -> Ruling {
        let judgement = self.0.judge(&job.0, self.0.terms(Some(rank(id))), has_spare_room);
        Ruling {
            could_borrow: judgement.check.fits_hard_limits(),
            fails_own_limit: self.0.fails_own_limit(&judgement),
            verdict: judgement.verdict,
        }
    }

    /// Has a job set its share of a counter aside, against the jobs with higher ids.
    pub fn set_aside(&mut self, counter: CounterId, claimant: Option<(JobId, &Charge)>) {
        let claim = claimant.and_then(|(id, Charge(choice))| {
            let judgement = self.0.judge(choice, self.0.terms(Some(rank(id))), || false);
            let start = self.0.time_of_room(choice, &judgement)?;
            let amount = choice.needs.iter().find(|need| need.counter == counter)?.amount;
            let taken = self.counter(counter).used_at(start) + u128::from(amount);
            Some(Claim { rank: rank(id), start, amount, taken, binds_borrowers: true })
        });
        self.0.pools.counters[counter].set_claim(claim);
    }

    /// Counts a job as `submitted`, or stops doing so.
    pub fn shift_pending(&mut self, job: &Charge, add: bool) {
        self.shift_waiting(job, Limit::Submitted, add);
    }

    /// Counts a job as `queued`, or stops doing so.
    pub fn shift_queued(&mut self, job: &Charge, add: bool) {
        self.shift_waiting(job, Limit::Queued, add);
    }

    fn shift_waiting(&mut self, job: &Charge, limit: Limit, add: bool) {
        for need in &job.0.needs {
            let counter = &mut self.0.pools.counters[need.counter];
            if counter.limit == limit && counter.scope != Scope::Job {
                shift(&mut counter.pending, 1, add);
            }
        }
    }

    /// Counts a pending job as ready to run, or stops doing so.
    pub fn shift_eligible(&mut self, job: &Charge, add: bool) {
        for need in &job.0.needs {
            let counter = &mut self.0.pools.counters[need.counter];
            if counter.adds_up() && counter.binds_at_start() {
                shift(&mut counter.eligible, need.weight.into(), add);
            }
        }
    }

    /// Counts a job as running since `start`, or stops doing so.
    pub fn shift_running(&mut self, id: JobId, job: &Charge, start: Timestamp, add: bool) {
        for need in &job.0.needs {
            let counter = &mut self.0.pools.counters[need.counter];
            let seconds = need.seconds.clamp(1, LONGEST_SECONDS);
            let (end, mut fixed, mut draining) = (start + seconds, need.amount, 0);
            if !counter.adds_up() || counter.limit == Limit::Queued {
                continue;
            } else if counter.limit.unit() == Unit::Work {
                (fixed, draining) = (0, (need.amount / need.seconds.max(1)).max(1));
            } else if counter.shares_nodes() {
                let parts = job.0.parts.iter();
                for part in parts.filter(|it| it.applicable.counters.contains(&need.counter)) {
                    let Footprint::Placed(nodes) = &part.footprint else { continue };
                    nodes.iter().for_each(|&node| counter.shift_node(node, id, end, add));
                    fixed = 0;
                }
            }
            if fixed + draining > 0 {
                counter.shift_load(id, Load { end, fixed, draining }, add);
            }
        }
    }
}

/// Slurm plans for a job with no time limit to end after a year.
const LONGEST_SECONDS: u64 = 365 * 86_400;

fn rank(id: JobId) -> Rank {
    Rank::new(0, 0, None, id)
}
