//! The engine's ledger, opened for a history's owners under a policy.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use quota_engine::cluster::Cluster;
use quota_engine::job::{Owner, Timestamp};
use quota_engine::ledger::{Charge, ENDLESS, Given, Ledger, Size, Standing};
use quota_engine::{Ancestors, Engine};
use quota_policy::policy::Policy;
use quota_policy::rules::Rules;

use super::people::{LookUp, People};
use crate::history::{History, Job, TimeLimit};
use crate::usage::Usage;

/// Stops a walk up a tree of accounts that has a loop.
const DEEPEST_ACCOUNT: usize = 64;

/// A job's charge is wanted several times while it waits and runs, and is too large to keep for all.
const CHARGES_KEPT: usize = 2048;

type Kept = (u32, Rc<Charge>);

pub struct Books<'a> {
    pub history: &'a History,
    pub usage: &'a Usage,
    pub rules: Arc<Rules>,
    pub ledger: Ledger,
    /// One for each of the history's owners.
    standings: Vec<Standing>,
    pub counter_count: usize,
    /// By job index, modulo [`CHARGES_KEPT`].
    charges: RefCell<Vec<Option<Kept>>>,
}

impl<'a> Books<'a> {
    pub fn open(
        history: &'a History,
        policy: Policy,
        look_up: LookUp,
        notes: &mut Vec<String>,
    ) -> Self {
        let (rules, usage) = (Arc::new(Rules::new(Arc::new(policy))), history.usage());
        let people = People::of(history, &rules, look_up);
        notes.extend(people.notes(&rules));
        let mut engine = Engine::default();
        engine.set_rules(Some(Arc::clone(&rules)));
        engine.set_cluster(Cluster { total: usage.peak, ..Cluster::default() });
        engine.set_identities(people.identities());
        if let Some(parents) = &history.parents {
            let ancestors = |account| -> Ancestors {
                let above = std::iter::successors(parents.get(account), |it| parents.get(*it));
                above.take(DEEPEST_ACCOUNT).cloned().collect()
            };
            engine.set_ancestors(parents.keys().map(|it| (Arc::clone(it), ancestors(it))));
        }

        let mut ledger = Ledger::new(&engine);
        let some = |name: &Arc<str>| (!name.is_empty()).then(|| Arc::clone(name));
        let standing = |past: &crate::history::Owner| {
            let (identity, gid) = people.of_owner(past);
            let owner = Owner {
                uid: identity.user.id,
                gid,
                account: some(&past.account)
                    .or_else(|| rules.default_account(identity).map(Into::into)),
                account_verified: past.is_verified,
                qos: some(&past.qos),
                reservation: some(&past.reservation),
                interactive: past.interactive,
            };
            ledger.standing(&owner, &past.partition)
        };
        let standings: Vec<_> = history.owners.iter().map(standing).collect();
        let counters = standings.iter().flat_map(Standing::counters);
        let counter_count = counters.map(|id| id.0 as usize + 1).max().unwrap_or(0);
        let charges = RefCell::new(vec![None; CHARGES_KEPT]);
        Self { history, usage, rules, ledger, standings, counter_count, charges }
    }

    pub fn job(&self, index: u32) -> &'a Job {
        &self.history.jobs[index as usize]
    }

    /// That of a heterogeneous job's first component.
    pub fn partition(&self, job: &Job) -> usize {
        self.usage.partition_of[self.history.shape(&job.first).owner as usize] as usize
    }

    pub fn charge(&self, index: u32) -> Rc<Charge> {
        let slot = &mut self.charges.borrow_mut()[index as usize % CHARGES_KEPT];
        slot.take_if(|(job, _)| *job != index);
        let work_out = || (index, Rc::new(self.charge_as_asked(self.job(index))));
        Rc::clone(&slot.get_or_insert_with(work_out).1)
    }

    /// As the job really was: with no time limit it is neither endless nor shortened by the policy.
    pub fn real_charge(&self, index: u32) -> Rc<Charge> {
        let job = self.job(index);
        let has_limit = |it| matches!(self.history.shape(it).time, TimeLimit::Seconds(_));
        match self.history.components(job).all(has_limit) {
            true => self.charge(index),
            false => Rc::new(self.charge_for(job, self.history.real_seconds(job), |_| false)),
        }
    }

    fn charge_as_asked(&self, job: &Job) -> Charge {
        let mut times = self.history.components(job).map(|it| self.history.shape(it).time);
        let is_endless = times.any(|time| time == TimeLimit::Unlimited);
        let seconds = if is_endless { ENDLESS } else { self.history.real_seconds(job) };
        self.charge_for(job, seconds, |time| !matches!(time, TimeLimit::Seconds(_)))
    }

    fn charge_for(&self, job: &Job, seconds: u64, is_default: fn(TimeLimit) -> bool) -> Charge {
        let components = || self.history.components(job);
        let has_names = components().all(|it| !it.nodes.is_empty());
        self.ledger.charge(components().map(|component| {
            let shape = self.history.shape(component);
            let standing = &self.standings[shape.owner as usize];
            let size = Size {
                nodes: shape.nodes.into(),
                total: shape.total(),
                resources: self.history.resources[shape.resources as usize].clone(),
                seconds,
                has_default_time: is_default(shape.time),
                ..Size::default()
            };
            let nodes = (has_names && standing.limits_nodes())
                .then(|| self.history.nodes(component).collect());
            let partition = self.usage.partition_of[shape.owner as usize] as usize;
            Given { standing, size, nodes, node_cpus: self.usage.partitions[partition].node_cpus }
        }))
    }

    /// Its real run time, unless a `time` limit takes the place of its default and ends it sooner.
    pub fn run_seconds(&self, job: &Job) -> Timestamp {
        let shape = self.history.shape(&job.first);
        match shape.time {
            TimeLimit::Seconds(_) => job.end - job.start,
            _ => (job.end - job.start).min(self.standings[shape.owner as usize].most_seconds()),
        }
    }
}
