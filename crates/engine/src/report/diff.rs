//! What another policy or a grant would change, found by planning under it on a copy of the jobs.

use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use quota_policy::file::Texts;
use quota_policy::grant::Grant;
use quota_policy::identity::Identity;
use quota_policy::lockout::lockouts;
use quota_policy::rules::Rules;
use quota_policy::{Map, Set};
use quota_protocol::JobId;
use quota_protocol::answer::{Diff, Moved};
use quota_protocol::token::Token;

use super::reporter::unnamed;
use crate::engine::Engine;
use crate::job::{Allocation, Pending, Shape, State};

/// The jobs that are copied in one turn.
const COPIES: usize = 2048;

pub enum Proposal {
    /// In place of the one in force, under the same grants.
    Policy(Rules),
    Grant(Grant),
}

impl Proposal {
    pub fn of_policy(texts: &Texts) -> Result<Self, String> {
        let policy = texts.load().policy.map_err(|faults| faults.0[0].to_string())?;
        Ok(Self::Policy(Rules::new(Arc::new(policy))))
    }
}

/// A copy of what it takes to try a change.
pub struct Preview {
    engine: Engine,
    /// By address, which is quicker to look up than what they say.
    shapes: Map<usize, Shape>,
    /// In order of id, each with the index of its shape.
    pending: Vec<(usize, Pending)>,
    running: Vec<(JobId, Box<[Allocation]>)>,
    /// They are listed after the pending ones are copied, so that a job which starts is not missed.
    running_left: Option<Vec<JobId>>,
}

impl Preview {
    /// It has no jobs yet. They are copied a few at a time, so that the engine is never busy for long.
    pub fn new(engine: &Engine) -> Self {
        Self {
            engine: engine.without_jobs(),
            shapes: Map::default(),
            pending: Vec::with_capacity(engine.pending.len()),
            running: Vec::new(),
            running_left: None,
        }
    }

    /// Returns whether there may be more.
    pub fn copy_jobs(&mut self, from: &Engine) -> bool {
        let Some(left) = &mut self.running_left else {
            if !self.copy_pending(from) {
                self.running_left = Some(from.running.keys().copied().collect());
            }
            return true;
        };
        let running = |id| Some((id, from.running.get(&id)?.allocations.clone()));
        self.running.extend(left.drain(left.len().saturating_sub(COPIES)..).filter_map(running));
        !left.is_empty()
    }

    fn copy_pending(&mut self, from: &Engine) -> bool {
        let (copied, last) = (self.pending.len(), self.pending.last().map(|it| it.1.rank.job));
        let next = from.pending.range((last.map_or(Unbounded, Excluded), Unbounded));
        for (_, &(queue, job)) in next.take(COPIES) {
            let shape = &from.queues[queue].shape;
            let known = self.shapes.entry(shape.as_ptr().addr());
            self.pending.push((known.index(), job));
            known.or_insert_with(|| Shape::clone(shape));
        }
        self.pending.len() == copied + COPIES
    }

    /// `propose` is called as late as can be, so that the policy can be read meanwhile.
    pub fn work_out(
        &mut self,
        propose: impl FnOnce() -> Result<Proposal, String>,
        identity: impl Fn(u32) -> Option<Arc<Identity>>,
    ) -> Result<Diff, String> {
        let Self { engine, shapes, pending, running, .. } = self;
        let shapes: Vec<_> = shapes.values().collect();
        let started: Set<_> = running.iter().map(|(id, _)| *id).collect();
        pending.retain(|(_, job)| !started.contains(&job.rank.job));
        engine.load_pending(&shapes, pending);

        let (old, grants) = (engine.policy().clone(), Arc::clone(engine.rules().grants()));
        engine.pools.rules = Arc::new(match propose()? {
            Proposal::Policy(rules) => {
                engine.has_policy = true;
                rules.with_grants(grants)
            }
            Proposal::Grant(grant) => {
                let grants = grants.all().iter().cloned().chain([grant]);
                engine.rules().with_grants(Arc::new(grants.collect()))
            }
        });
        let policy = engine.policy().clone();
        engine.no_look_ahead = true;
        let owners = shapes.iter().map(|shape| &shape[0].owner);
        for uid in owners.chain(running.iter().map(|(_, given)| &given[0].owner)).map(|it| it.uid) {
            if engine.rules().use_identities() && engine.identity(uid).is_none() {
                engine.pools.learn(identity(uid).ok_or_else(|| unnamed(uid))?);
            }
        }
        running.drain(..).for_each(|(id, allocations)| engine.set_running(id, allocations));
        engine.size_queues();
        engine.skip_ample_reviews();
        engine.settle();

        let users = engine.pools.names.users.values();
        let known: Map<_, _> = users.map(|it| (it.user.name.as_str(), it)).collect();
        let mut diff = Diff {
            on_limit: (old.on_limit != policy.on_limit).then_some([old.on_limit, policy.on_limit]),
            locked_out: lockouts(&old, &policy, |name| Some((***known.get(name)?).clone())),
            ..Diff::default()
        };
        for ((shape, before), (_, after)) in pending.iter().zip(engine.pending.values()) {
            let job = before.rank.job;
            let (list, token) = match (before.state, after.state) {
                (State::Blocked(_), State::Ready) => (&mut diff.released, None),
                (State::Ready, State::Blocked(token)) => (&mut diff.held, Some(token)),
                (State::Blocked(was), State::Blocked(is)) if is_final(is) && !is_final(was) => {
                    (&mut diff.held, Some(is))
                }
                _ => continue,
            };
            let user = engine.pools.user_name(shapes[*shape][0].owner.uid);
            list.push(Moved { job, user, reason: token.map(Token::reason) });
        }
        for &id in engine.pools.all().flat_map(|(_, pool)| &pool.counters) {
            let counter = &engine.pools.counters[id];
            if counter.bound().hard.is_some_and(|hard| counter.used(engine.now) > hard.into()) {
                diff.exceeded.push(engine.row(id));
            }
        }
        Ok(diff)
    }
}

/// No job's ending would unblock a job that shows this.
fn is_final(token: Token) -> bool {
    !matches!(token, Token::Limit { too_large: false, .. })
}
