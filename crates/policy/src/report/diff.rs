//! What another policy would change, found by letting the governor loose on a copy of the engine.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Lockout, Reporter, Row, lockouts, unnamed};
use crate::Map;
use crate::engine::{Engine, Fresh, Notes, Order, Records};
use crate::file::Texts;
use crate::identity::Identity;
use crate::job::{Job, JobId};
use crate::policy::OnLimit;
use crate::rules::Rules;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Diff {
    /// The old value and the new, if they differ.
    pub on_limit: Option<[OnLimit; 2]>,
    pub locked_out: Vec<Lockout>,
    pub held: Vec<Moved>,
    pub released: Vec<Moved>,
    /// Active jobs whose nodes, throttle or partitions would be narrowed or widened.
    pub resized: Vec<Moved>,
    /// Hard limits that jobs beyond our reach, such as running ones, would exceed.
    pub exceeded: Vec<Row>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Moved {
    pub job: JobId,
    pub user: String,
    /// What `squeue` would show for a held job.
    pub reason: Option<String>,
}

/// Names a preview that is being worked out.
pub type Ticket = u64;

/// A policy to try, and a copy of what it takes to try it.
pub struct Preview {
    texts: Texts,
    engine: Engine,
    jobs: Vec<(Job, Notes)>,
}

/// Records that change only by the governor's orders: all of them as they were, by id, and
/// those that have changed.
struct Copies<'a> {
    before: &'a [(Job, Notes)],
    changed: Map<JobId, Job>,
}

impl Records for Copies<'_> {
    fn refresh(&mut self, _: JobId) -> Fresh {
        Fresh::Same
    }

    fn apply(&mut self, order: &Order) -> Fresh {
        let Ok(at) = self.before.binary_search_by_key(&order.id, |(job, _)| job.id) else {
            return Fresh::Gone;
        };
        let job = self.changed.entry(order.id).or_insert_with(|| self.before[at].0.clone());
        *job = order.applied_to(job.clone());
        Fresh::Changed(job.clone())
    }
}

impl Reporter<'_> {
    /// A preview that has no jobs yet, if the viewer may have one.
    pub(super) fn preview(&mut self, texts: Texts) -> Result<Preview, String> {
        // A short policy can cost the controller gigabytes, and would show who is in which group.
        if !self.viewer.operator {
            return Err("only root, SlurmUser or an operator may preview a policy".to_owned());
        }
        Ok(Preview { texts, engine: self.engine.without_jobs(), jobs: Vec::new() })
    }
}

impl Preview {
    pub fn copy_jobs(&mut self, from: &Engine, ids: &[JobId]) {
        let entries = ids.iter().filter_map(|&id| from.entry(id));
        self.jobs.extend(entries.map(|entry| (entry.job.clone(), entry.notes)));
    }

    pub fn work_out(self, identity: impl Fn(u32) -> Option<Arc<Identity>>) -> Result<Diff, String> {
        let Self { texts, mut engine, mut jobs } = self;
        let policy = Arc::new(texts.load().policy.map_err(|faults| faults.0[0].to_string())?);
        let old = engine.policy().clone();
        engine.set_rules(Arc::new(Rules::new(policy.clone())));
        engine.expect_jobs(jobs.len());
        jobs.sort_unstable_by_key(|(job, _)| job.id);
        for (job, notes) in &jobs {
            let uid = job.owner.uid;
            if engine.rules().use_identities() && engine.identity(uid).is_none() {
                engine.set_identities([identity(uid).ok_or_else(|| unnamed(uid))?]);
            }
            engine.enter_afresh(job.clone(), *notes);
        }
        govern(&mut engine, &mut Copies { before: &jobs, changed: Map::default() });

        let after = engine.ledger();
        let known: Map<_, _> =
            after.pools.identities().map(|it| (it.user.name.as_str(), it)).collect();
        let mut diff = Diff {
            on_limit: (old.on_limit != policy.on_limit).then_some([old.on_limit, policy.on_limit]),
            locked_out: lockouts(&old, &policy, |name| Some((***known.get(name)?).clone())),
            ..Diff::default()
        };
        for (was, notes) in jobs.iter().filter(|(job, _)| !job.is_in_flight()) {
            let Some(is) = after.get(was.id) else { continue };
            let job = &is.job;
            let resized = was.controls != job.controls || was.request != job.request;
            let list = match (was.controls.held, job.controls.held) {
                (false, true) => &mut diff.held,
                (true, false) => &mut diff.released,
                (true, true) if is.notes.never && !notes.never => &mut diff.held,
                (false, false) if resized && job.pending().is_some() => &mut diff.resized,
                _ => continue,
            };
            let user = after.pools.payer(is.payer).identity.user.name.clone();
            list.push(Moved { job: job.id, user, reason: job.shown.map(|token| token.reason()) });
        }
        for pool in after.pools.all() {
            let gauges = after.pools.gauges[pool.gauges.clone()].iter();
            let over = gauges.filter(|it| it.is_exceeded());
            diff.exceeded.extend(over.map(|gauge| Row::of(pool, gauge)));
        }
        Ok(diff)
    }
}

/// Until nothing is left to change. Bounded, as nobody could stop it.
fn govern(engine: &mut Engine, records: &mut Copies) {
    for _ in 0..4 * records.before.len() + 16 {
        while engine.think(1024) {}
        if !engine.has_changes() && !engine.has_thoughts() {
            break;
        }
        while engine.has_changes() {
            engine.act(records);
        }
    }
}
