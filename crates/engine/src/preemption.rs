//! For a borrower, what the jobs that it would preempt have is spare too.

use std::sync::Arc;

use crate::choice::Choice;
use crate::engine::Engine;
use crate::job::{Component, Preemptible};
use crate::room::Room;
use crate::spare;

impl Engine {
    /// `None` for a job that can preempt nobody.
    pub(crate) fn room_by_preemption(
        &self,
        shape: &[Component],
        choice: &Choice,
    ) -> Option<Arc<Room>> {
        let victims = Some(self.victims(shape, choice)).filter(|it| !it.is_empty())?;
        let survey = self.survey();
        let mut rooms = self.spare.rooms_by_preemption.borrow_mut();
        let room = rooms.entry(victims).or_insert_with_key(|victims| {
            let mut room = survey.room.clone();
            victims
                .iter()
                .flat_map(|it| self.spare.preemptible_shares(*it, &self.cluster))
                .for_each(|(node, share)| room.add(node, share));
            // Jobs within their soft limits come first here too.
            for (id, entitlement) in self.spare.entitled_in_order() {
                let queue = &self.queues[id];
                let mut left =
                    entitlement.jobs.saturating_sub(survey.served.get(&id).copied().unwrap_or(0));
                for choice in
                    queue.choices.iter().filter(|it| !self.victims(&queue.shape, it).is_empty())
                {
                    left -= spare::serve(&mut room, &self.cluster, &queue.shape, choice, left);
                }
            }
            Arc::new(room)
        });
        Some(Arc::clone(room))
    }

    fn victims(&self, shape: &[Component], choice: &Choice) -> Vec<Preemptible> {
        let yields = |victim: &Preemptible| {
            shape.iter().zip(&choice.parts).all(|(component, part)| match victim {
                Preemptible::AsQos(id) => component.request.preempts.contains(id),
                Preemptible::AboveTier(tier) => {
                    self.cluster.partitions.get(&part.partition).is_some_and(|it| it.tier > *tier)
                }
            })
        };
        self.spare.preemptible_kinds().filter(yields).collect()
    }
}
