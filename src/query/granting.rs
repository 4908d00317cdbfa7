//! `squota grant add` and `revoke`. The hook checks the request, and a thread stores it.

use std::time::Instant;

use quota_engine::Engine;
use quota_engine::report::Proposal;
use quota_policy::file::amount;
use quota_policy::grant::{Amounts, Grant, GrantId, Holder};
use quota_policy::limit::{Bound, Limit, Limits};
use quota_policy::subset::{Area, Kind};
use quota_protocol::answer::{GrantRow, SoftHard};
use quota_protocol::grant::{GrantRequest, Granted};
use quota_protocol::wire::{self, Unanswered};
use quota_protocol::{plain, time};

use super::caller::Caller;
use super::reports::{REPORT_PATIENCE, preview};
use crate::grants;
use crate::replies::Lane;
use crate::slurm::accounting::ancestors;
use crate::state::STATE;

pub fn give(engine: &Engine, request: GrantRequest, caller: &Caller) -> Result<String, Unanswered> {
    caller.must_be_operator("give a grant")?;
    let dry_run = request.dry_run;
    let mut grant = read(request)?;
    check_names(engine, &grant)?;
    Err(caller.later_in(if dry_run { Lane::Previews } else { Lane::Grants }, move |caller| {
        // Not in the hook, as showing a time reads the time zone from disk.
        if grant.until <= time::now() {
            return Err(format!(
                "{} has passed on the controller's clock",
                time::show(grant.until)
            ));
        }
        grant.given_by = name_of(caller);
        grant.check()?;
        let before = limits_before(&grant, caller);
        let proposal = Proposal::Grant(grant.clone());
        let diff = dry_run.then(|| preview(|| Ok(proposal))).transpose()?;
        let grant = if dry_run { grant } else { grants::give(grant)? };
        let replaced = before.iter().flat_map(Limits::iter);
        let replaced =
            replaced.filter(|(limit, it)| it.binds() && grant.limits.contains_key(limit));
        Ok(wire::answer(Granted {
            grant: GrantRow::of(&grant),
            stored: !dry_run,
            replaces: replaced.map(|(limit, bound)| (limit, SoftHard::of(limit, bound))).collect(),
            warnings: warnings(&grant, before.as_ref()),
            diff,
        }))
    }))
}

pub fn revoke(id: GrantId, caller: &Caller) -> Result<String, Unanswered> {
    caller.must_be_operator("revoke a grant")?;
    Err(caller.later_in(Lane::Grants, move |caller| {
        grants::revoke(id, &name_of(caller)).map(|grant| wire::answer(GrantRow::of(&grant)))
    }))
}

fn read(request: GrantRequest) -> Result<Grant, String> {
    let GrantRequest { holder, name, area, settings, until, note, .. } = request;
    let (given_by, given_at, limits) = (String::new(), time::now(), Default::default());
    let mut grant = Grant { id: 0, holder, name, area, limits, until, note, given_by, given_at };
    for word in &settings {
        let (limit, bound) = amount::setting(word)?;
        if grant.limits.insert(limit, Amounts { soft: bound.soft, hard: bound.hard }).is_some() {
            return Err(format!("{} is given twice", limit.key()));
        }
    }
    Ok(grant)
}

fn check_names(engine: &Engine, grant: &Grant) -> Result<(), String> {
    if let Holder::Account(account) = &grant.holder
        && ancestors(account).is_none()
        // Without slurmdbd, any name is an account.
        && ancestors("root").is_some()
    {
        return Err(format!("there is no account {}", plain(account)));
    }
    match &grant.area {
        Some(Area { kind: Kind::Partition, name })
            if engine.cluster().partitions.contains_key(name) =>
        {
            Ok(())
        }
        Some(Area { kind: Kind::Partition, name }) => {
            Err(format!("there is no partition {}", plain(name)))
        }
        Some(area) if !engine.policy().subsets.contains_key(area) => {
            Err(format!("the policy has no {}", plain(&area.to_string())))
        }
        _ => Ok(()),
    }
}

fn name_of(caller: &Caller) -> String {
    let (uid, deadline) = (caller.viewer.uid, Instant::now() + REPORT_PATIENCE);
    caller.wait_for_name(uid, deadline).map_or_else(|_| uid.to_string(), |it| it.user.name.clone())
}

fn limits_before(grant: &Grant, caller: &Caller) -> Option<Limits> {
    let identity = match grant.holder {
        Holder::User(uid) => caller.wait_for_name(uid, Instant::now() + REPORT_PATIENCE).ok(),
        _ => None,
    };
    let engine = &mut STATE.lock().engine;
    let unknown = identity.filter(|it| engine.identity(it.user.id).is_none());
    engine.set_identities(unknown);
    engine.limits_beside(grant)
}

/// A grant that lifts nothing was probably meant for another pool.
fn warnings(grant: &Grant, before: Option<&Limits>) -> Vec<String> {
    let who = format!("{} {}", grant.holder.scope().key(), grant.name);
    let place = grant.area.as_ref().map_or("cluster-wide".to_owned(), |area| format!("in {area}"));
    let Some(before) = before else {
        return vec![format!("no rule lets {who} run {place}, and a grant does not change that")];
    };
    let warning = |(limit, new): (Limit, Bound)| {
        let key = limit.key();
        match before.get(limit).filter(|old| old.binds()) {
            None => Some(format!("{who} had no {key} limit {place}, so this lifts none")),
            Some(old) => (new.hard.unwrap_or(u64::MAX) < old.hard.unwrap_or(u64::MAX))
                .then(|| format!("this lowers the {key} limit of {who} {place} ({})", old.origin)),
        }
    };
    grant.bounds().filter_map(warning).collect()
}
