//! Changes to a job's record.

use quota_protocol::JobId;
use quota_protocol::marker::{Marker, Person};
use quota_protocol::token::Token;

use super::convert::c_text;
use super::ffi;
use super::locks::Write;
use super::record::{Record, View};

pub struct RecordMut<'lock>(Record<'lock>);

impl Write<'_> {
    pub fn job(&mut self, id: JobId) -> Option<RecordMut<'_>> {
        self.read().job(id).map(RecordMut)
    }
}

impl RecordMut<'_> {
    /// What does not depend on the time.
    pub fn view(&self) -> View<'_> {
        self.0.view(0)
    }

    pub fn block(&mut self, token: Token) {
        // SAFETY: a record under the write lock; the shim copies the text.
        unsafe { ffi::sq_job_block(self.0.0, c_text(&token.reason()).as_ptr()) }
    }

    pub fn unblock(&mut self) {
        // SAFETY: a record under the write lock.
        unsafe { ffi::sq_job_unblock(self.0.0) }
    }

    /// For a job that we stop as it starts. The token shows whose the hold is that Slurm then puts on it.
    pub fn set_token(&mut self, token: Token) {
        // SAFETY: a record under the write lock; the shim copies the text.
        unsafe { ffi::sq_job_set_token(self.0.0, c_text(&token.reason()).as_ptr()) }
    }

    /// Lifts that hold, if the job is under it. With no priority, Slurm works one out.
    pub fn lift_stop(&mut self, priority: Option<u32>) -> bool {
        // SAFETY: a record under the write lock.
        unsafe { ffi::sq_job_lift_stop(self.0.0, priority.unwrap_or(0)) }
    }

    /// Returns whether Slurm had held the job as impossible.
    pub fn lift_bad_constraints(&mut self, priority: u32) -> bool {
        // SAFETY: a record under the write lock.
        unsafe { ffi::sq_job_lift_bad_constraints(self.0.0, priority) }
    }

    pub fn restore_reason(&mut self, reason: u32) {
        // SAFETY: a record under the write lock.
        unsafe { ffi::sq_job_restore_reason(self.0.0, reason) }
    }

    /// Puts `marker` in the `AdminComment`, and keeps the rest of it.
    pub fn set_marker(&mut self, marker: &Marker) {
        let view = self.view();
        if view.marker() != *marker {
            let comment = c_text(&marker.write(&view.admin_comment()));
            // SAFETY: a record under the write lock; the shim copies the text.
            unsafe { ffi::sq_job_set_admin_comment(self.0.0, comment.as_ptr()) };
        }
    }

    /// Lowers the job's maximum of nodes, and keeps it off some. The marker has the user's own
    /// maximum, and shows that there is something to restore.
    pub fn narrow(&mut self, max_nodes: Option<u32>, avoid: &[u32]) {
        let marker = self.view().marker();
        let own = marker.max_nodes.unwrap_or(self.view().max_nodes());
        self.set_marker(&Marker { max_nodes: Some(own), ..marker });
        // SAFETY: a record under the write lock, and a slice with its length.
        unsafe {
            max_nodes.into_iter().for_each(|it| ffi::sq_job_set_max_nodes(self.0.0, it, own == 0));
            ffi::sq_job_avoid_nodes(self.0.0, avoid.as_ptr(), avoid.len());
        }
    }

    pub fn restore_nodes(&mut self) {
        let marker = self.view().marker();
        if let Some(own) = marker.max_nodes {
            // SAFETY: a record under the write lock.
            unsafe {
                if own != self.view().max_nodes() {
                    ffi::sq_job_set_max_nodes(self.0.0, own, own == 0);
                }
                ffi::sq_job_restore_excluded_nodes(self.0.0);
            }
            self.set_marker(&Marker { max_nodes: None, ..marker });
        }
    }

    /// Has Slurm try the job in the partition that it names. Not for a burst buffer hook.
    pub fn restore_partition(&mut self) {
        // SAFETY: a record under the write lock.
        unsafe { ffi::sq_job_restore_partition(self.0.0) }
    }

    /// For a job that has started. A shorter time limit stays.
    pub fn cut_time(&mut self, seconds: u64) {
        // SAFETY: a record under the write lock.
        unsafe { ffi::sq_job_cut_time(self.0.0, (seconds / 60).try_into().unwrap_or(u32::MAX)) }
    }

    /// Lifts the hold that `marker` describes, and leaves any that it shows of a person.
    pub fn lift_hold(&mut self, marker: &Marker) {
        let holder = match marker.person {
            Some(Person::User) => ffi::SQ_HELD_BY_USER,
            Some(Person::Admin) => ffi::SQ_HELD_BY_ADMIN,
            // The nodes may have changed meanwhile. If not, the scheduler holds it again.
            Some(Person::Scheduler) | None => ffi::SQ_NOT_HELD,
        };
        let priority = marker.priority.unwrap_or(0);
        // SAFETY: a record under the write lock.
        unsafe { ffi::sq_job_lift_hold(self.0.0, holder, priority, marker.reserved) }
    }

    pub fn set_throttle(&mut self, throttle: u32) {
        // SAFETY: a record under the write lock.
        unsafe { ffi::sq_job_set_throttle(self.0.0, throttle) }
    }
}
