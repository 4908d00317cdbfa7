//! The usual submission and the usual start, which plainly fit and so need no verdict worked out.

use quota_policy::limit::Limit;

use crate::choice::Demand;
use crate::counter::CounterId;
use crate::engine::Engine;
use crate::job::{Allocation, Component, Pending};
use crate::queue::QueueId;
use crate::size::{ENDLESS, Size};
use crate::sizing::Sizing;

impl Engine {
    /// Whether these tasks would fit the soft limits even if every ready job ran, in each of their
    /// partitions. Such a job is admitted and delays no other, so its review can wait.
    pub fn has_ample_room(&mut self, Component { owner, request }: &Component, tasks: u32) -> bool {
        let can_judge = self.has_policy && !self.is_halted;
        can_judge
            && owner.alternatives().iter().all(|owner| {
                request.partitions.iter().all(|partition| {
                    let applicable = self.pools.applicable(owner, partition);
                    let sizing = Sizing::new(&self.cluster, partition, request);
                    let size = sizing.least(sizing.least_nodes);
                    let amount = |id| size.amount(self.pools.counters[id].limit, &self.cluster);
                    // Where there is a choice of GPU type, the least of each is none.
                    applicable.refusal.is_none()
                        && (size.total.gpus == 0 || !applicable.limits_gpu_types)
                        && applicable
                            .counters
                            .iter()
                            .all(|&id| self.is_ample(id, amount(id), tasks))
                })
            })
    }

    /// Takes a new job as pending if it has ample room. Returns whether it did.
    pub fn add_if_ample(&mut self, shape: &[Component], job: Pending) -> bool {
        if self.pending.contains_key(&job.rank.job) {
            return false;
        }
        let id = self.queue_for(shape);
        let is_ample = self.is_ample_for(id, job.tasks);
        match is_ample {
            true => self.move_pending(job.rank.job, Some((id, job))),
            false => self.drop_if_empty(id),
        }
        is_ample
    }

    /// Spares a preview the reviews of open queues with ample room. They would stay open, and bear on
    /// other jobs only through the spare room.
    pub(crate) fn skip_ample_reviews(&mut self) {
        let (ample, others): (Vec<_>, Vec<_>) =
            self.queues.ids().partition(|&id| self.is_ample_for(id, 1));
        let needs_spare_room = |need: &Demand| {
            let counter = &self.pools.counters[need.counter];
            (counter.bound().soft.is_some() || counter.limit == Limit::Queued)
                && !self.is_ample(need.counter, need.amount, 1)
        };
        if !others.iter().flat_map(|&id| &self.queues[id].demand).any(needs_spare_room) {
            for id in ample.into_iter().filter(|&id| self.queues[id].blocked.is_empty()) {
                self.agenda.queues.take(id);
            }
        }
    }

    fn is_ample_for(&self, id: QueueId, tasks: u32) -> bool {
        let queue = &self.queues[id];
        self.has_policy
            && !self.is_halted
            && queue.choices.iter().all(|choice| choice.refusal().is_none())
            && queue.demand.iter().all(|it| self.is_ample(it.counter, it.amount, tasks))
    }

    /// Whether a job of one component fits every soft limit for as long as it could run, and nobody
    /// ahead of it has set a share aside.
    pub(crate) fn fits_outright(&mut self, id: QueueId, given: &Allocation) -> bool {
        let queue = &self.queues[id];
        let [Component { request, .. }] = &*queue.shape else { return false };
        let mut size = Size::of(given, self.now);
        let longest = Sizing::new(&self.cluster, &given.partition, request).longest_seconds();
        size.seconds = size.seconds.max(longest);
        let applicable = self.pools.applicable(&given.owner, &given.partition);
        let fits = |&id: &CounterId| {
            let counter = &self.pools.counters[id];
            let amount = size.amount(counter.limit, &self.cluster);
            !counter.binds_at_start()
                || amount != ENDLESS
                    && counter.room(self.now) >= amount.into()
                    && counter.claim().is_none_or(|claim| Some(claim.rank) >= queue.first())
        };
        self.has_policy
            && !self.is_halted
            && applicable.refusal.is_none()
            && applicable.counters.iter().all(fits)
    }

    fn is_ample(&self, id: CounterId, amount: u64, tasks: u32) -> bool {
        self.pools.counters[id].is_ample(amount, tasks, self.now)
    }
}
