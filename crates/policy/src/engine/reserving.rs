//! No starving: the oldest held job that fails a limit reserves it against younger jobs.

use super::Engine;
use super::ledger::{Class, Entry};
use super::pools::Reservation;
use super::verdict::{Breach, Decision};
use crate::job::{Job, JobId};
use crate::limit::{Limit, Scope};

impl Engine {
    /// Reserves the limits that a held job fails. Returns whether that stops the rest of its line.
    pub(super) fn reserve(&mut self, unit: &[Job], decision: &Decision) -> bool {
        let (age, ledger) = (unit[0].age(), &mut self.ledger);
        let gauges = &mut ledger.pools.gauges;
        let own_limit = decision.obstacles.iter().any(|it| gauges[it.gauge].scope <= Scope::User);
        let (mut news, mut stops_line) = (false, false);
        for &Breach { gauge, asked, soft, .. } in &decision.obstacles {
            let gauge = &mut gauges[gauge];
            // Jobs' ending would not bring it under a soft limit that it exceeds alone.
            let hopeless = soft && gauge.bound.soft.is_some_and(|soft| asked > soft);
            if hopeless || (own_limit && gauge.scope != Scope::User) {
                continue;
            }
            stops_line |= gauge.limit != Limit::Queued;
            // It keeps what it has come to fit, and never asks for less, or others would take that again.
            if gauge
                .reservation
                .is_none_or(|made| age < made.job || (age == made.job && asked > made.amount))
            {
                gauge.reservation = Some(Reservation { job: age, amount: asked });
                news = true;
            }
        }
        if own_limit {
            let entries = unit.iter().filter_map(|job| ledger.entries.get(&job.id));
            for id in
                entries.flat_map(|entry| ledger.pools.gauges_of(&entry.shares)).collect::<Vec<_>>()
            {
                let gauge = &mut ledger.pools.gauges[id];
                let shared = gauge.scope > Scope::User;
                news |= gauge.reservation.take_if(|made| shared && made.job == age).is_some();
            }
        }
        if news {
            // Arrays make room for it, and jobs that were behind it may go.
            self.agenda.stir();
        }
        stops_line
    }

    /// For a job that is no longer held as it was.
    pub(super) fn unreserve(&mut self, entry: &Entry) {
        if entry.class != Class::Held {
            return;
        }
        let holder = entry.job.leader().unwrap_or(entry.job.id);
        for id in self.ledger.pools.gauges_of(&entry.shares) {
            let reservation = &mut self.ledger.pools.gauges[id].reservation;
            if reservation.take_if(|made| made.job.id == holder).is_some() {
                self.agenda.vacate(id);
            }
        }
    }

    /// Whether the job needs a limit that has been given up since the heads of the lines were listed.
    /// That goes to the oldest of them all, which takes another round to find.
    pub(super) fn awaits_next_round(&self, id: JobId) -> bool {
        let gauges = self.ledger.get(id).map(|entry| self.ledger.pools.gauges_of(&entry.shares));
        gauges.into_iter().flatten().any(|gauge| self.agenda.is_vacated(gauge))
    }
}
