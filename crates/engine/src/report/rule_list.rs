//! The rules of each partition, automatic ones included.

use std::sync::Arc;

use quota_policy::Set;
use quota_policy::identity::Identity;
use quota_policy::rules::{Access, Rules};
use quota_protocol::answer::{RuleKind, RuleRow};

use super::cost::Cost;
use super::reporter::{Reporter, Viewer};
use crate::cluster::Cluster;

/// A limit of a rule, as JSON.
const LIMIT_BYTES: usize = 40;

/// All that it takes to list rules without the engine.
pub struct RuleList {
    rules: Arc<Rules>,
    cluster: Arc<Cluster>,
    viewer: Viewer,
    /// Those that were asked about. None is all.
    partitions: Set<Arc<str>>,
    /// With a user, the list has the one rule of each partition that applies to them.
    pub user: Option<u32>,
}

impl Reporter<'_> {
    pub fn rule_list(&self, user: Option<u32>, partitions: &[String]) -> Result<RuleList, String> {
        let partitions = self.partitions_named(partitions)?.into_iter().collect();
        let user = user.or((!self.viewer.sees_everyone()).then_some(self.viewer.uid));
        user.into_iter().try_for_each(|uid| self.may_see_user(uid))?;
        let (rules, cluster) = (Arc::clone(self.engine.rules()), Arc::clone(self.engine.cluster()));
        Ok(RuleList { rules, cluster, viewer: self.viewer.clone(), partitions, user })
    }
}

impl RuleList {
    /// `identity` is that of [`Self::user`]. It stops, with `None`, once `cost` exceeds `most`.
    pub fn rows(
        &self,
        identity: Option<&Identity>,
        cost: &mut Cost,
        most: Cost,
    ) -> Option<Vec<RuleRow>> {
        let mut rows = Vec::new();
        let spend = |cost: &mut Cost, steps| {
            cost.steps += steps;
            (!cost.exceeds(most)).then_some(())
        };
        let mut add = |cost: &mut Cost, row: RuleRow| {
            cost.add_row(row.users.iter().chain(&row.note).chain(&row.source));
            cost.bytes += row.limits.len() * LIMIT_BYTES;
            rows.push(row);
            spend(cost, 0)
        };
        let is_asked = |name: &str| self.partitions.is_empty() || self.partitions.contains(name);
        let mut ruled = Set::default();
        for rule in self.rules.policy().rules.iter().filter(|_| identity.is_none()) {
            spend(cost, rule.partitions.len())?;
            for partition in rule.partitions.iter().filter(|it| is_asked(it)) {
                spend(cost, rule.users.len())?;
                add(cost, RuleRow::of(partition, rule))?;
                ruled.insert(partition.as_str());
            }
        }
        for partition in self.cluster.partitions.keys() {
            spend(cost, 1)?;
            match identity {
                _ if !is_asked(partition) || ruled.contains(&**partition) => {}
                Some(identity) => {
                    let access = self.rules.access(partition, identity);
                    spend(
                        cost,
                        if let Access::Rule(rule) = access { rule.users.len() } else { 0 },
                    )?;
                    add(cost, self.row_of_user(partition, access, &identity.user.name))?;
                }
                None => add(cost, RuleRow::automatic(partition))?,
            }
        }
        if self.viewer.private.partitions {
            rows.retain(|row| row.source.is_some());
        }
        // In the order in which they are tried.
        rows.sort_by(|a, b| (&a.partition, a.kind as u8).cmp(&(&b.partition, b.kind as u8)));
        Some(rows)
    }

    fn row_of_user(&self, partition: &str, access: Access, name: &str) -> RuleRow {
        let mut row = match access {
            Access::Rule(rule) => RuleRow::of(partition, rule),
            Access::Automatic => RuleRow::automatic(partition),
            Access::Denied => RuleRow::unwritten(partition, RuleKind::Closed, name),
        };
        if !self.viewer.sees_everyone() && row.kind != RuleKind::Automatic {
            row.users = vec![if row.kind == RuleKind::Wildcard { "*" } else { name }.into()];
        }
        row
    }
}
