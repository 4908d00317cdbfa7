//! The rules of each partition, automatic ones included.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{Reporter, number};
use crate::limit::Limit;
use crate::policy::{Rule, Who};
use crate::rules::Access;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleKind {
    Named,
    Wildcard,
    Automatic,
    /// The lack of a rule for the user who was asked about.
    Closed,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RuleRow {
    pub partition: String,
    pub kind: RuleKind,
    pub users: Vec<String>,
    pub limits: BTreeMap<Limit, SoftHard>,
    pub note: Option<String>,
    pub source: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SoftHard {
    pub soft: Option<Number>,
    pub hard: Option<Number>,
}

impl RuleRow {
    pub fn of(partition: &str, rule: &Rule) -> Self {
        let limits = rule.limits.iter().map(|(limit, bound)| {
            let [soft, hard] = [bound.soft, bound.hard].map(|it| Some(number(limit, it?.into())));
            (limit, SoftHard { soft, hard })
        });
        let wildcard = rule.users.contains(&Who::Everyone);
        Self {
            partition: partition.to_owned(),
            kind: if wildcard { RuleKind::Wildcard } else { RuleKind::Named },
            users: rule.users.iter().map(Who::to_string).collect(),
            limits: limits.collect(),
            note: rule.note.clone(),
            source: Some(rule.origin.to_string()),
        }
    }

    pub fn automatic(partition: &str) -> Self {
        Self::unwritten(partition, RuleKind::Automatic, "*")
    }

    fn unwritten(partition: &str, kind: RuleKind, user: &str) -> Self {
        let (partition, users) = (partition.to_owned(), vec![user.to_owned()]);
        Self { partition, kind, users, limits: BTreeMap::new(), note: None, source: None }
    }
}

impl Reporter<'_> {
    /// With a user, the one rule of each partition that applies to them.
    pub(super) fn rule_list(
        &mut self,
        user: Option<u32>,
        partitions: &[String],
    ) -> Result<Vec<RuleRow>, String> {
        let known = self.partitions_named(partitions)?;
        let rules = self.engine.rules().clone();
        let mut rows = Vec::new();
        if let Some(uid) = user.or((!self.viewer.sees_everyone()).then_some(self.viewer.uid)) {
            self.may_see_user(uid)?;
            let identity = self.identity(uid)?;
            let name = &identity.user.name;
            for partition in &known {
                let mut row = match rules.access(partition, &identity) {
                    Access::Rule(rule) => RuleRow::of(partition, rule),
                    Access::Automatic => RuleRow::automatic(partition),
                    Access::Denied => RuleRow::unwritten(partition, RuleKind::Closed, name),
                };
                if !self.viewer.sees_everyone() && row.kind != RuleKind::Automatic {
                    row.users =
                        vec![if row.kind == RuleKind::Wildcard { "*" } else { name }.into()];
                }
                rows.push(row);
            }
        } else {
            for rule in &rules.policy().rules {
                let asked = |name: &&String| partitions.is_empty() || partitions.contains(name);
                rows.extend(rule.partitions.iter().filter(asked).map(|it| RuleRow::of(it, rule)));
            }
            let ruled: crate::Set<_> = rows.iter().map(|row| row.partition.clone()).collect();
            let open = known.iter().filter(|name| !ruled.contains(&***name));
            rows.extend(open.map(|name| RuleRow::automatic(name)));
        }
        if self.viewer.private.partitions {
            rows.retain(|row| row.source.is_some());
        }
        // In the order in which they are tried.
        rows.sort_by(|a, b| (&a.partition, a.kind as u8).cmp(&(&b.partition, b.kind as u8)));
        Ok(rows)
    }
}
