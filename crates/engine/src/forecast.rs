//! What Slurm's backfill plans say of when a wait queue's first job will start.

use quota_protocol::JobId;

use crate::engine::Engine;
use crate::job::{Plan, State, Timestamp};
use crate::queue::Forecast;

/// How long a blocked job that Slurm once passed over goes without setting a share aside.
const PASSED_OVER_SECONDS: Timestamp = 600;

/// A job that Slurm plans to start later than this can leave the idle nodes to others.
const IMMINENT_SECONDS: Timestamp = 60;

impl Engine {
    /// Takes Slurm's plan for a job. Only that for the first of a queue matters.
    pub fn note_plan(&mut self, id: JobId, mut plan: Plan) {
        let Some(&(queue_id, job)) = self.pending.get(&id) else { return };
        if job.state != State::Ready || self.queues[queue_id].first() != Some(job.rank) {
            return;
        }
        let queue = &mut self.queues[queue_id];
        queue.preempts_until = queue.preempts_until.max(plan.preempts_until);
        if queue.preempts_until > self.now {
            // It keeps its share while its victims end, or the next job would preempt for that too.
            plan.start = Some(queue.opened);
        }
        let is_late = plan.start.is_some_and(|start| start > self.now + IMMINENT_SECONDS);
        let is_served = is_late
            && self.rules().use_spare_room()
            && self.survey().served.contains_key(&queue_id);
        let queue = &mut self.queues[queue_id];
        // A plan from before the nodes came free says nothing: the job may be about to take them.
        queue.served_since = is_served.then(|| queue.served_since.unwrap_or(self.now));
        let is_delayed =
            is_late && (queue.is_delayed || queue.served_since.is_some_and(|it| plan.cycle > it));
        let forecast = match (plan.start, queue.forecast) {
            (Some(start), _) => Forecast::StartAt(start),
            (_, Forecast::PassedOver(until)) if until > self.now => queue.forecast,
            _ if plan.cycle > queue.opened => Forecast::PassedOver(self.now + PASSED_OVER_SECONDS),
            // A cycle under way has cleared its start.
            _ => return,
        };
        if (queue.forecast, queue.is_delayed) != (forecast, is_delayed) {
            (queue.forecast, queue.is_delayed) = (forecast, is_delayed);
            self.agenda.queues.push(queue_id);
            self.lines.counters_of(queue_id).for_each(|it| self.agenda.counters.push(it));
        }
    }
}
