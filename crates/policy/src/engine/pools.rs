//! The running totals: a gauge for each limit of each pool, and which gauges a job moves.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::shares::Share;
use crate::identity::{Identity, Named};
use crate::job::{Age, Owner};
use crate::limit::{Bound, Limit, Limits, Scope};
use crate::policy::Shared;
use crate::rules::{Access, Rules};
use crate::{Map, Set};

pub type GaugeId = usize;
pub type PoolId = usize;
pub type SeatId = u32;
pub type PayerId = u32;

/// The jobs that one entry of the policy adds up. Only pools that have a limit exist.
#[derive(Clone, Debug)]
pub struct Pool {
    pub key: PoolKey,
    /// The user's, group's or account's name.
    pub name: Option<String>,
    /// The note of the rule that it comes from.
    pub note: Option<String>,
    pub gauges: Range<GaugeId>,
    pub payers: Vec<PayerId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PoolKey {
    pub scope: Scope,
    pub subject: Subject,
    /// `None` is cluster-wide.
    pub partition: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Everyone,
    Id(u32),
    Account(Arc<str>),
}

#[derive(Clone, Debug)]
pub struct Gauge {
    pub pool: PoolId,
    pub scope: Scope,
    pub limit: Limit,
    pub bound: Bound,
    /// Errs high: a job counts until it is seen to have ended.
    pub used: u128,
    /// The part of `used` that belongs to jobs that cannot start yet.
    pub dormant: u128,
    /// The part of `used` that belongs to borrowers that have not started.
    pub borrowed: u128,
    /// What the jobs that we hold ask for.
    pub held: u128,
    pub reservation: Option<Reservation>,
}

impl Gauge {
    pub fn is_exceeded(&self) -> bool {
        self.bound.hard.is_some_and(|hard| self.used > hard.into())
    }
}

/// The oldest held job that has failed a gauge. Younger jobs must leave it its amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reservation {
    pub job: Age,
    pub amount: u64,
}

/// The gauges that one payer's jobs move, either cluster-wide or in one partition.
#[derive(Clone, Debug, Default)]
pub struct Seat {
    pub gauges: SmallVec<[GaugeId; 4]>,
    /// No rule lets the user into the partition.
    pub denied: bool,
    pub exempt: bool,
}

/// An owner, with what the policy makes of them worked out once.
#[derive(Clone, Debug)]
pub struct Payer {
    pub owner: Arc<Owner>,
    pub identity: Arc<Identity>,
    /// The policy needs their name and groups, and the name service has not answered yet.
    pub provisional: bool,
    pub group: Named,
    pub may_use_account: bool,
    pub cluster_seat: SeatId,
    seats: SmallVec<[(Arc<str>, SeatId); 1]>,
}

impl Payer {
    /// Panics unless [`Pools::seat_in`] has been called for the partition.
    pub(super) fn seat(&self, partition: &str) -> SeatId {
        self.known_seat(partition).expect("seats are made before they are used")
    }

    fn known_seat(&self, partition: &str) -> Option<SeatId> {
        self.seats.iter().find_map(|(name, seat)| (**name == *partition).then_some(*seat))
    }
}

/// What the name service has said, by uid and by gid.
#[derive(Clone, Debug, Default)]
pub(super) struct Names {
    pub users: Map<u32, Arc<Identity>>,
    groups: Map<u32, String>,
}

#[derive(Clone, Debug, Default)]
pub struct Pools {
    pub rules: Arc<Rules>,
    pub gauges: Vec<Gauge>,
    pub(super) names: Names,
    /// Groups that a payer was put in before their name was known.
    nameless_groups: Set<u32>,
    pools: Vec<Pool>,
    seats: Vec<Seat>,
    payers: Vec<Payer>,
    pool_ids: Map<PoolKey, PoolId>,
    payer_ids: Map<Arc<Owner>, PayerId>,
    payers_by_uid: Map<u32, SmallVec<[PayerId; 2]>>,
}

impl Pools {
    pub(super) fn new(rules: Arc<Rules>, names: Names) -> Self {
        Self { rules, names, ..Self::default() }
    }

    pub fn pool(&self, id: PoolId) -> &Pool {
        &self.pools[id]
    }

    pub fn seat(&self, id: SeatId) -> &Seat {
        &self.seats[id as usize]
    }

