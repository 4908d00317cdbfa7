//! What one record adds to each seat.

use smallvec::SmallVec;

use super::ledger::Ledger;
use super::pools::{PayerId, SeatId};
use crate::charge::{Charge, Sizing};
use crate::job::{Family, Job, JobId, Phase};
use crate::limit::Limit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Share {
    pub seat: SeatId,
    pub charge: Charge,
}

pub type Shares = SmallVec<[Share; 2]>;

impl Limit {
    /// A heterogeneous job counts for these once, however many components it has.
    pub(super) fn counts_jobs(self) -> bool {
        matches!(self, Self::Jobs | Self::Queued | Self::Submitted)
    }
}

impl Ledger {
    /// The job's shares, and whether Slurm could start it in some partition given idle nodes.
    /// `queued` is as for a job that waits for resources.
    pub(super) fn shares_of(&mut self, job: &Job, payer: PayerId) -> (Shares, bool) {
        let (mut shares, can_start) = self.shares_of_one(job, payer);
        match job.family {
            Family::Array { tasks, .. } => {
                for share in &mut shares {
                    let taken = self.taken_by_tasks(job.id, share);
                    share.charge = Charge::from_fn(|limit| {
                        let each = share.charge[limit];
                        let all = each.saturating_mul(tasks.into());
                        if job.controls.held || limit == Limit::Submitted {
                            return all;
                        }
                        all.min(
                            each.saturating_mul(job.slots().into()).saturating_sub(taken[limit]),
                        )
                    });
                }
            }
            Family::Component { leader } => {
                let earlier = self.family(leader).filter(|other| other.job.id < job.id);
                for counted in earlier.flat_map(|other| other.shares.iter()) {
                    for share in shares.iter_mut().filter(|share| share.seat == counted.seat) {
                        let own = share.charge;
                        share.charge =
                            Charge::from_fn(|l| if l.counts_jobs() { 0 } else { own[l] });
                    }
                }
            }
            Family::Single | Family::Task { .. } => {}
        }
        (shares, can_start)
    }

    /// How much of an array's throttle its tasks with records of their own fill.
    ///
    /// Slurm replaces a task that ends without asking us, and the next may be larger, so a task
    /// fills its slot only as far as it is charged itself. The array pays for the rest.
    pub(super) fn taken_by_tasks(&self, array: JobId, each: &Share) -> Charge {
        let mut taken = Charge::default();
        for (shares, tasks) in self.task_loads(array) {
            let Some(share) = shares.iter().find(|share| share.seat == each.seat) else { continue };
            for limit in Limit::ALL {
                let own = share.charge[if limit == Limit::Queued { Limit::Jobs } else { limit }];
                let filled = own.min(each.charge[limit]).saturating_mul(tasks.into());
                taken[limit] = taken[limit].saturating_add(filled);
            }
        }
        taken
    }

    /// As if the job were a single one. A pending job counts in each of its partitions, and
    /// cluster-wide for the most of them.
    fn shares_of_one(&mut self, job: &Job, payer: PayerId) -> (Shares, bool) {
        let (cluster, pools) = (&*self.cluster, &mut self.pools);
        let mut shares = Shares::new();
        let mut cluster_wide: Option<Charge> = None;
        let mut can_start = false;
        for name in &job.request.partitions {
            let charge = match (&job.phase, cluster.partitions.get(name)) {
                (Phase::Running(given), _) => {
                    let (nodes, left) = (given.nodes.len() as u64, Some(given.seconds_left));
                    Charge::of_job(cluster, given.total, nodes, job.request.tmp_disk, left)
                }
                (Phase::Pending(_), Some(partition)) => {
                    let sizing = Sizing::new(cluster, partition, &job.request);
                    can_start |= sizing.can_start();
                    let mut charge = sizing.charge(match job.controls.held {
                        true => sizing.fewest_nodes,
                        false => sizing.nodes_under(job.controls.node_cap),
                    });
                    charge[Limit::Queued] = 1;
                    charge
                }
                (Phase::Pending(_), None) => continue,
            };
            let seat = pools.seat_in(payer, name);
            shares.push(Share { seat, charge });
            if !pools.seat(seat).exempt {
                cluster_wide = Some(cluster_wide.map_or(charge, |most| most.or(&charge)));
            }
        }
        let seat = pools.payer(payer).cluster_seat;
        shares.extend(cluster_wide.map(|charge| Share { seat, charge }));
        (shares, can_start)
    }
}
