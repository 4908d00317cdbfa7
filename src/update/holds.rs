//! People's holds and releases of a job that we hold, and other updates that would undo our hold.

use quota_policy::marker::Person;

use super::Hook;
use crate::slurm::{HoldChange, Refuse, Reply, Text};

impl Hook<'_, '_> {
    /// While we hold a job its record has no room for another hold, so the marker keeps a person's.
    pub(super) fn note_persons_hold(&mut self) -> Result<(), Reply> {
        let status = self.record.read().status();
        let mut marker = status.marker;
        if !status.held_by_us() {
            return Ok(());
        }
        let by_scheduler = marker.person.take_if(|person| *person == Person::Scheduler).is_some();
        let Some(change) = self.update.hold else {
            if by_scheduler {
                self.record.set_marker(&marker);
            }
            return Ok(());
        };
        match change {
            HoldChange::Release if self.operator => {
                self.waive("released");
                return Ok(());
            }
            HoldChange::Release if by_scheduler || marker.person == Some(Person::User) => {
                (marker.person, marker.reserved) = (None, status.needs_reservation);
                self.descriptor.swallow_release();
                self.record.forget_exit();
                // It must not gain age for the time that its owner held it.
                let now = self.state.tracker.now();
                if status.begin < now.into() {
                    self.record.set_begin(now);
                }
            }
            HoldChange::Release => return Err(self.release_refusal()),
            HoldChange::AsCaller if self.operator => marker.person = Some(Person::Admin),
            HoldChange::AsUser if self.operator => marker.person = Some(Person::User),
            _ => marker.person = marker.person.or(Some(Person::User)),
        }
        self.record.set_marker(&marker);
        Ok(())
    }

    fn release_refusal(&mut self) -> Reply {
        let engine = &mut self.state.engine;
        let why =
            engine.judge_pending(self.id).and_then(|decision| engine.explain(&decision.verdict));
        why.into_iter().fold(Reply::refuse(Refuse::ByPolicy), Reply::say).say(format!(
            "job {} is held for a limit, and will be released when it fits; `squota why {0}` says more",
            self.id
        ))
    }

    /// A new nice value would lift our hold, and a new `AdminComment` would drop our marker.
    pub(super) fn keep_hold_and_marker(&mut self) {
        let mut marker = self.record.read().status().marker;
        if marker.held && self.descriptor.apply_nice(&mut self.record, self.operator) {
            marker.priority = None;
            self.record.set_marker(&marker);
        }
        if marker.reserved && self.update.leaves_reservation {
            marker.reserved = false;
            self.record.set_marker(&marker);
        }
        if self.update.sets_admin_comment {
            let comment = marker.write(&self.descriptor.admin_comment());
            self.descriptor.set(Text::AdminComment, &comment);
        }
    }
}
