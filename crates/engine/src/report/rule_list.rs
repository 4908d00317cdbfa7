//! The rules of each partition, automatic ones included.

use quota_policy::Set;
use quota_policy::rules::Access;
use quota_protocol::answer::{RuleKind, RuleRow};

use super::reporter::Reporter;

impl Reporter<'_> {
    /// With a user, the one rule of each partition that applies to them.
    pub fn rule_list(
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
            let ruled: Set<_> = rows.iter().map(|row| row.partition.clone()).collect();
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
