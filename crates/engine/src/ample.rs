//! The usual submission, which is far from every limit and so needs no verdict worked out.

use quota_policy::limit::{Limit, Unit};

use crate::counter::CounterId;
use crate::engine::Engine;
use crate::job::{Component, Pending};
use crate::sharing::NODE_PARTS;
use crate::size::ENDLESS;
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
        if !self.has_policy || self.is_halted || self.pending.contains_key(&job.rank.job) {
            return false;
        }
        let id = self.queue_for(shape);
        let queue = &self.queues[id];
        let is_ample = queue.choices.iter().all(|choice| choice.refusal().is_none())
            && queue.demand.iter().all(|it| self.is_ample(it.counter, it.amount, job.tasks));
        match is_ample {
            true => self.move_pending(job.rank.job, Some((id, job))),
            false => self.drop_if_empty(id),
        }
        is_ample
    }

    fn is_ample(&self, id: CounterId, amount: u64, tasks: u32) -> bool {
        let counter = &self.pools.counters[id];
        let added = u128::from(amount) * u128::from(tasks.max(1));
        let total = match counter.limit {
            _ if amount == ENDLESS && counter.limit.unit() == Unit::Work => return false,
            _ if amount == 0 || !counter.adds_up() => amount.into(),
            Limit::Queued => counter.eligible + added,
            Limit::Nodes => {
                counter.used(self.now) + counter.eligible.div_ceil(NODE_PARTS.into()) + added
            }
            _ => counter.used(self.now) + counter.eligible + added,
        };
        total <= counter.lowest_bound().into()
    }
}
