//! `squota`'s questions, which arrive as the script of an `sbatch --test-only`.

use std::time::Instant;

use quota_engine::cluster::Cluster;
use quota_engine::report::{Preview, Reporter, Viewer};
use quota_engine::resources::Resources;
use quota_protocol::answer::Inventory;
use quota_protocol::query::Query;
use quota_protocol::token::Token;
use quota_protocol::wire;

use crate::names::{DIRECTORY, NAME_PATIENCE};
use crate::plugin::policy::SOURCE;
use crate::slurm::{Descriptor, Read, Refuse, Reply, accounting};
use crate::state::State;
use crate::tracker::Depth;
use crate::{accounts, previews, stats};

/// `None` for a submission that is no question.
pub fn answer(
    state: &mut State,
    slurm: Read,
    descriptor: &Descriptor,
    caller: u32,
) -> Option<Reply> {
    let script = descriptor.script_after(wire::PREFIX)?;
    let is_operator = slurm.is_operator(caller);
    let line = match wire::query(&script, is_operator) {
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
            report(state, slurm, query, viewer, is_operator)
        }
        Err(cause) => failure(cause),
    };
    Some(Reply::refuse(Refuse::ByPolicy).with_raw_line(line))
}

fn report(
    state: &mut State,
    slurm: Read,
    mut query: Query,
    viewer: Viewer,
    is_operator: bool,
) -> String {
    if let Query::Why(id) = &mut query {
        *id = state.read(slurm, *id, Depth::Glance);
    }
    // However many users it names, a question waits for the name service only once.
    let (deadline, caller) = (Instant::now() + NAME_PATIENCE, viewer.uid);
    let look_up = |uid| {
        let patience = deadline.saturating_duration_since(Instant::now());
        match is_operator || uid == caller {
            true => Ok(DIRECTORY.get(uid, patience)),
            // Or anyone could fill the controller with made-up users.
            false => DIRECTORY.find(uid, patience).or(Err(format!("there is no user {uid}"))),
        }
    };
    let policy_fault = state.policy_fault.clone();
    let mut reporter =
        Reporter { engine: &mut state.engine, viewer, policy_fault, look_up: &look_up };
    match (query, &state.no_policy) {
        (Query::Metrics, _) => wire::message(Ok(reporter.metrics(stats::activity()))),
        // A short policy can cost the controller gigabytes, and would show who is in which group.
        (Query::Diff(_), _) if !is_operator => {
            failure("only root, SlurmUser or an operator may preview a policy".to_owned())
        }
        (Query::Diff(texts), _) => {
            wire::message(previews::start(Preview::new(reporter.engine, texts), caller))
        }
        (Query::Collect(ticket), _) => wire::message(previews::collect(ticket, caller)),
        (Query::Enforces, _) => wire::message(Ok(reporter.engine.enforces())),
        (Query::Source, _) => {
            let mut source = SOURCE.lock().clone();
            source.unresolved.retain(|_| is_operator);
            wire::message(Ok(source))
        }
        (Query::Inventory, _) => wire::message(Ok(inventory(reporter.engine.cluster()))),
        (_, Some(cause)) => failure(format!("{}: {cause}", Token::BadPolicy)),
        (Query::Usage(selection), _) => wire::message(reporter.usage(selection)),
        (Query::Why(job), _) => wire::message(Ok(reporter.why(job))),
        (Query::Rules { user, partitions }, _) => {
            wire::message(reporter.rule_list(user, &partitions))
        }
    }
}

fn inventory(cluster: &Cluster) -> Inventory {
    let kinds = cluster.kinds.iter().map(|kind| &kind.resources);
    let mut all = kinds.fold(Resources::default(), |all, it| all.combine(it, u64::max));
    all.add_licenses(&accounting::licenses());
    let resources = all.iter().map(|(family, name, _)| (family, name.to_string())).collect();
    Inventory { qos: accounting::qos_names(), resources }
}

fn failure(cause: String) -> String {
    wire::message(Err::<(), _>(cause))
}
