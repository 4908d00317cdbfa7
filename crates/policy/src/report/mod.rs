//! `squota`'s questions, answered from the engine's own ledger and decision.
//!
//! The answers are also what `--json` prints, so their fields are only ever added to.

mod diff;
mod lockout;
mod metrics;
mod privacy;
mod rule_list;
mod usage;
mod why;
pub mod wire;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Number;

pub use diff::{Diff, Moved, Preview, Ticket};
pub use lockout::{Lockout, admitted, lockouts};
pub use metrics::{Activity, Metrics, Timing};
pub use privacy::{Private, Viewer};
pub use rule_list::{RuleKind, RuleRow, SoftHard};
pub use usage::{Closed, Row, Selection, Usage};
pub use why::{InTheWay, Obstacle, Why};

use crate::engine::{Class, Engine};
use crate::file::Texts;
use crate::identity::Identity;
use crate::job::JobId;
use crate::limit::{Limit, PE_UNIT};
use crate::policy::OnLimit;
use crate::token::Token;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    /// Answered by [`Usage`].
    Usage(Selection),
    /// By an optional [`Why`].
    Why(JobId),
    /// By the [`Ticket`] of a preview.
    Diff(Texts),
    /// By that preview's [`Diff`], or nothing while it is being worked out.
    Collect(Ticket),
    /// By a list of [`RuleRow`].
    Rules { user: Option<u32>, partitions: Vec<String> },
    /// By [`Metrics`].
    Metrics,
    /// By a `bool`: whether the plugin holds or refuses jobs.
    Enforces,
}

/// What the plugin knows and the engine does not.
pub struct Controller<'a> {
    /// There is a policy to judge by, if only the last good one.
    pub has_policy: bool,
    pub policy_fault: Option<String>,
    /// `None` while the name service has not answered.
    pub identity: &'a dyn Fn(u32) -> Result<Option<Arc<Identity>>, String>,
    pub activity: &'a dyn Fn() -> Activity,
    pub previews: &'a mut dyn Previews,
}

/// Works previews out away from Slurm's locks, and keeps each for whoever asked.
pub trait Previews {
    fn start(&mut self, preview: Preview, caller: u32) -> Result<Ticket, String>;

    /// `None` while it is being worked out.
    fn collect(&mut self, ticket: Ticket, caller: u32) -> Result<Option<Diff>, String>;
}

pub struct Reporter<'a> {
    pub engine: &'a mut Engine,
    pub controller: Controller<'a>,
    pub viewer: Viewer,
}

impl Query {
    /// Up to `most` jobs that the answer is about, for the plugin to bring up to date first.
    pub fn subjects(&self, engine: &mut Engine, caller: u32, most: usize) -> Vec<JobId> {
        let uids = match self {
            Self::Why(id) => return vec![*id],
            Self::Usage(selection) if !selection.users.is_empty() => &selection.users[..],
            Self::Collect(_) => &[],
            _ => &[caller],
        };
        let ledger = engine.ledger();
        let payers = uids.iter().flat_map(|&uid| ledger.pools.payers_of_user(uid));
        let jobs = payers.flat_map(|&payer| Class::ALL.map(|class| ledger.shelf(payer, class)));
        jobs.flatten().map(|job| job.id).take(most).collect()
    }
}

impl Reporter<'_> {
    /// The reply, as a line for [`wire::reply_in`].
    pub fn answer(&mut self, query: Query) -> String {
        let Controller { has_policy, policy_fault, .. } = &self.controller;
        let caller = self.viewer.uid;
        match query {
            Query::Metrics => wire::message(Ok(self.metrics())),
            Query::Diff(texts) => {
                let preview = self.preview(texts);
                wire::message(preview.and_then(|it| self.controller.previews.start(it, caller)))
            }
            Query::Collect(ticket) => {
                wire::message(self.controller.previews.collect(ticket, caller))
            }
            Query::Enforces => wire::message(Ok(self.engine.policy().on_limit != OnLimit::Audit)),
            _ if !has_policy => {
                let fault = policy_fault.as_deref().unwrap_or("there is no policy in force");
                wire::message(Err::<(), _>(format!("{}: {fault}", Token::BadPolicy)))
            }
            Query::Usage(selection) => wire::message(self.usage(selection)),
            Query::Why(job) => wire::message(Ok(self.why(job))),
            Query::Rules { user, partitions } => wire::message(self.rule_list(user, &partitions)),
        }
    }

    fn identity(&mut self, uid: u32) -> Result<Arc<Identity>, String> {
        if let Some(known) = self.engine.identity(uid) {
            return Ok(known.clone());
        }
        let identity = (self.controller.identity)(uid)?.ok_or_else(|| unnamed(uid))?;
        self.engine.set_identities([identity.clone()]);
        Ok(identity)
    }
}

fn unnamed(uid: u32) -> String {
    format!("the name service has not said yet who uid {uid} is; ask again")
}

/// An amount as JSON has it: `pe` with its fraction, memory in MiB, the rest as counted.
fn number(limit: Limit, amount: u128) -> Number {
    let amount = u64::try_from(amount).unwrap_or(u64::MAX);
    match limit {
        Limit::Pe => Number::from_f64(amount as f64 / PE_UNIT as f64).unwrap_or(0.into()),
        _ => amount.into(),
    }
}
