//! Loading and unloading. Slurm does each twice: for the job_submit plugin and for the burst buffer one.

use quota_site::spawn_without_signals;

use crate::plugin::generation::Generation;
use crate::plugin::policy;
use crate::slurm::{self, Write, attach, log};
use crate::state::STATE;
use crate::{governor, undo};

#[derive(PartialEq, Eq)]
pub enum Unloaded {
    /// Slurm is stopping, or will load us again.
    ForNow,
    /// `JobSubmitPlugins` no longer names us, and this process goes on.
    Removed,
}

pub fn load() {
    if let Some(name) = &*slurm::GLOBAL_FAULT {
        // Even where the policy is, and who is in control, cannot be read. The hooks refuse.
        return log::error(&format!(
            "not started: the plugin was built from headers that do not match this Slurm ({name} differs)"
        ));
    }
    if attach::on_load() {
        // Jobs may have ended since Slurm last unloaded us.
        return STATE.lock().forget_jobs();
    }
    let generation = Generation::next();
    let mut state = STATE.lock();
    state.forget_jobs();
    (state.is_listed, state.loaded) = (true, None);
    // A plugin that is added again has an old policy, by which no job may be judged.
    state.no_policy = Some("the plugin did not start; the log says why".to_owned());
    state.engine.set_rules(None);
    drop(state);
    attach::attach();
    policy::start(generation);
    spawn_without_signals("quota-governor", move || governor::run(generation))
        .expect("a thread can be started");
}

pub fn unload() -> Unloaded {
    let is_listed = STATE.lock().is_listed;
    if slurm::GLOBAL_FAULT.is_some() || attach::on_unload(is_listed) {
        return Unloaded::ForNow;
    }
    Generation::next();
    if slurm::is_listed() { Unloaded::ForNow } else { Unloaded::Removed }
}

/// Unblocks every job. We stay attached, and from now on only pass calls on to the site's plugin.
pub fn leave_jobs(slurm: &mut Write) {
    let mut state = STATE.lock();
    if state.is_active() {
        state.settle(slurm);
        for id in slurm.read().job_ids() {
            slurm.job(id).into_iter().for_each(|mut record| undo::remove_all(&mut record));
        }
    }
    state.is_listed = false;
}
