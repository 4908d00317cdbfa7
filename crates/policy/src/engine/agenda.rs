//! The jobs that the governor has yet to judge or to change, in the order in which it does.

use std::collections::BTreeSet;

use super::Engine;
use super::pools::GaugeId;
use crate::Set;
use crate::job::{Age, Controls, Job, Timestamp};

/// In the order in which they are taken up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    /// An active job that has changed. The youngest go first, so that they are the ones held.
    Review,
    /// The head of a line, or a job whose throttle or node cap follows the room.
    Turn,
    /// The same, where only spare room admits it.
    Borrow,
    /// The head of a line of jobs that cannot start yet.
    Dormant,
    /// A held job that has changed, and may need another token.
    Label,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Item {
    pub stage: Stage,
    /// Inverted for [`Stage::Review`].
    pub place: Age,
    pub depth: u8,
}

impl Item {
    pub(super) fn new(stage: Stage, job: Age) -> Self {
        Self { stage, place: Self::flip(stage, job), depth: 0 }
    }

    pub(super) fn job(self) -> Age {
        Self::flip(self.stage, self.place)
    }

    fn flip(stage: Stage, job: Age) -> Age {
        if stage == Stage::Review { Age { submitted: !job.submitted, id: !job.id } } else { job }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Agenda {
    pub to_judge: BTreeSet<Item>,
    pub to_change: BTreeSet<Item>,
    /// Something has happened since the heads of the lines were last listed.
    pub stirred: bool,
    /// A head was passed over since the last time that none was.
    skipped: bool,
    thorough_at: Timestamp,
    /// Gauges whose reservation has been given up since then.
    vacated: Set<GaugeId>,
}

impl Agenda {
    pub(super) fn stir(&mut self) {
        self.stirred = true;
    }

    pub(super) fn vacate(&mut self, gauge: GaugeId) {
        self.vacated.insert(gauge);
        self.stir();
    }

    pub(super) fn is_vacated(&self, gauge: GaugeId) -> bool {
        self.vacated.contains(&gauge)
    }

    pub(super) fn note(&mut self, job: &Job) {
        self.stirred = true;
        let untouched = job.pending().is_none() && job.controls == Controls::default();
        if !job.is_in_flight() && !untouched {
            let stage = if job.controls.held { Stage::Label } else { Stage::Review };
            self.to_judge.insert(Item::new(stage, job.age()));
        }
    }
}

impl Engine {
    pub(super) fn has_moves(&self) -> bool {
        self.agenda.to_change.first().is_some_and(|item| item.stage != Stage::Label)
    }

    pub(super) fn list_turns(&mut self) {
        let (agenda, ledger) = (&mut self.agenda, &self.ledger);
        // A remembered obstacle does not show that a job in another partition could now yield.
        let thorough = agenda.skipped && agenda.thorough_at != ledger.now;
        if !agenda.stirred && !thorough {
            return;
        }
        (agenda.stirred, agenda.skipped) = (false, !thorough);
        agenda.vacated.clear();
        if thorough {
            agenda.thorough_at = ledger.now;
        }
        let heads = ledger.lines.heads(&ledger.pools.gauges, ledger.spare.view, thorough);
        let turns = heads.chain(ledger.arrays.union(&ledger.squeezed).map(|&job| (job, true)));
        agenda.to_judge.extend(
            turns.map(|(job, ready)| {
                Item::new(if ready { Stage::Turn } else { Stage::Dormant }, job)
            }),
        );
    }

    pub(super) fn next_in_line(&self, item: Item) -> Option<Item> {
        let stage = match item.stage {
            Stage::Turn | Stage::Borrow => Stage::Turn,
            Stage::Dormant => Stage::Dormant,
            Stage::Review | Stage::Label => return None,
        };
        let line = self.ledger.get(item.job().id)?.line()?;
        Some(Item::new(stage, self.ledger.lines.after(&line, item.job())?))
    }
}
