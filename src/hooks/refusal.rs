//! What a user is told of a decision.

use quota_engine::{Decision, Engine, Verdict};

use crate::slurm::{Refuse, Reply};

/// Workflow tools look for this word of Slurm's to tell a refusal that is worth retrying.
const RETRY: &str = "this is temporary, like Slurm's QOSMaxSubmitJobPerUserLimit";

pub fn refusal(engine: &Engine, verdict: &Verdict) -> Reply {
    let lines = engine.explain(verdict).into_iter().chain([engine.advise(verdict).to_owned()]);
    let reply = lines.fold(Reply::refuse(Refuse::ByPolicy), Reply::say);
    if matches!(verdict, Verdict::Wait(_)) { reply.say(RETRY) } else { reply }
}

/// For a job that is accepted.
pub fn notice(engine: &Engine, Decision { verdict, .. }: &Decision) -> Reply {
    match engine.policy().notices.then(|| engine.explain(verdict)).flatten() {
        Some(line) if verdict.admits() => Reply::accept().say(line),
        Some(line) => Reply::accept().say(line).say("the job will wait until it fits"),
        None => Reply::accept(),
    }
}
