//! What another policy would change, found by letting the governor loose on a copy of the engine.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Lockout, Reporter, Row, lockouts};
use crate::Map;
use crate::engine::{Class, Engine, Fresh, Order, Records};
use crate::file::Texts;
use crate::job::{Job, JobId};
use crate::policy::OnLimit;
use crate::rules::Rules;

/// A preview costs the controller as much as a change of policy, so not everyone may ask for one
/// of a long queue or a long file.
const MOST_JOBS_FOR_USERS: usize = 5000;
const MOST_KIB_FOR_USERS: usize = 64;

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

/// Records that change only by the governor's orders.
struct Copies(Map<JobId, Job>);

impl Records for Copies {
    fn refresh(&mut self, _: JobId) -> Fresh {
        Fresh::Same
    }

    fn apply(&mut self, order: &Order) -> Fresh {
        let Some(job) = self.0.get_mut(&order.id) else { return Fresh::Gone };
        *job = order.applied_to(job.clone());
        Fresh::Changed(job.clone())
    }
}

impl Reporter<'_> {
    pub(super) fn diff(&mut self, texts: &Texts) -> Result<Diff, String> {
        let ledger = self.engine.ledger();
        let queue: usize = Class::ALL.iter().map(|&class| ledger.count(class)).sum();
        let bytes: usize = texts.files.values().map(|text| text.len()).sum();
        let costly = queue > MOST_JOBS_FOR_USERS || bytes > MOST_KIB_FOR_USERS << 10;
        if costly && !self.viewer.operator {
            return Err(format!(
                "only an operator may preview past {MOST_JOBS_FOR_USERS} jobs or \
                 {MOST_KIB_FOR_USERS} KiB of policy"
            ));
        }
        // A made-up policy would show who is in which group, and what they run.
        if !self.viewer.sees_everyone() {
            return Err("under Slurm's PrivateData, only an operator may preview".to_owned());
        }
        let policy = Arc::new(texts.load().policy.map_err(|faults| faults.0[0].to_string())?);
        let rules = Arc::new(Rules::new(policy.clone()));
        if rules.use_identities() {
            let owners = ledger.pools.payers().map(|(_, payer)| payer.owner.uid);
            let mut uids: Vec<_> = owners.collect();
            uids.retain(|&uid| self.engine.identity(uid).is_none());
            for uid in uids {
                self.identity(uid)?;
            }
        }
        let ledger = self.engine.ledger();
        let mut copies = Copies(ledger.iter().map(|it| (it.job.id, it.job.clone())).collect());
        let mut preview = self.engine.clone();
        preview.set_rules(rules);
        govern(&mut preview, &mut copies);

        let old = self.engine.policy().clone();
        let ledger = self.engine.ledger();
        let known = ledger.pools.payers().map(|(_, payer)| &payer.identity);
        let known: Map<_, _> = known.map(|it| (it.user.name.as_str(), it)).collect();
        let mut diff = Diff {
            on_limit: (old.on_limit != policy.on_limit).then_some([old.on_limit, policy.on_limit]),
            locked_out: lockouts(&old, &policy, |name| Some((***known.get(name)?).clone())),
            ..Diff::default()
        };
        copies.0.sort_unstable_keys();
        let after = preview.ledger();
        for (&id, job) in copies.0.iter().filter(|(_, job)| !job.is_in_flight()) {
            let (Some(was), Some(is)) = (ledger.get(id), after.get(id)) else { continue };
            let resized = was.job.controls != job.controls || was.job.request != job.request;
            let list = match (was.class == Class::Held, job.controls.held) {
                (false, true) => &mut diff.held,
                (true, false) => &mut diff.released,
                (true, true) if is.notes.never && !was.notes.never => &mut diff.held,
                (false, false) if resized && job.pending().is_some() => &mut diff.resized,
                _ => continue,
            };
            let user = after.pools.payer(is.payer).identity.user.name.clone();
            list.push(Moved { job: id, user, reason: job.shown.map(|token| token.reason()) });
        }
        for pool in after.pools.all() {
            let gauges = after.pools.gauges[pool.gauges.clone()].iter();
            let over = gauges.filter(|it| it.bound.hard.is_some_and(|hard| it.used > hard.into()));
            diff.exceeded.extend(over.map(|gauge| Row::of(pool, gauge)));
        }
        Ok(diff)
    }
}

/// Until nothing is left to change. Bounded, since Slurm's lock is held meanwhile.
fn govern(engine: &mut Engine, records: &mut Copies) {
    for _ in 0..4 * records.0.len() + 16 {
        while engine.think(1024) {}
        if !engine.has_changes() && !engine.has_thoughts() {
            break;
        }
        while engine.has_changes() {
            engine.act(records);
        }
    }
}
