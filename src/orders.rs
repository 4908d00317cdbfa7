//! Carries the engine's orders out on Slurm's records, keeping in the marker what it takes to undo them.

use std::sync::atomic::Ordering::Relaxed;

use quota_policy::engine::{Fresh, Order, Records};
use quota_policy::job::{Controls, JobId};
use quota_policy::marker::Marker;
use quota_policy::token::Token;

use crate::slurm::{RecordMut, Write, log};
use crate::stats::STATS;
use crate::tracker::Tracker;

/// Slurm's records, as the engine changes them.
pub struct Writer<'a> {
    pub slurm: Write<'a>,
    pub tracker: &'a mut Tracker,
    pub changed: bool,
    /// A job may be able to start that was not before.
    pub loosened: bool,
}

impl<'a> Writer<'a> {
    pub fn new(slurm: Write<'a>, tracker: &'a mut Tracker) -> Self {
        Self { slurm, tracker, changed: false, loosened: false }
    }
}

impl Records for Writer<'_> {
    fn refresh(&mut self, id: JobId) -> Fresh {
        self.tracker.probe(self.slurm.0, id)
    }

    fn apply(&mut self, order: &Order) -> Fresh {
        if let Some(mut record) = self.slurm.job(order.id) {
            let mut order = order.clone();
            if order.partitions.is_some() && record.read().backfill_may_undo_narrowing() {
                self.tracker.pin(order.id);
                order.controls = Controls { held: true, ..Controls::default() };
            }
            self.loosened |= carry_out(&mut record, &order);
            self.changed = true;
        }
        self.tracker.read(self.slurm.0, order.id)
    }
}

/// Returns whether it released the job or raised its throttle.
pub fn carry_out(record: &mut RecordMut, order: &Order) -> bool {
    let status = record.read().status();
    let (before, controls) = (status.marker, order.controls);
    let mut marker =
        Marker { waived: controls.waived.then_some(status.restarts), ..Marker::default() };
    if let Some(partitions) = &order.partitions {
        record.keep_partitions(partitions);
    }

    let own_nodes = before.max_nodes.unwrap_or(status.max_nodes);
    marker.max_nodes = (controls.node_cap > 0).then_some(own_nodes);
    if marker.max_nodes.or(before.max_nodes).is_some() {
        record.set_max_nodes(
            if controls.node_cap > 0 { controls.node_cap } else { own_nodes },
            own_nodes,
        );
    }

    let mut loosened = false;
    if let Some(in_force) = status.throttle {
        let own = before.throttle.unwrap_or(in_force);
        let capped = (1..u32::MAX).contains(&controls.throttle_cap);
        let throttle = if capped { controls.throttle_cap } else { own };
        marker.throttle = capped.then_some(own);
        record.set_throttle(throttle);
        // 0 is no throttle, so it wraps round to the largest.
        loosened = throttle.wrapping_sub(1) > in_force.wrapping_sub(1);
    }

    let shown = order.shown.unwrap_or(Token::Checking);
    match (status.held_by_us(), controls.held) {
        (true, true) => {
            (marker.held, marker.person) = (true, before.person);
            marker.priority = before.priority.or_else(|| record.take_place());
        }
        (false, true) => {
            (marker.held, marker.person) = (true, status.holder);
            marker.priority = status.fixed_priority;
            STATS.holds.fetch_add(1, Relaxed);
            log::debug(&format!("holding job {}: {shown}", order.id));
        }
        (true, false) => {
            record.release(&before);
            STATS.releases.fetch_add((!status.ended).into(), Relaxed);
            loosened = true;
        }
        (false, false) => {}
    }
    if controls.held {
        marker.reserved = status.needs_reservation || before.reserved;
        record.hold(shown);
    }
    record.set_marker(&marker);
    loosened
}
