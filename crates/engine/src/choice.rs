//! The ways in which a job can run: one partition, QOS and reservation for each of its components.

use std::sync::Arc;

use quota_policy::limit::Limit;
use smallvec::SmallVec;

use crate::check::{Need, Needs};
use crate::cluster::Cluster;
use crate::counter::{CounterId, Counters};
use crate::job::{Allocation, Component, Timestamp};
use crate::pools::{Applicable, Pools};
use crate::request::Request;
use crate::sharing::Footprint;
use crate::size::{Size, counts_jobs};
use crate::sizing::Sizing;
use crate::verdict::Refusal;

/// The most combinations of its components' partitions that a heterogeneous job is judged in.
const MOST_COMBINATIONS: usize = 64;

/// One component in one partition.
#[derive(Clone, Debug)]
pub struct Part {
    pub partition: Arc<str>,
    pub applicable: Arc<Applicable>,
    pub size: Size,
    pub footprint: Footprint,
}

impl Part {
    /// As Slurm has placed it.
    pub fn of(given: &Allocation, pools: &mut Pools, now: Timestamp) -> Self {
        Self {
            partition: Arc::clone(&given.partition),
            applicable: pools.applicable(&given.owner, &given.partition),
            size: Size::of(given, now),
            footprint: Footprint::placed(given),
        }
    }

