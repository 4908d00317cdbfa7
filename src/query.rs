//! `squota`'s questions, which arrive as the script of an `sbatch --test-only`.

mod caller;
mod granting;
mod reports;

use std::path::Path;

use quota_engine::report::{Proposal, Tally};
use quota_protocol::answer::Activity;
use quota_protocol::grant::GrantList;
use quota_protocol::packing;
use quota_protocol::query::{Asked, Query};
use quota_protocol::token::Token;
use quota_protocol::wire::{self, Unanswered};
use quota_site::folder_stamp;

use self::caller::Caller;
use crate::names::{DIRECTORY, NAME_PATIENCE};
use crate::plugin::policy::SOURCE;
use crate::replies::Lane;
use crate::slurm::attach::{Attachment, attachment};
use crate::slurm::{Descriptor, Read, Refuse, Reply};
use crate::state::State;
use crate::tracker::Depth;
use crate::{accounts, grants, replies, stats};

/// Of the jobs that one query asks about, so many are read afresh. The rest are as the sweep saw them.
const JOBS_READ: usize = 32;

/// `None` for a submission that is no question.
pub fn answer(
    state: &mut State,
    slurm: Read,
    descriptor: &Descriptor,
    caller: u32,
) -> Option<Reply> {
    let script = descriptor.script_after(wire::PREFIX)?;
    state.review_arrivals(slurm);
    let is_operator = slurm.is_operator(caller);
    let reply = match wire::query(&script, is_operator) {
        Ok(query) => {
            let owner = descriptor.component(state.engine.cluster()).ok().map(|it| it.owner);
            owner.iter().for_each(|owner| accounts::introduce(&mut state.engine, owner));
            let caller = Caller::new(slurm, caller, is_operator, owner, &query);
            report(state, slurm, query, &caller)
        }
        Err(cause) => Err(cause.into()),
    };
    Some(Reply::refuse(Refuse::ByPolicy).with_raw_line(reply.unwrap_or_else(wire::no_answer)))
}

fn report(
    state: &mut State,
    slurm: Read,
    query: Query,
    caller: &Caller,
) -> Result<String, Unanswered> {
    let uid = caller.viewer.uid;
    if !matches!(query, Query::Collect(_)) {
        caller.admit()?;
    }
    // As for a user's first submission. Nobody else's name is waited for in the hook.
    if state.engine.identity(uid).is_none() {
        state.engine.set_identities(DIRECTORY.get(uid, NAME_PATIENCE));
    }
    match (query, &state.no_policy) {
        (Query::Collect(ticket), _) => Ok(replies::collect(ticket, uid)?),
        (Query::Metrics, _) => {
            let tally = caller.report(state, |reporter| reporter.start_metrics());
            reports::tally(state, caller, tally, |it| {
                let attach_fault = match attachment() {
                    Attachment::Detached(cause) if !cause.is_empty() => Some(cause),
                    _ => None,
                };
                let activity = Activity { attach_fault, ..stats::activity() };
                packing::answer(it.into_metrics(activity, grants::fault()))
            })
        }
        (Query::Diff(texts), _) => {
            // A short policy can cost the controller gigabytes, and would show who is in which group.
            caller.must_be_operator("preview a policy")?;
            let work = || reports::preview(move || Proposal::of_policy(&texts)).map(wire::answer);
            replies::start(Lane::Previews, uid, work).map(wire::answer)
        }
        (Query::Grants, _) => {
            let tally = caller.report(state, |reporter| reporter.start_grants());
            reports::tally(state, caller, tally, |it| {
                wire::answer(GrantList { grants: it.into_grants(), fault: grants::fault() })
            })
        }
        (Query::Revoke(id), _) => granting::revoke(id, caller),
        (Query::Enforces, _) => Ok(wire::answer(state.engine.enforces())),
        (Query::Source, _) => {
            let mut source = SOURCE.lock().clone();
            source.operator = caller.viewer.is_operator;
            source.unresolved.retain(|_| source.operator);
            Ok(wire::answer(source))
        }
        (Query::Folder, _) => {
            caller.must_be_operator("have the controller look at its disk")?;
            let path = SOURCE.lock().path.clone();
            Err(caller.later_in(Lane::Previews, move |_| {
                Ok(wire::answer(folder_stamp(Path::new(&path))))
            }))
        }
        (Query::Inventory, _) => reports::inventory(state.engine.cluster(), caller),
        (_, Some(cause)) => Err(format!("{}: {cause}", Token::BadPolicy).into()),
        (Query::Usage(selection), _) => {
            let tally = caller.report(state, |reporter| reporter.start_usage(selection))?;
            reports::tally(state, caller, tally, |it| packing::answer(it.into_usage()))
        }
        (Query::Pool { holder, area, jobs }, _) => {
            let tally = caller.report(state, |it| it.start_pool(holder.as_ref(), area, jobs));
            reports::tally(state, caller, tally, |it| wire::answer(it.into_pool()))
        }
        (Query::Blocked { user, jobs }, _) => {
            let tally = caller.report(state, |reporter| reporter.start_backlog(user, jobs))?;
            reports::tally(state, caller, tally, |it| wire::answer(it.into_backlog()))
        }
        (Query::Why(job), _) => {
            let tally = start_why(state, slurm, caller, vec![Asked::job(job)]);
            reports::tally(state, caller, tally, |it| wire::answer(it.into_whys().pop()))
        }
        (Query::WhyEach(jobs), _) => {
            let tally = start_why(state, slurm, caller, jobs);
            reports::tally(state, caller, tally, |it| wire::answer(it.into_whys()))
        }
        (Query::Grant(request), _) => granting::give(&state.engine, request, caller),
        (Query::Rules { user, partitions }, _) => {
            let list = caller.report(state, |reporter| reporter.rule_list(user, &partitions))?;
            reports::rules(state, caller, list)
        }
    }
}

fn start_why(state: &mut State, slurm: Read, caller: &Caller, mut jobs: Vec<Asked>) -> Tally {
    for Asked(job, _) in jobs.iter_mut().take(JOBS_READ) {
        *job = state.read(slurm, *job, Depth::Glance);
    }
    caller.report(state, |reporter| reporter.start_why(jobs))
}
