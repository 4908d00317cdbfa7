//! The reports that can be large. Each is answered in the hook if it proves small, else by ticket.

use std::sync::Arc;
use std::time::{Duration, Instant};

use quota_engine::cluster::Cluster;
use quota_engine::report::{Cost, Preview, Progress, Proposal, RuleList, Tally};
use quota_engine::resources::Resources;
use quota_protocol::answer::{Diff, Inventory};
use quota_protocol::wire::{self, Unanswered};
use quota_site::spawn_without_signals;

use super::caller::Caller;
use crate::names::DIRECTORY;
use crate::replies;
use crate::slurm::accounting;
use crate::state::State;

/// The most that is done in the hook, or in one turn with our mutex.
const SLICE: Cost = Cost { steps: 500, bytes: 64 << 10 };

/// Kinds of node whose resources are listed in the hook.
const FEW_KINDS: usize = 64;

/// How long a report and a preview wait for the name service, for all their users together.
pub const REPORT_PATIENCE: Duration = Duration::from_secs(1);
const PREVIEW_PATIENCE: Duration = Duration::from_secs(5);

pub fn tally(
    state: &mut State,
    caller: &Caller,
    mut tally: Tally,
    message: fn(Tally) -> String,
) -> Result<String, Unanswered> {
    if advance(state, caller, &mut tally)? == Progress::Done && tally.is_within(SLICE.bytes) {
        return Ok(message(tally));
    }
    Err(caller.later(move |caller| {
        let deadline = Instant::now() + REPORT_PATIENCE;
        loop {
            tally.reserve(2 * SLICE.steps);
            match replies::slice(|state| advance(state, caller, &mut tally))?? {
                _ if tally.cost().exceeds(caller.most()) => return Err(caller.too_large()),
                Progress::Done => return Ok(message(tally)),
                Progress::Unnamed(uid) => _ = caller.wait_for_name(uid, deadline)?,
                Progress::Unfinished => {}
            }
        }
    }))
}

fn advance(state: &mut State, caller: &Caller, tally: &mut Tally) -> Result<Progress, String> {
    let before = tally.cost().steps;
    let progress = caller.report(state, |reporter| reporter.advance(tally, SLICE.steps));
    caller.charge(tally.cost().steps - before);
    progress
}

pub fn rules(state: &mut State, caller: &Caller, list: RuleList) -> Result<String, Unanswered> {
    let known = list.user.map(|uid| caller.report(state, |it| it.identity(uid)));
    let known = known.transpose()?.flatten();
    let is_named = known.is_some() == list.user.is_some();
    if is_named && let Some(rows) = list.rows(known.as_deref(), &mut Cost::default(), SLICE) {
        return Ok(wire::answer(rows));
    }
    Err(caller.later(move |caller| {
        let identity = match list.user.filter(|_| !is_named) {
            Some(uid) => Some(caller.wait_for_name(uid, Instant::now() + REPORT_PATIENCE)?),
            None => known,
        };
        let mut cost = Cost::default();
        let rows = list.rows(identity.as_deref(), &mut cost, caller.most());
        caller.charge(cost.steps);
        rows.map(wire::answer).ok_or_else(|| caller.too_large())
    }))
}

pub fn inventory(cluster: &Arc<Cluster>, caller: &Caller) -> Result<String, Unanswered> {
    let (cluster, kinds) = (Arc::clone(cluster), cluster.kinds.len());
    let (qos, licenses) = (accounting::qos_names(), accounting::licenses());
    let message = move || {
        let kinds = cluster.kinds.iter().map(|kind| &kind.resources);
        let mut all = kinds.fold(Resources::default(), |all, it| all.combine(it, u64::max));
        all.add_licenses(&licenses);
        let resources = all.iter().map(|(family, name, _)| (family, name.to_string())).collect();
        wire::answer(Inventory { qos, resources })
    };
    caller.charge(kinds);
    if kinds <= FEW_KINDS { Ok(message()) } else { Err(caller.later(|_| Ok(message()))) }
}

/// Only for a thread that holds no lock.
pub fn preview(
    propose: impl FnOnce() -> Result<Proposal, String> + Send + 'static,
) -> Result<Diff, String> {
    let proposal = spawn_without_signals("quota-reports", propose)
        .map_err(|error| format!("the preview cannot start: {error}"))?;
    let mut preview = replies::slice(|state| Preview::new(&state.engine))?;
    while replies::slice(|state| preview.copy_jobs(&state.engine))? {}
    let deadline = Instant::now() + PREVIEW_PATIENCE;
    let patience = || deadline.saturating_duration_since(Instant::now());
    let proposal = || proposal.join().unwrap_or(Err("internal error".to_owned()));
    let diff = preview.work_out(proposal, |uid| DIRECTORY.get(uid, patience()));
    // Freeing it takes a tenth as long as making it, which the caller need not wait for.
    _ = spawn_without_signals("quota-reports", move || drop(preview));
    diff
}
