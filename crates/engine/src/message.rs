//! A verdict in words. Workflow tools act on "over limit" and "too large", and on Slurm's own
//! "submission failed", "slurmctld" and "slurmdbd", which must not appear here.

use quota_policy::limit::{Family, Limit, Scope, Unit};
use quota_protocol::plain;
use quota_protocol::token::{Token, Word};

use crate::engine::Engine;
use crate::size::{ENDLESS, Rounding};
use crate::verdict::{Breach, Refusal, Verdict};

/// Why the amount is more than the user typed, to follow it.
fn cause(limit: Limit, rounding: Option<Rounding>) -> &'static str {
    match (limit, rounding) {
        (Limit::Jobs | Limit::Queued | Limit::Submitted | Limit::Nodes | Limit::Time, _)
        | (Limit::Of(Family::Licenses, _), _)
        | (_, None) => "",
        (_, Some(Rounding::Nodes)) => " (whole nodes)",
        (Limit::Gpus | Limit::GpuSeconds | Limit::Of(..), _) => "",
        (_, Some(Rounding::Sockets)) => " (whole sockets)",
        (_, Some(Rounding::Cores)) => " (whole cores)",
        (_, Some(Rounding::MaxMemPerCpu)) => " (MaxMemPerCPU)",
    }
}

impl Engine {
    /// `None` for a job that is simply admitted.
    pub fn token(&self, verdict: &Verdict) -> Option<Token> {
        let of = |breach: &Breach, too_large| {
            let counter = &self.pools.counters[breach.counter];
            Token::Limit {
                scope: counter.scope,
                limit: Word::of(counter.limit),
                soft: breach.soft,
                too_large,
            }
        };
        Some(match verdict {
            Verdict::Admit => return None,
            Verdict::Borrow(breach) | Verdict::Wait(breach) => of(breach, false),
            Verdict::Never(Refusal::TooLarge(breach)) => of(breach, true),
            Verdict::Never(Refusal::NoRule { .. }) => Token::NoRule,
            Verdict::Never(Refusal::NoAccount { .. }) => Token::NoAccount,
            Verdict::Never(Refusal::NoPolicy) => Token::BadPolicy,
            Verdict::Never(Refusal::UnknownOwner | Refusal::Halted) => Token::Checking,
        })
    }

    /// One line that starts with the token; `None` for a job that is simply admitted.
    pub fn explain(&self, verdict: &Verdict) -> Option<String> {
        let text = match verdict {
            Verdict::Admit => return None,
            Verdict::Borrow(breach) => {
                format!("borrowing idle resources: {}", self.figures(breach, false))
            }
            Verdict::Wait(breach) => format!("over limit: {}", self.figures(breach, false)),
            Verdict::Never(Refusal::TooLarge(breach)) => {
                format!("too large: {}", self.figures(breach, true))
            }
            Verdict::Never(Refusal::NoRule { user, partition }) => {
                format!("no rule lets user {user} use partition {partition}")
            }
            Verdict::Never(Refusal::NoAccount { user, account }) => {
                format!("user {user} is not a member of account {}", plain(account))
            }
            Verdict::Never(Refusal::NoPolicy) => "there is no policy in force".to_owned(),
            Verdict::Never(Refusal::Halted) => "the plugin cannot check starts".to_owned(),
            Verdict::Never(Refusal::UnknownOwner) => {
                "the name service has not said yet who the job's owner is".to_owned()
            }
        };
        Some(format!("{}: {text}", self.token(verdict)?))
    }

    /// What the user can do about a refusal.
    pub fn advise(&self, verdict: &Verdict) -> &'static str {
        match verdict {
            Verdict::Wait(breach) if self.pools.counters[breach.counter].limit == Limit::Queued => {
                "submit again when a job has started; `squota` shows your usage"
            }
            Verdict::Wait(breach) if breach.soft => {
                "submit again when a job has ended or nodes are idle; `squota` shows your usage"
            }
            Verdict::Admit | Verdict::Borrow(_) | Verdict::Wait(_) => {
                "submit again when a job has ended; `squota` shows your usage"
            }
            Verdict::Never(Refusal::TooLarge(breach)) if breach.asked == ENDLESS => {
                "give the job a time limit with --time"
            }
            Verdict::Never(Refusal::TooLarge(_)) => "ask for less; `squota` shows your limits",
            Verdict::Never(Refusal::NoRule { .. }) => {
                "choose another partition; `squota rule list` shows which are open to you"
            }
            Verdict::Never(Refusal::NoAccount { .. }) => {
                "name one of your own accounts, or leave --account out"
            }
            Verdict::Never(Refusal::NoPolicy | Refusal::Halted | Refusal::UnknownOwner) => {
                "tell your administrator if this lasts"
            }
        }
    }

    fn figures(&self, breach: &Breach, alone: bool) -> String {
        let counter = &self.pools.counters[breach.counter];
        let ((key, pool), limit) = (self.pools.pool(counter.pool), counter.limit);
        let who = match &pool.name {
            Some(name) => format!("{} {}", counter.scope.key(), plain(name)),
            None if counter.scope == Scope::Job => "one job".to_owned(),
            None => "all users together".to_owned(),
        };
        let place = key.area.as_ref().map(|area| format!(" in {area}"));
        let (place, cause) = (place.unwrap_or_default(), cause(limit, breach.rounding));
        let (kind, bound) = match counter.bound().hard {
            Some(hard) if !breach.soft => ("hard", hard),
            _ => ("soft", counter.lowest_bound()),
        };
        let mut text = if alone || !counter.adds_up() {
            let asked = match breach.asked {
                ENDLESS if matches!(limit.unit(), Unit::Work | Unit::Duration) => {
                    "has no time limit".to_owned()
                }
                asked => format!("asks for {}{cause}", limit.count(asked)),
            };
            format!("this job {asked}{place}; the {kind} limit for {who} is ")
        } else {
            let state = match limit {
                Limit::Queued => "queued",
                Limit::Submitted => "unfinished",
                _ if breach.counts_pending => "active or ready to run",
                _ => "active",
            };
            let used = limit.count(breach.used.try_into().unwrap_or(u64::MAX));
            let (has, asks) =
                if pool.name.is_some() { ("has", "asks") } else { ("have", "this job asks") };
            let asked = limit.show(breach.asked);
            format!(
                "{who} {has} {used} {state}{place} and {asks} for {asked}{cause}; the {kind} limit is "
            )
        };
        text += &format!("{} ({})", limit.show(bound), counter.bound().origin);
        if breach.behind.is_some() {
            text += ", and a job that is first in line has set its share aside";
        }
        if let Some(note) = &pool.note {
            text += &format!(". {note}");
        }
        text
    }
}
