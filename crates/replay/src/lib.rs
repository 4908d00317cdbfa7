//! Runs a cluster's past jobs through a policy.
//!
//! Read a [`History`] once, and [`replay`] any number of policies over it.
#![forbid(unsafe_code)]

mod chart;
mod coverage;
mod history;
mod model;
mod read;
mod report;
mod summary;
mod svg;
mod trace;
mod usage;

use std::io;

pub use chart::{Axis, Chart, local_time};
pub use history::History;
pub use model::LookUp;
use quota_policy::policy::{OnLimit, Policy};
pub use read::{SACCT_COMMAND, Sacct};
pub use report::{Entry, Hit, LimitRow, Percentiles, Pool, Report, Waits};
pub use svg::svg_file;

/// How far a long piece of work has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Reading { lines: u64 },
    Replaying { started: usize, jobs: usize },
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {name}: {cause}")]
    Unreadable { name: String, cause: io::Error },
    #[error("{name}:{line}: {cause}")]
    Line { name: String, line: u64, cause: String },
    #[error("{name}: {cause}")]
    Whole { name: String, cause: String },
}

/// What a policy would have done. One in audit mode is replayed under `reject`, as its log is.
pub fn replay(
    history: &History,
    policy: &Policy,
    look_up: LookUp,
    progress: &mut dyn FnMut(Progress),
) -> Result<Report, Error> {
    let mut notes = coverage::check(history, policy)?;
    let mut policy = policy.clone();
    if policy.on_limit == OnLimit::Audit {
        policy.on_limit = OnLimit::Reject;
        notes.push("The policy is in audit mode, and was replayed as if it said reject.".into());
    }
    let mut books = model::Books::open(history, policy, look_up, &mut notes);
    let outcome = model::run(&mut books, progress);
    Ok(summary::report(&mut books, &outcome, notes))
}
