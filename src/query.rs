//! `squota`'s questions, which arrive as the script of an `sbatch --test-only`.

use crate::plugin::STATE;
use crate::slurm::{Descriptor, Read, Refuse, Reply};

const PREFIX: &str = "#!/bin/sh\n#squota:1 ";

/// `None` for a submission that is no question.
pub fn answer(slurm: Read, descriptor: &Descriptor, caller: u32) -> Option<Reply> {
    let question = descriptor.script_after(PREFIX)?;
    let mut state = STATE.lock();
    if let Err(reply) = state.enter_hook(slurm, descriptor) {
        return Some(reply);
    }
    state.find_new_jobs(slurm, true);
    state.recheck_room(slurm, false);
    let _ = (question, caller);
    Some(Reply::refuse(Refuse::ByPolicy).say("this plugin answers no questions"))
}
