//! Which counters the policy gives an owner's jobs in a partition.

use std::sync::Arc;

use quota_policy::grant::Holder;
use quota_policy::identity::{Identity, Named};
use quota_policy::limit::{Family, Limit, Limits, Scope};
use quota_policy::policy::Scopes;
use quota_policy::rules::{Access, Rules};
use quota_policy::subset::{Area, Field, Kind, Traits};
use quota_policy::{Map, Set};
use smallvec::SmallVec;

use crate::counter::{Counter, CounterId, Counters, PoolId};
use crate::job::Owner;
use crate::size::ENDLESS;
use crate::verdict::Refusal;

/// Enough for one of each limit that takes no name.
type PoolCounters = SmallVec<[CounterId; 12]>;

/// The jobs that one entry of the policy adds up. Only pools that have a limit exist.
#[derive(Clone, Debug)]
pub struct Pool {
    /// The user's, group's or account's name.
    pub name: Option<Arc<str>>,
    /// The note of the rule that it comes from.
    pub note: Option<Arc<str>>,
    pub counters: PoolCounters,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PoolKey {
    pub scope: Scope,
    pub subject: Subject,
    /// `None` is cluster-wide.
    pub area: Option<Area>,
}

impl PoolKey {
    /// With no holder, the pool of all users together.
    pub fn of(holder: Option<&Holder>, area: Option<Area>) -> Self {
        let subject = match holder {
            None => Subject::Everyone,
            Some(&(Holder::User(id) | Holder::Group(id))) => Subject::Id(id),
            Some(Holder::Account(name)) => Subject::Account(name.as_str().into()),
        };
        Self { scope: holder.map_or(Scope::Total, Holder::scope), subject, area }
    }

    pub fn holder(&self) -> Option<Holder> {
        Some(match (&self.subject, self.scope) {
            (Subject::Everyone, _) => return None,
            (&Subject::Id(uid), Scope::User) => Holder::User(uid),
            (&Subject::Id(gid), _) => Holder::Group(gid),
            (Subject::Account(name), _) => Holder::Account(name.to_string()),
        })
    }

