//! A verdict in words. Workflow tools act on "over limit" and "too large", and on Slurm's own
//! "submission failed", "slurmctld" and "slurmdbd", which must not appear here.

use super::Engine;
use super::verdict::{Breach, Grant, Refusal, Verdict};
use crate::charge::ENDLESS;
use crate::limit::{Limit, Scope};
use crate::token::Token;

/// The most characters of a user's own text that go into a message.
const LONGEST_NAME: usize = 64;

/// Text from a request, made safe to put in a line for a terminal or a log.
pub fn plain(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars().take(LONGEST_NAME) {
        match character.is_control() {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    if text.chars().nth(LONGEST_NAME).is_some() {
        shown.push_str("...");
    }
    shown
}

impl Limit {
    /// An amount with its noun, such as "1 CPU".
    fn count(self, amount: u64) -> String {
        let (one, many) = match self {
            Self::Jobs | Self::Queued | Self::Submitted => ("job", "jobs"),
            Self::Cpus => ("CPU", "CPUs"),
            Self::Nodes => ("node", "nodes"),
            Self::CpuSeconds => ("CPU-second", "CPU-seconds"),
            Self::Pe => ("PE", "PE"),
            Self::Gpus => ("GPU", "GPUs"),
            Self::Memory => ("of memory", "of memory"),
        };
        format!("{} {}", self.show(amount), if amount == 1 { one } else { many })
    }
}

impl Engine {
    /// `None` for a job that is simply admitted.
    pub fn token(&self, verdict: &Verdict) -> Option<Token> {
        let of = |breach: &Breach, too_large| {
            let gauge = &self.ledger.pools.gauges[breach.gauge];
            Token::Limit { scope: gauge.scope, limit: gauge.limit, soft: breach.soft, too_large }
        };
        Some(match verdict {
            Verdict::Admit => return None,
            Verdict::Borrow(breach) | Verdict::Wait(breach) => of(breach, false),
            Verdict::Never(Refusal::TooLarge(breach)) => of(breach, true),
            Verdict::Never(Refusal::NoRule(..)) => Token::NoRule,
            Verdict::Never(Refusal::NoAccount(_)) => Token::NoAccount,
        })
    }

    /// One line that starts with the token; `None` for a job that is simply admitted.
    pub fn explain(&self, verdict: &Verdict) -> Option<String> {
        let pools = &self.ledger.pools;
        let user = |payer| &pools.payer(payer).identity.user.name;
        let text = match verdict {
            Verdict::Admit => return None,
            Verdict::Borrow(breach) => {
                format!("borrowing idle resources: {}", self.figures(breach, false))
            }
            Verdict::Wait(breach) => format!("over limit: {}", self.figures(breach, false)),
            Verdict::Never(Refusal::TooLarge(breach)) => {
                format!("too large: {}", self.figures(breach, true))
            }
            Verdict::Never(Refusal::NoRule(payer, partition)) => {
                format!("no rule lets user {} use partition {partition}", user(*payer))
            }
            Verdict::Never(Refusal::NoAccount(payer)) => {
                let account = pools.payer(*payer).owner.account.as_deref().unwrap_or("");
                format!("user {} is not a member of account {}", user(*payer), plain(account))
            }
        };
        Some(format!("{}: {text}", self.token(verdict)?))
    }

    /// What the user can do about a refusal.
    pub fn advise(&self, verdict: &Verdict) -> &'static str {
        match verdict {
            Verdict::Wait(breach) if breach.soft => {
                "submit again when a job has ended or nodes are idle; `squota` shows your usage"
            }
            Verdict::Wait(breach)
                if self.ledger.pools.gauges[breach.gauge].limit == Limit::Queued =>
            {
                "submit again when a job has started; `squota` shows your usage"
            }
            Verdict::Admit | Verdict::Borrow(_) | Verdict::Wait(_) => {
                "submit again when a job has ended; `squota` shows your usage"
            }
            Verdict::Never(Refusal::TooLarge(breach)) if breach.asked == ENDLESS => {
                "give the job a time limit with --time"
            }
            Verdict::Never(Refusal::TooLarge(_)) => "ask for less; `squota` shows your limits",
            Verdict::Never(Refusal::NoRule(..)) => {
                "choose another partition; `squota rule list` shows which are open to you"
            }
            Verdict::Never(Refusal::NoAccount(_)) => {
                "name one of your own accounts, or leave --account out"
            }
        }
    }

    /// What was taken from a request that the user did ask for. `own_max_nodes` is 0 if they gave none.
    pub fn describe_grant(grant: &Grant, own_max_nodes: u32) -> impl Iterator<Item = String> {
        let partitions = grant
            .partitions
            .as_ref()
            .map(|kept| format!("your limits leave this job partition {}", kept.join(",")));
        let nodes = (grant.node_cap > 0 && own_max_nodes > 0).then(|| {
            format!(
                "your limits leave this job at most {}",
                Limit::Nodes.count(grant.node_cap.into())
            )
        });
        let tasks = (grant.throttle_cap > 0).then(|| {
            format!("your limits let this array run {} at a time for now", grant.throttle_cap)
        });
        [partitions, nodes, tasks].into_iter().flatten()
    }

    fn figures(&self, breach: &Breach, alone: bool) -> String {
        let gauge = &self.ledger.pools.gauges[breach.gauge];
        let (pool, limit) = (self.ledger.pools.pool(gauge.pool), gauge.limit);
        let who = match &pool.name {
            Some(name) => format!("{} {}", gauge.scope.key(), plain(name)),
            None if gauge.scope == Scope::Job => "one job".to_owned(),
            None => "all users together".to_owned(),
        };
        let place = pool.key.partition.as_ref().map(|name| format!(" in partition {name}"));
        let place = place.unwrap_or_default();
        let (kind, bound) = match gauge.bound.hard {
            Some(hard) if !breach.soft => ("hard", hard),
            _ => ("soft", gauge.bound.soft.unwrap_or(0)),
        };
        let mut text = if alone || gauge.scope == Scope::Job {
            let asked = match breach.asked {
                ENDLESS if limit == Limit::CpuSeconds => "has no time limit".to_owned(),
                asked => format!("asks for {}", limit.count(asked)),
            };
            format!("this job {asked}{place}; the {kind} limit for {who} is ")
        } else {
            let state = match limit {
                Limit::Queued => "queued",
                Limit::Submitted => "unfinished",
                _ => "active",
            };
            let used = limit.count(breach.used.try_into().unwrap_or(u64::MAX));
            let (has, asks) =
                if pool.name.is_some() { ("has", "asks") } else { ("have", "this job asks") };
            let asked = limit.show(breach.asked);
            format!(
                "{who} {has} {used} {state}{place} and {asks} for {asked}; the {kind} limit is "
            )
        };
        text += &format!("{} ({})", limit.show(bound), gauge.bound.origin);
        if breach.behind.is_some() {
            text += ", and an older held job is first in line";
        }
        if let Some(note) = &pool.note {
            text += &format!(". {note}");
        }
        text
    }
}