    pub fn payer(&self, id: PayerId) -> &Payer {
        &self.payers[id as usize]
    }

    /// The gauges of each seat that an entry has a share in.
    pub fn gauges_of(&self, shares: &[Share]) -> SmallVec<[GaugeId; 16]> {
        shares.iter().flat_map(|share| &self.seat(share.seat).gauges).copied().collect()
    }

    /// Whether a report on everyone shows it: it has jobs, or is nobody's in particular.
    pub fn is_of_interest(&self, pool: &Pool) -> bool {
        let gauges = &self.gauges[pool.gauges.clone()];
        pool.name.is_none() || gauges.iter().any(|gauge| gauge.used > 0 || gauge.held > 0)
    }

    /// Every pool that a job or a query has touched under this policy.
    pub fn all(&self) -> impl Iterator<Item = &Pool> {
        self.pool_ids.values().map(|&id| &self.pools[id])
    }

    pub fn payers(&self) -> impl Iterator<Item = (PayerId, &Payer)> {
        self.payer_ids.values().map(|&id| (id, self.payer(id)))
    }

    /// Everyone whom the name service has described, with jobs or without.
    pub fn identities(&self) -> impl Iterator<Item = &Arc<Identity>> {
        self.names.users.values()
    }

    pub(super) fn has_payer(&self, owner: &Owner) -> bool {
        self.payer_ids.contains_key(owner)
    }

    /// One for each gid and account that the user's jobs have named.
    pub fn payers_of_user(&self, uid: u32) -> &[PayerId] {
        self.payers_by_uid.get(&uid).map_or(&[], |payers| payers)
    }

    pub(super) fn payers_made(&self) -> usize {
        self.payers.len()
    }

    pub fn payer_of(&mut self, owner: &Arc<Owner>) -> PayerId {
        if let Some(&id) = self.payer_ids.get(owner) {
            return id;
        }
        let known = self.names.users.get(&owner.uid).cloned();
        let provisional = known.is_none() && self.rules.use_identities();
        let identity = known.unwrap_or_else(|| Arc::new(Identity::unknown(owner.uid)));
        let mut group = self.rules.group(&identity, owner.gid);
        match self.names.groups.get(&group.id) {
            Some(name) => group.name.clone_from(name),
            None => self.nameless_groups.extend([group.id]),
        }
        let id = self.payers.len() as PayerId;
        self.payers.push(Payer {
            owner: Arc::clone(owner),
            provisional,
            group,
            may_use_account: self.rules.may_use_account(owner, &identity),
            identity,
            cluster_seat: 0,
            seats: SmallVec::new(),
        });
        self.payer_ids.insert(Arc::clone(owner), id);
        self.payers_by_uid.entry(owner.uid).or_default().push(id);
        self.payers[id as usize].cluster_seat = self.make_seat(id, None);
        id
    }

    pub fn seat_in(&mut self, payer: PayerId, partition: &Arc<str>) -> SeatId {
        self.payer(payer).known_seat(partition).unwrap_or_else(|| {
            let seat = self.make_seat(payer, Some(partition));
            self.payers[payer as usize].seats.push((Arc::clone(partition), seat));
            seat
        })
    }

    /// Takes in what the name service says. Drops what was worked out without it, and returns the
    /// payers whose jobs have to be filed again.
    pub(super) fn learn(
        &mut self,
        identities: impl IntoIterator<Item = Arc<Identity>>,
    ) -> Vec<PayerId> {
        let (mut uids, mut gids) = (Set::default(), Set::default());
        for identity in identities {
            if self.names.users.insert(identity.user.id, Arc::clone(&identity)).as_ref()
                == Some(&identity)
            {
                continue;
            }
            uids.insert(identity.user.id);
            // A pool has the limits of the name that its group had when it was made.
            for group in identity.groups.iter().filter(|&group| *group != Named::nameless(group.id))
            {
                let was = self.names.groups.insert(group.id, group.name.clone());
                if self.nameless_groups.swap_remove(&group.id)
                    || was.is_some_and(|was| was != group.name)
                {
                    gids.insert(group.id);
                }
            }
        }
        if !gids.is_empty() {
            let members = self.payers().filter(|(_, payer)| gids.contains(&payer.group.id));
            uids.extend(members.map(|(_, payer)| payer.owner.uid));
        }
        let theirs = uids.iter().filter_map(|uid| self.payers_by_uid.swap_remove(uid));
        let retired: Vec<_> = theirs.flatten().collect();
        for &id in &retired {
            let payer = &self.payers[id as usize];
            self.payer_ids.swap_remove(&payer.owner);
            let partitions = payer.seats.iter().map(|(name, _)| Some(Arc::clone(name)));
            for partition in partitions.chain([None]) {
                let key = |scope, id| PoolKey {
                    scope,
                    subject: Subject::Id(id),
                    partition: partition.clone(),
                };
                self.pool_ids.swap_remove(&key(Scope::User, payer.owner.uid));
                if gids.contains(&payer.group.id) {
                    self.pool_ids.swap_remove(&key(Scope::Group, payer.group.id));
                }
            }
        }
        retired
    }

