//! What is to be put right on a record once Slurm is done with it. No hook follows a placement that
//! fails, so the next hook or the governor does that, before anything else.

use quota_engine::Engine;
use quota_protocol::marker::Marker;

use crate::fitting::Fitting;
use crate::slurm::{Phase, RecordMut};
use crate::upgrade;

pub enum Undo {
    /// We narrowed its placement. If that made it impossible, Slurm has held it.
    Fit { fitting: Fitting, priority: u32, may_stay: bool },
    /// We stopped it as it started, for which Slurm has held it.
    Stop { priority: u32 },
    /// We turned it away without blocking it, and Slurm has replaced this reason.
    Reason(u32),
    /// We cut its time limit to these seconds, which backfill may have raised again.
    TimeRaise(u64),
}

impl Undo {
    /// Returns whether the job is worth the scheduler's trying again.
    pub fn carry_out(&self, record: &mut RecordMut, engine: &mut Engine) -> bool {
        match self {
            Self::Fit { fitting, priority, .. } => {
                record.restore_nodes();
                let was_impossible = record.lift_bad_constraints(*priority);
                if was_impossible {
                    engine.note_unplaceable(fitting.job, &fitting.place, &fitting.fit);
                }
                return was_impossible;
            }
            Self::Stop { priority } => return record.lift_stop(Some(*priority)),
            Self::Reason(reason) => record.restore_reason(*reason),
            Self::TimeRaise(seconds) if record.view().phase() == Phase::Running => {
                record.cut_time(*seconds);
            }
            Self::TimeRaise(_) => {}
        }
        false
    }
}

/// Takes off a record what a crash, an earlier release or Slurm's own changes have left of ours.
pub fn tidy(record: &mut RecordMut, is_blocked: bool) {
    upgrade::migrate(record);
    record.restore_nodes();
    record.lift_stop(None);
    if !is_blocked && record.view().shows_block() {
        record.unblock();
    }
    let view = record.view();
    if view.phase() != Phase::Pending || view.marker().waived != Some(view.restarts()) {
        record.set_marker(&Marker::default());
    }
}

/// For when the plugin is removed.
pub fn remove_all(record: &mut RecordMut) {
    tidy(record, false);
    record.set_marker(&Marker::default());
}
