//! Letting a submission through: narrowed or held, and counted from now on.

use std::sync::atomic::Ordering::Relaxed;

use quota_policy::array;
use quota_policy::engine::{Decision, Engine, Grant, Order};
use quota_policy::job::{Family, Job};
use quota_policy::marker::{Marker, Person};
use quota_policy::token::Token;
use smallvec::SmallVec;

use super::{HELD_NOTICE, Hook};
use crate::flights::{Components, SERIAL_VARIABLE};
use crate::slurm::{Reply, Text};
use crate::stats::STATS;

impl Hook<'_, '_> {
    pub(super) fn accept(
        &mut self,
        jobs: SmallVec<[Job; 1]>,
        mut unit: Components,
        decision: &Decision,
        hold: Option<Token>,
    ) -> Reply {
        let (job, grant) = (&jobs[jobs.len() - 1], &decision.grants[jobs.len() - 1]);
        // Earlier components are out of reach. If they have to shrink, holding this one stops them
        // all until the governor has narrowed their records.
        let earlier_fit =
            (unit.orders.iter().zip(&jobs).zip(&decision.grants)).all(|((order, job), grant)| {
                order.partitions == grant.partitions
                    && Grant { partitions: None, ..grant.clone() }
                        .is_met_by(&order.applied_to(job.clone()))
            });
        let order = match hold.or((!earlier_fit).then_some(Token::Checking)) {
            Some(token) => {
                Order { partitions: grant.partitions.clone(), ..Order::hold(job, token) }
            }
            None => grant.order(job.id),
        };
        self.narrow(job, &order);

        let engine = &mut self.state.engine;
        let mut reply = Reply::accept();
        if engine.policy().notices {
            let held = hold.map(|_| HELD_NOTICE.to_owned());
            let narrowed = Engine::describe_grant(grant, job.request.max_nodes);
            let lines = engine.explain(&decision.verdict).into_iter().chain(held).chain(narrowed);
            reply = lines.fold(reply, Reply::say);
        }
        if decision.limited
            || engine.rules().use_spare_room()
            || job.leader().is_some()
            || self.submission.job_id.is_some()
        {
            let serial = self.state.flights.take_off(self.thread, self.submission.job_id);
            self.descriptor.add_variable(SERIAL_VARIABLE, serial);
            engine.take_off(job.clone(), &order, &decision.verdict);
            if job.leader().is_some() {
                unit.serials.push(serial);
                unit.orders.push(order);
                self.state
                    .flights
                    .remember(self.thread, Components { jobs: jobs.into_vec(), ..unit });
            }
        }
        reply
    }

    fn narrow(&mut self, job: &Job, order: &Order) {
        let (descriptor, controls) = (&mut *self.descriptor, order.controls);
        let mut marker = Marker::default();
        if let Some(partitions) = &order.partitions {
            descriptor.set(Text::Partitions, &partitions.join(","));
        }
        if controls.node_cap > 0 {
            marker.max_nodes = Some(descriptor.cap_nodes(controls.node_cap));
        }
        if let (Family::Array { throttle, .. }, 1..) = (job.family, controls.throttle_cap) {
            marker.throttle = Some(throttle);
            let capped = array::with_throttle(&descriptor.array(), controls.throttle_cap);
            descriptor.set(Text::Array, &capped);
        }
        if controls.held {
            (marker.held, marker.priority) = (true, self.submission.priority);
            marker.person = self.submission.held.then_some(Person::User);
            descriptor.hold();
            STATS.holds.fetch_add(1, Relaxed);
        }
        let before = descriptor.admin_comment();
        let comment = marker.write(&before);
        if comment != before {
            descriptor.set(Text::AdminComment, &comment);
        }
    }
}