    /// At its smallest.
    pub fn least(
        sizing: &Sizing,
        lesson: &Lesson,
        partition: &Arc<str>,
        applicable: Arc<Applicable>,
    ) -> Self {
        let may_share = applicable.shares_nodes && !lesson.unsteerable;
        Self {
            partition: Arc::clone(partition),
            size: lesson.size_on(sizing, lesson.least_nodes(sizing)),
            footprint: if may_share {
                Footprint::wanted(sizing, partition)
            } else {
                Footprint::Apart
            },
            applicable,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Choice {
    pub parts: SmallVec<[Part; 1]>,
    pub needs: Needs,
}

pub type Choices = SmallVec<[Choice; 1]>;

/// What Slurm's placements have shown of one component in one partition, beyond the estimate.
#[derive(Clone, Debug, Default)]
pub struct Lesson {
    /// What it was given, which it is taken to need on this many nodes or more.
    pub measured: Option<(u32, Size)>,
    /// Slurm found it impossible on fewer nodes.
    pub least_nodes: u32,
    /// Slurm found it impossible without the nodes that we steered it away from.
    pub unsteerable: bool,
    /// Slurm found that impossible only on the features that it prefers.
    pub forgoes_preference: bool,
    /// On a node with several types of GPU, Slurm gave it one that did not fit.
    pub takes_any_type: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Lessons(Vec<(usize, Arc<str>, Lesson)>);

impl Lessons {
    fn position(&self, component: usize, partition: &str) -> Option<usize> {
        self.0.iter().position(|(index, name, _)| *index == component && **name == *partition)
    }

    pub fn get(&self, component: usize, partition: &str) -> Lesson {
        self.position(component, partition).map(|at| self.0[at].2.clone()).unwrap_or_default()
    }

    pub fn set(&mut self, component: usize, partition: &Arc<str>, lesson: Lesson) {
        match self.position(component, partition) {
            Some(at) => self.0[at].2 = lesson,
            None => self.0.push((component, Arc::clone(partition), lesson)),
        }
    }
}

impl Lesson {
    pub fn sizing<'a>(
        &self,
        cluster: &'a Cluster,
        partition: &str,
        request: &'a Request,
    ) -> Sizing<'a> {
        let mut sizing = Sizing::new(cluster, partition, request);
        sizing.takes_any_type = self.takes_any_type;
        sizing
    }

    pub fn least_nodes(&self, sizing: &Sizing) -> u32 {
        sizing.least_nodes.max(self.least_nodes.min(sizing.most_nodes))
    }

    pub fn size_on(&self, sizing: &Sizing, nodes: u32) -> Size {
        let estimate = sizing.least(nodes);
        match self.measured.as_ref().filter(|(from, _)| nodes >= *from) {
            None => estimate,
            Some((_, measured)) => Size {
                nodes: estimate.nodes.max(measured.nodes),
                seconds: estimate.seconds.max(measured.seconds),
                ..estimate.combine(measured, u64::max)
            },
        }
    }
}

impl Choice {
    pub fn refusal(&self) -> Option<&Refusal> {
        self.parts.iter().find_map(|part| part.applicable.refusal.as_ref())
    }
}

/// In the order of the job's list of partitions.
pub fn choices(
    shape: &[Component],
    lessons: &Lessons,
    pools: &mut Pools,
    cluster: &Cluster,
) -> Choices {
    let mut combinations = SmallVec::from_buf([SmallVec::<[Part; 1]>::new()]);
    for (index, Component { owner, request }) in shape.iter().enumerate() {
        let earlier = std::mem::take(&mut combinations);
        for partition in &request.partitions {
            let lesson = lessons.get(index, partition);
            let sizing = lesson.sizing(cluster, partition, request);
            for owner in owner.alternatives() {
                let least =
                    Part::least(&sizing, &lesson, partition, pools.applicable(&owner, partition));
                for part in by_gpu_type(least, &sizing, &lesson) {
                    let some = earlier.iter().take(MOST_COMBINATIONS);
                    combinations
                        .extend(some.map(|parts| parts.iter().chain([&part]).cloned().collect()));
                }
            }
        }
    }
    let choice =
        |parts: SmallVec<_>| Choice { needs: needs(&parts, &pools.counters, cluster), parts };
    combinations.into_iter().map(choice).collect()
}

/// A job that takes any GPU needs room for one type or another, although for none in particular.
fn by_gpu_type(part: Part, sizing: &Sizing, lesson: &Lesson) -> SmallVec<[Part; 1]> {
    let is_steered = lesson.measured.is_none() && lesson.least_nodes == 0 && !lesson.unsteerable;
    if part.applicable.limits_gpu_types && is_steered {
        let sizes = sizing.least_by_gpu_type();
        if sizes.len() > 1 {
            return sizes.into_iter().map(|size| Part { size, ..part.clone() }).collect();
        }
    }
    SmallVec::from_buf([part])
}

/// What the parts together add to each counter.
pub fn needs(parts: &[Part], counters: &Counters, cluster: &Cluster) -> Needs {
    let mut needs =
        Needs::with_capacity(parts.first().map_or(0, |it| it.applicable.counters.len()));
    for (index, Part { applicable, size, footprint, .. }) in parts.iter().enumerate() {
        let shortened = (size.has_default_time && size.seconds > applicable.most_seconds)
            .then(|| Size { seconds: applicable.most_seconds, ..size.clone() });
        let size = shortened.as_ref().unwrap_or(size);
        for &counter in &applicable.counters {
            let limit = counters[counter].limit;
            let amount = size.amount(limit, cluster);
            let weight = if counters[counter].shares_nodes() {
                footprint.parts_filled(size)
            } else {
                amount
            };
            let earlier = if index == 0 { &mut [][..] } else { &mut needs[..] };
            if let Some(need) = earlier.iter_mut().find(|need| need.counter == counter) {
                let is_once = counts_jobs(limit) || limit == Limit::Time;
                let join = if is_once { u64::max } else { u64::saturating_add };
                (need.amount, need.weight) = (join(need.amount, amount), join(need.weight, weight));
                need.seconds = need.seconds.max(size.seconds);
            } else if amount > 0 {
                let (seconds, rounding) = (size.seconds, size.rounding);
                needs.push(Need {
                    counter,
                    amount,
                    seconds,
                    rounding,
                    weight,
                    shared: 0,
                    idle_parts: 0,
                });
            }
        }
    }
    needs
}

/// The most that a pending job needs of one counter, in any partition that is open to it.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub counter: CounterId,
    pub amount: u64,
    pub weight: u64,
}

pub fn demand(choices: &[Choice]) -> Box<[Demand]> {
    let own = |&Need { counter, amount, weight, .. }: &Need| Demand { counter, amount, weight };
    let mut open = choices.iter().filter(|it| it.refusal().is_none()).map(|it| &it.needs);
    let mut demand: Vec<_> = open.next().map_or(&[][..], |it| it).iter().map(own).collect();
    for need in open.flatten() {
        match demand.iter_mut().find(|known| known.counter == need.counter) {
            Some(it) => {
                (it.amount, it.weight) = (it.amount.max(need.amount), it.weight.max(need.weight))
            }
            None => demand.push(own(need)),
        }
    }
    demand.into()
}
