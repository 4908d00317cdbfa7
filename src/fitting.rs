//! A job's record, narrowed so that Slurm's placement of it fits.

use quota_engine::{Fit, Place};
use quota_protocol::JobId;

use crate::slurm::RecordMut;

#[derive(Clone)]
pub struct Fitting {
    /// The engine's id for the job.
    pub job: JobId,
    pub place: Place,
    pub fit: Fit,
}

impl Fitting {
    pub fn put_on(&self, record: &mut RecordMut) {
        record.narrow(self.fit.max_nodes, &self.fit.avoid);
    }
}
