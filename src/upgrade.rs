//! Gives back what release 0.1.0 took from a job: its release and its array's throttle.
//!
//! The job's limits bind throughout, as it is checked when it starts like any other.

use quota_protocol::marker::Marker;

use crate::slurm::RecordMut;

/// Leaves in the marker only the words that still mean something.
pub fn migrate(record: &mut RecordMut) {
    let marker = record.view().marker();
    if marker.held {
        record.lift_hold(&marker);
    }
    if let Some(own) = marker.throttle {
        record.set_throttle(own);
    }
    let Marker { max_nodes, waived, .. } = marker;
    record.set_marker(&Marker { max_nodes, waived, ..Marker::default() });
}
