//! `squota`'s questions, which arrive as the script of an `sbatch --test-only`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use quota_policy::report::{Activity, Controller, Reporter, Timing, Viewer, wire};

use crate::plugin::DIRECTORY;
use crate::slurm::{Descriptor, Read, Refuse, Reply};
use crate::state::State;
use crate::stats::{STATS, Timings, VERDICTS};
use crate::submit::NAME_PATIENCE;

/// So many of the asker's jobs are read afresh. The rest are as the governor last saw them.
const FRESH_JOBS: usize = 1024;

/// `None` for a submission that is no question.
pub fn answer(
    state: &mut State,
    slurm: Read,
    descriptor: &Descriptor,
    caller: u32,
) -> Option<Reply> {
    let reply = |line| Some(Reply::refuse(Refuse::ByPolicy).with_raw_line(line));
    let (script, operator) = (descriptor.script_after(wire::PREFIX)?, slurm.is_operator(caller));
    let query = match wire::query(&script, operator) {
        Ok(query) => query,
        Err(cause) => return reply(wire::message(Err::<(), _>(cause))),
    };
    if let Err(reply) = state.enter_hook(slurm, descriptor) {
        return Some(reply);
    }
    state.find_new_jobs(slurm, true);
    state.recheck_room(slurm, true);
    for id in query.subjects(&mut state.engine, caller, FRESH_JOBS) {
        if state.tracker.knows(id) {
            state.probe(slurm, id);
        }
    }

    let owner = descriptor.request(state.engine.cluster()).ok().map(|(owner, _)| owner);
    let viewer = Viewer {
        uid: caller,
        gid: owner.as_ref().map_or(u32::MAX, |owner| owner.gid),
        account: owner.filter(|owner| owner.account_verified).and_then(|owner| owner.account),
        operator,
        private: if operator { Default::default() } else { slurm.private_data() },
    };
    // However many users it names, a question waits for the name service only once.
    let deadline = Instant::now() + NAME_PATIENCE;
    let identity = |uid| {
        let patience = deadline.saturating_duration_since(Instant::now());
        match operator || uid == caller {
            true => Ok(DIRECTORY.get(uid, patience)),
            // Or anyone could fill the controller with made-up users.
            false => DIRECTORY.find(uid, patience).or(Err(format!("there is no user {uid}"))),
        }
    };
    let controller = Controller {
        has_policy: state.no_policy.is_none(),
        policy_fault: state.policy_fault.clone(),
        identity: &identity,
        activity: &activity,
        previews: &mut state.previews,
    };
    reply(Reporter { engine: &mut state.engine, controller, viewer }.answer(query))
}

fn activity() -> Activity {
    let verdicts = VERDICTS.iter().zip(&STATS.verdicts);
    Activity {
        verdicts: verdicts.map(|(name, count)| (name.to_string(), count.load(Relaxed))).collect(),
        asked_again: STATS.asked_again.load(Relaxed),
        holds: STATS.holds.load(Relaxed),
        releases: STATS.releases.load(Relaxed),
        panics: STATS.panics.load(Relaxed),
        governor_passes: STATS.governor_passes.load(Relaxed),
        hook: timing(&STATS.hook),
        lock: timing(&STATS.lock),
        ready_seconds: seconds(&STATS.ready_nanos),
        reload_seconds: seconds(&STATS.reload_nanos),
    }
}

fn seconds(nanos: &AtomicU64) -> f64 {
    nanos.load(Relaxed) as f64 / 1e9
}

fn timing(timings: &Timings) -> Timing {
    let buckets: Vec<_> = timings.buckets().collect();
    let count = buckets.iter().map(|(_, count)| count).sum();
    let longest = seconds(&timings.longest_nanos);
    let percentile = |percent: u64| {
        let mut seen = 0;
        let bucket = buckets.iter().find(|(_, in_bucket)| {
            seen += in_bucket;
            seen * 100 >= count * percent
        });
        bucket.map_or(0.0, |(bound, _)| bound.as_secs_f64().min(longest))
    };
    let sum = seconds(&timings.total_nanos);
    Timing { count, sum, median: percentile(50), p99: percentile(99), longest }
}
