//! Works off a report's tasks.

use super::cursor::BATCH;
use super::reporter::{Progress, Reporter, unnamed};
use super::tally::{Tally, Task, Visit};
use crate::queue::QueueId;

/// Jobs or wait queues that are glanced at, and ids or ranks that are copied, in a step.
pub(super) const GLANCES: usize = 8;
pub(super) const COPIES: usize = 64;

impl Reporter<'_> {
    /// Goes on for so many steps, and to the end of the task that takes the last. The first call is
    /// made under Slurm's locks, so it stops short of copying a long list of jobs or queues.
    pub fn advance(&mut self, tally: &mut Tally, steps: usize) -> Result<Progress, String> {
        tally.follow(self.engine);
        tally.policy_fault.clone_from(&self.policy_fault);
        let until = tally.cost.steps.saturating_add(steps);
        let longest = self.engine.running.len().max(self.engine.queues.ids().size_hint().0);
        let puts_off_copies = tally.cost.steps == 0 && longest / GLANCES > steps;
        while let Some(task) = tally.tasks.pop_if(|_| tally.cost.steps < until) {
            tally.cost.steps += 1;
            let copies = match task {
                Task::EveryQueue(_) | Task::Members => true,
                Task::Contest => tally.found.contest.has_lines(),
                _ => false,
            };
            match task {
                _ if copies && puts_off_copies => {
                    tally.tasks.push(task);
                    break;
                }
                Task::Sight(cursor) => self.widen_sight(tally, &cursor),
                Task::User(uid) if self.identity(uid)?.is_none() => {
                    tally.tasks.push(task);
                    return Ok(Progress::Unnamed(uid));
                }
                Task::User(uid) => self.pools_of_user(tally, uid)?,
                Task::OtherOwners(usual, cursor) => self.other_owners(tally, &usual, &cursor),
                Task::Partitions { owner, is_usual, from } => {
                    self.pools_in_partition(tally, owner, is_usual, from);
                }
                Task::Subsets { owner, from } => self.pools_in_subset(tally, owner, from),
                Task::Named { scope, subject, names, from } => {
                    self.named_pool(tally, scope, subject, names, from)?;
                }
                Task::Everyone(cursor) => self.pools_of_interest(tally, &cursor),
                Task::Pool(key) => self.one_pool(tally, &key)?,
                Task::Members => self.start_census(tally),
                Task::Running(mut ids) => {
                    let some = ids.split_off(ids.len().saturating_sub(BATCH));
                    tally.tasks.extend((!ids.is_empty()).then_some(Task::Running(ids)));
                    tally.cost.steps += 2 * some.len() / GLANCES;
                    some.into_iter().for_each(|id| self.add_running_to_members(tally, id));
                }
                Task::EveryQueue(visit) => tally.visit(self.engine.queues.ids().collect(), visit),
                Task::Queues(ids, visit) => self.visit_queues(tally, ids, visit),
                Task::Why(asked) => self.add_why(tally, asked),
                Task::Contest => self.find_rivals(tally),
                Task::Rival { queue, index, after } => self.copy_jobs(tally, queue, index, after),
            }
        }
        Ok(if tally.tasks.is_empty() { Progress::Done } else { Progress::Unfinished })
    }

    /// All at once, for a caller who shares the engine with nobody.
    pub fn finish(&mut self, mut tally: Tally) -> Result<Tally, String> {
        match self.advance(&mut tally, usize::MAX)? {
            Progress::Unnamed(uid) => Err(unnamed(uid)),
            Progress::Done | Progress::Unfinished => Ok(tally),
        }
    }

    fn visit_queues(&self, tally: &mut Tally, mut ids: Vec<QueueId>, visit: Visit) {
        let some = ids.split_off(ids.len().saturating_sub(BATCH));
        tally.tasks.extend((!ids.is_empty()).then_some(Task::Queues(ids, visit)));
        tally.cost.steps += some.len() / GLANCES;
        // A queue may have emptied since it was listed.
        for id in some.into_iter().filter(|&id| self.engine.queues[id].records > 0) {
            match visit {
                Visit::Count => self.count_jobs(tally, id),
                Visit::Members => self.add_queue_to_members(tally, id),
                Visit::Blocked { user } => self.add_to_backlog(tally, id, user),
                Visit::Rivals => self.add_rival(tally, id),
            }
        }
    }
}

impl Tally {
    pub(super) fn visit(&mut self, queues: Vec<QueueId>, visit: Visit) {
        self.cost.steps += queues.len() / COPIES;
        self.tasks.push(Task::Queues(queues, visit));
    }
}