    /// The policy's limits for this pool, with its grants over them.
    pub fn granted(&self, rules: &Rules, written: Limits) -> Limits {
        match self.holder().filter(|_| !rules.grants().all().is_empty()) {
            Some(holder) => rules.grants().over(written, &holder, self.area.as_ref()),
            None => written,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Everyone,
    Id(u32),
    Account(Arc<str>),
}

/// What the policy makes of one owner in one partition.
#[derive(Debug)]
pub struct Applicable {
    /// From the job's own limits outward.
    pub counters: Box<[CounterId]>,
    pub refusal: Option<Refusal>,
    /// The lowest `time` limit, soft or hard.
    pub most_seconds: u64,
    pub shares_nodes: bool,
    pub limits_gpu_types: bool,
}

/// From an account's parent up to `root`.
pub type Ancestors = Arc<[Arc<str>]>;

#[derive(Clone, Debug)]
pub struct Member {
    pub identity: Arc<Identity>,
    group: Named,
    /// What refuses them in every partition.
    pub refusal: Option<Refusal>,
    partitions: SmallVec<[(Arc<str>, Arc<Applicable>); 1]>,
    /// Their running jobs and wait queues.
    pub uses: u32,
}

/// What the name service has said, by uid and by gid, and slurmdbd by account.
#[derive(Clone, Debug, Default)]
pub struct Names {
    pub users: Map<u32, Arc<Identity>>,
    groups: Map<u32, String>,
    pub accounts: Map<Arc<str>, Ancestors>,
}

#[derive(Clone, Debug, Default)]
pub struct Pools {
    pub rules: Arc<Rules>,
    pub counters: Counters,
    pub names: Names,
    /// A recount makes another, by which a report under way tells that its ids are of no more use.
    pub edition: Arc<()>,
    pools: Map<PoolKey, Pool>,
    members: Map<Owner, Member>,
    /// Indexes into `members`: one for each gid, account and QOS that a user's jobs have named.
    members_by_uid: Map<u32, SmallVec<[usize; 2]>>,
    groups_in_use: Set<u32>,
    accounts_in_use: Set<Arc<str>>,
}

impl Pools {
    /// With no pools yet, but room for as many as these, as growing a large table means copying it.
    pub fn afresh(&self, rules: Arc<Rules>, names: Names) -> Self {
        let mut fresh = Self { rules, names, ..Self::default() };
        fresh.counters.reserve(self.counters.len());
        fresh.pools.reserve(self.pools.len());
        fresh.members.reserve(self.members.len());
        fresh
    }

    pub fn pool(&self, id: PoolId) -> (&PoolKey, &Pool) {
        self.pools.get_index(id.0 as usize).expect("pools are never removed")
    }

    pub fn get(&self, key: &PoolKey) -> Option<&Pool> {
        self.pools.get(key)
    }

    /// Every pool that a job or a query has touched under this policy.
    pub fn all(&self) -> impl Iterator<Item = (&PoolKey, &Pool)> {
        self.pools.iter()
    }

    pub fn member_count(&self) -> usize {
        self.members.len()
    }

    pub fn members_with(&self, uid: u32) -> impl Iterator<Item = (&Owner, &Member)> {
        let indexes = self.members_by_uid.get(&uid).into_iter().flatten();
        indexes.filter_map(|&index| self.members.get_index(index))
    }

    /// The user's name, or their uid where that is not known.
    pub fn user_name(&self, uid: u32) -> String {
        self.names.users.get(&uid).map_or_else(|| uid.to_string(), |it| it.user.name.clone())
    }

    /// Takes in what the name service says. Returns whether any pool was worked out without it.
    pub fn learn(&mut self, identity: Arc<Identity>) -> bool {
        let uid = identity.user.id;
        if self.names.users.insert(uid, Arc::clone(&identity)).as_ref() == Some(&identity) {
            return false;
        }
        let mut outdated = self.members_by_uid.contains_key(&uid);
        for group in identity.groups.iter().filter(|&group| *group != Named::nameless(group.id)) {
            let was = self.names.groups.insert(group.id, group.name.clone());
            outdated |= was.as_ref() != Some(&group.name) && self.groups_in_use.contains(&group.id);
        }
        outdated
    }

    /// Returns whether any pool was worked out with other ancestors.
    pub fn learn_account(&mut self, account: &Arc<str>, ancestors: &Ancestors) -> bool {
        let before = self.names.accounts.insert(Arc::clone(account), Arc::clone(ancestors));
        before.unwrap_or_default() != *ancestors && self.accounts_in_use.contains(account)
    }

    pub fn ancestors(&self, owner: &Owner) -> Ancestors {
        owner
            .account
            .as_ref()
            .and_then(|it| self.names.accounts.get(it))
            .cloned()
            .unwrap_or_default()
    }

    pub fn member(&mut self, owner: &Owner) -> &mut Member {
        let index = self.members.get_index_of(owner).unwrap_or_else(|| self.add_member(owner));
        &mut self.members[index]
    }

    fn add_member(&mut self, owner: &Owner) -> usize {
        let known = self.names.users.get(&owner.uid).cloned();
        let is_unknown = known.is_none() && self.rules.use_identities();
        let identity = known.unwrap_or_else(|| Arc::new(Identity::unknown(owner.uid)));
        let mut group = self.rules.group(&identity, owner.gid);
        if let Some(name) = self.names.groups.get(&group.id) {
            group.name.clone_from(name);
        }
        self.groups_in_use.insert(group.id);
        self.accounts_in_use.extend(owner.account.clone());
        let refusal = match &owner.account {
            _ if is_unknown => Some(Refusal::UnknownOwner),
            Some(it) if !self.rules.may_use_account(it, owner.account_verified, &identity) => {
                let (user, account) = (identity.user.name.as_str().into(), Arc::clone(it));
                Some(Refusal::NoAccount { user, account })
            }
            _ => None,
        };
        let member = Member { identity, group, refusal, partitions: SmallVec::new(), uses: 0 };
        let (index, _) = self.members.insert_full(owner.clone(), member);
        self.members_by_uid.entry(owner.uid).or_default().push(index);
        index
    }

    pub fn applicable(&mut self, owner: &Owner, partition: &Arc<str>) -> Arc<Applicable> {
        let member = self.member(owner);
        if let Some((_, known)) = member.partitions.iter().find(|(name, _)| name == partition) {
            return Arc::clone(known);
        }
        let mut refusal = member.refusal.clone();
        let identity = Arc::clone(&member.identity);
        let rules = Arc::clone(&self.rules);
        let own = match rules.access(partition, &identity) {
            Access::Rule(rule) => (rule.limits.clone(), rule.note.clone()),
            Access::Automatic => Default::default(),
            Access::Denied => {
                let user = identity.user.name.as_str().into();
                refusal.get_or_insert(Refusal::NoRule { user, partition: Arc::clone(partition) });
                Default::default()
            }
        };
        let (here, ancestors) = (Area::new(Kind::Partition, partition), self.ancestors(owner));
        let nothing = Scopes::default();
        let scopes = rules.policy().subsets.get(&here).map_or(&nothing, |it| &it.scopes);
        let mut counters = self.join(owner, Some(&here), own, scopes);
        let mut is_exempt = false;
        for (area, subset) in rules.subsets_of(&traits(owner, partition, &ancestors)) {
            is_exempt |= subset.exempt;
            if *area != here {
                let own = subset.scopes.users.limits_of_user(&identity);
                counters.extend(self.join(owner, Some(area), (own, None), &subset.scopes));
            }
        }
        if !is_exempt {
            counters.extend(self.cluster_wide(owner));
        }
        counters.sort_by_key(|&id| self.counters[id].scope);
        let each = || counters.iter().map(|&id| &self.counters[id]);
        let times = each().filter(|it| it.limit == Limit::Time).map(Counter::lowest_bound);
        let applicable = Arc::new(Applicable {
            // No job can be given a time limit of 0, which Slurm reads as none.
            most_seconds: times.min().map_or(ENDLESS, |seconds| seconds.max(60)),
            shares_nodes: each().any(Counter::shares_nodes),
            limits_gpu_types: each().any(|it| matches!(it.limit, Limit::Of(Family::Gpus, _))),
            counters: counters.into(),
            refusal,
        });
        self.member(owner).partitions.push((Arc::clone(partition), Arc::clone(&applicable)));
        applicable
    }

    pub fn cluster_wide(&mut self, owner: &Owner) -> Vec<CounterId> {
        let policy = Arc::clone(self.rules.policy());
        let own = policy.cluster.users.limits_of_user(&self.member(owner).identity);
        self.join(owner, None, (own, None), &policy.cluster)
    }

    /// The counters of the owner's pools, either cluster-wide or in one subset.
    pub fn join(
        &mut self,
        owner: &Owner,
        area: Option<&Area>,
        (own, note): (Limits, Option<String>),
        scopes: &Scopes,
    ) -> Vec<CounterId> {
        let Member { identity, group, .. } = self.member(owner);
        let (identity, group) = (Arc::clone(identity), group.clone());
        let key = |scope, subject| PoolKey { scope, subject, area: area.cloned() };
        let mut counters = Vec::with_capacity(32);
        counters.extend(
            self.open(key(Scope::Job, Subject::Everyone), None, None, || scopes.job.clone()),
        );
        let user = key(Scope::User, Subject::Id(owner.uid));
        counters.extend(self.open(user, Some(&identity.user.name), note, || own));
        let limits = || scopes.groups.limits_of(&group.spellings());
        counters.extend(self.open(
            key(Scope::Group, Subject::Id(group.id)),
            Some(&group.name),
            None,
            limits,
        ));
        for account in owner.account.iter().chain(&*self.ancestors(owner)) {
            // `"*"` is for a job's own account, and a named one covers those below it too.
            let (is_own, named) =
                (owner.account.as_ref() == Some(account), scopes.accounts.named.get(&**account));
            if is_own || named.is_some() {
                let limits = || scopes.accounts.limits_of(&[account.to_string()]);
                let pool = key(Scope::Account, Subject::Account(Arc::clone(account)));
                let all = self.open(pool, Some(account), None, limits).into_iter();
                let is_named =
                    |id| named.is_some_and(|it| it.get(self.counters[id].limit).is_some());
                counters.extend(all.filter(|&id| is_own || is_named(id)));
            }
        }
        counters.extend(
            self.open(key(Scope::Total, Subject::Everyone), None, None, || scopes.total.clone()),
        );
        counters
    }

    /// Most of a new owner's pools are there already, and their limits need no looking up.
    fn open(
        &mut self,
        key: PoolKey,
        name: Option<&str>,
        note: Option<String>,
        limits: impl FnOnce() -> Limits,
    ) -> PoolCounters {
        if let Some(pool) = self.pools.get(&key) {
            return pool.counters.clone();
        }
        let (id, limits) = (PoolId(self.pools.len() as u32), key.granted(&self.rules, limits()));
        let counters: SmallVec<_> = (limits.into_iter().filter(|(_, bound)| bound.binds()))
            .map(|(limit, it)| self.counters.push(Counter::new(id, key.scope, limit, it)))
            .collect();
        if !counters.is_empty() {
            self.pools.insert(
                key,
                Pool {
                    name: name.map(Into::into),
                    note: note.map(Into::into),
                    counters: counters.clone(),
                },
            );
        }
        counters
    }
}

fn traits<'a>(owner: &'a Owner, partition: &'a str, ancestors: &'a [Arc<str>]) -> Traits<'a> {
    let accounts = owner.account.iter().chain(ancestors).map(|name| (Field::Account, &**name));
    let qos = owner.qos.as_deref().map(|name| (Field::Qos, name));
    let reservation = owner.reservation.as_deref().map(|name| (Field::Reservation, name));
    let names = accounts.chain(qos).chain(reservation).chain([(Field::Partition, partition)]);
    Traits { names: names.collect(), interactive: owner.interactive }
}
