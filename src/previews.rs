//! `squota diff`, worked out on a thread of its own: on a long queue it takes too long for a hook.

use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use once_cell::sync::Lazy;
use parking_lot::{Mutex, MutexGuard};
use quota_engine::report::Preview;
use quota_policy::Map;
use quota_protocol::answer::Diff;
use quota_protocol::query::Ticket;
use quota_site::spawn_without_signals;

use crate::names::DIRECTORY;
use crate::state::STATE;

/// Jobs copied for each turn with our mutex.
const COPIES: usize = 2048;

/// How many previews one user may have uncollected, and for how long a finished one is kept.
const MOST_EACH: usize = 8;
const KEPT: Duration = Duration::from_secs(60);

/// How long a preview waits for the name service, for all its users together.
const NAME_PATIENCE: Duration = Duration::from_secs(5);

struct Running {
    caller: u32,
    /// When it was last seen to be unfinished.
    since: Instant,
    thread: JoinHandle<Result<Diff, String>>,
}

static RUNNING: Lazy<Mutex<Map<Ticket, Running>>> = Lazy::new(Mutex::default);

pub fn drop_uncollected() {
    let mut running = RUNNING.lock();
    for unfinished in running.values_mut().filter(|it| !it.thread.is_finished()) {
        unfinished.since = Instant::now();
    }
    running.retain(|_, it| it.since.elapsed() < KEPT);
}

pub fn start(preview: Preview, caller: u32) -> Result<Ticket, String> {
    let mut running = RUNNING.lock();
    if running.values().filter(|it| it.caller == caller).count() >= MOST_EACH {
        return Err(format!("you have {MOST_EACH} previews under way; ask again in a minute"));
    }
    let thread = spawn_without_signals("quota-preview", || work_out(preview))
        .map_err(|error| format!("the preview cannot start: {error}"))?;
    // From the clock, so that one from before a restart names no other preview.
    let ticket = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as Ticket;
    running.insert(ticket, Running { caller, since: Instant::now(), thread });
    Ok(ticket)
}

/// `None` while it is being worked out.
pub fn collect(ticket: Ticket, caller: u32) -> Result<Option<Diff>, String> {
    let mut running = RUNNING.lock();
    let lost = "the controller no longer has this preview; ask again";
    let preview = running.get(&ticket).filter(|it| it.caller == caller).ok_or(lost)?;
    let finished = preview.thread.is_finished().then(|| running.swap_remove(&ticket));
    let outcome = finished.flatten().map(|it| it.thread.join().or(Err("internal error"))?);
    outcome.transpose()
}

fn work_out(mut preview: Preview) -> Result<Diff, String> {
    // One copy of the jobs and one core, however many ask.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let mut state = STATE.lock();
    let ids = state.engine.job_ids();
    for some in ids.chunks(COPIES) {
        preview.copy_jobs(&state.engine, some);
        MutexGuard::bump(&mut state);
    }
    drop(state);
    let deadline = Instant::now() + NAME_PATIENCE;
    preview.work_out(|uid| DIRECTORY.get(uid, deadline.saturating_duration_since(Instant::now())))
}
