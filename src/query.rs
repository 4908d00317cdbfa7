//! `squota`'s questions, which arrive as the script of an `sbatch --test-only`.

mod caller;
mod reports;

use quota_engine::report::Viewer;
use quota_protocol::query::Query;
use quota_protocol::token::Token;
use quota_protocol::wire::{self, Unanswered};

use self::caller::Caller;
use crate::names::{DIRECTORY, NAME_PATIENCE};
use crate::plugin::policy::SOURCE;
use crate::slurm::{Descriptor, Read, Refuse, Reply};
use crate::state::State;
use crate::tracker::Depth;
use crate::{accounts, replies, stats};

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
            let viewer = Viewer {
                qos: owner.as_ref().and_then(|owner| owner.qos.clone()),
                uid: caller,
                gid: owner.as_ref().map_or(u32::MAX, |owner| owner.gid),
                account: owner.filter(|it| it.account_verified).and_then(|it| it.account),
                private: if is_operator { Default::default() } else { slurm.private_data() },
            };
            report(state, slurm, query, &Caller { viewer, is_operator })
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
                wire::answer(it.into_metrics(stats::activity()))
            })
        }
        // A short policy can cost the controller gigabytes, and would show who is in which group.
        (Query::Diff(_), _) if !caller.is_operator => {
            Err("only root, SlurmUser or an operator may preview a policy".to_owned().into())
        }
        (Query::Diff(texts), _) => reports::preview(texts, caller),
        (Query::Enforces, _) => Ok(wire::answer(state.engine.enforces())),
        (Query::Source, _) => {
            let mut source = SOURCE.lock().clone();
            source.unresolved.retain(|_| caller.is_operator);
            Ok(wire::answer(source))
        }
        (Query::Inventory, _) => reports::inventory(state.engine.cluster(), caller),
        (_, Some(cause)) => Err(format!("{}: {cause}", Token::BadPolicy).into()),
        (Query::Usage(selection), _) => {
            let tally = caller.report(state, |reporter| reporter.start_usage(selection))?;
            reports::tally(state, caller, tally, |it| wire::answer(it.into_usage()))
        }
        (Query::Why(job), _) => {
            let job = state.read(slurm, job, Depth::Glance);
            Ok(wire::answer(caller.report(state, |reporter| reporter.why(job))))
        }
        (Query::Rules { user, partitions }, _) => {
            let list = caller.report(state, |reporter| reporter.rule_list(user, &partitions))?;
            reports::rules(state, caller, list)
        }
    }
}