    fn make_seat(&mut self, payer_id: PayerId, partition: Option<&Arc<str>>) -> SeatId {
        let rules = Arc::clone(&self.rules);
        let policy = rules.policy();
        let Payer { owner, identity, group, .. } = self.payer(payer_id).clone();
        let mut seat = Seat::default();
        let nothing = Shared::default();
        let (shared, access) = match partition {
            None => (&policy.cluster, None),
            Some(name) => {
                let listed = policy.partitions.get(&**name);
                seat.exempt = listed.is_some_and(|listed| listed.exempt);
                (listed.map_or(&nothing, |it| &it.shared), Some(rules.access(name, &identity)))
            }
        };
        seat.denied = access == Some(Access::Denied);
        let own = || match access {
            None => (policy.users.limits_of(&identity.user.spellings()), None),
            Some(Access::Rule(rule)) => (rule.limits.clone(), rule.note.clone()),
            Some(_) => Default::default(),
        };
        // Most of a new payer's pools are there already, and their limits need no looking up.
        let mut join = |scope, subject, name, terms: &dyn Fn() -> (Limits, Option<String>)| {
            let key = PoolKey { scope, subject, partition: partition.cloned() };
            let known = self.pool_ids.get(&key).copied();
            if let Some(id) = known.or_else(|| self.make_pool(key, name, terms())) {
                self.pools[id].payers.push(payer_id);
                seat.gauges.extend(self.pools[id].gauges.clone());
            }
        };
        join(Scope::Job, Subject::Everyone, None, &|| (shared.job.clone(), None));
        join(Scope::User, Subject::Id(owner.uid), Some(&*identity.user.name), &own);
        let terms = || (shared.groups.limits_of(&group.spellings()), None);
        join(Scope::Group, Subject::Id(group.id), Some(&group.name), &terms);
        if let Some(account) = &owner.account {
            let terms = || (shared.accounts.limits_of(&[account.to_string()]), None);
            join(Scope::Account, Subject::Account(account.clone()), Some(account), &terms);
        }
        join(Scope::Total, Subject::Everyone, None, &|| (shared.total.clone(), None));
        self.seats.push(seat);
        self.seats.len() as SeatId - 1
    }

    fn make_pool(
        &mut self,
        key: PoolKey,
        name: Option<&str>,
        (limits, note): (Limits, Option<String>),
    ) -> Option<PoolId> {
        let (id, first) = (self.pools.len(), self.gauges.len());
        let bounded = limits.iter().filter(|(_, bound)| bound.binds());
        self.gauges.extend(bounded.map(|(limit, bound)| Gauge {
            pool: id,
            scope: key.scope,
            limit,
            bound: bound.clone(),
            used: 0,
            dormant: 0,
            borrowed: 0,
            held: 0,
            reservation: None,
        }));
        let gauges = first..self.gauges.len();
        if gauges.is_empty() {
            return None;
        }
        self.pool_ids.insert(key.clone(), id);
        self.pools.push(Pool { key, name: name.map(Into::into), note, gauges, payers: Vec::new() });
        Some(id)
    }

    /// Calls `visit` with each gauge of a seat that keeps a total.
    pub(super) fn each_total(&mut self, seat: SeatId, mut visit: impl FnMut(&mut Gauge)) {
        for &id in &self.seats[seat as usize].gauges {
            if self.gauges[id].scope != Scope::Job {
                visit(&mut self.gauges[id]);
            }
        }
    }
}
