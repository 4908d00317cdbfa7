//! Reads Slurm's records into the engine. It changes none.

use std::sync::atomic::Ordering::Relaxed;

use quota_engine::Engine;
use quota_engine::job::{Allocation, Component, Pending, Rank, State};
use quota_policy::{Map, Set};
use quota_protocol::JobId;
use quota_protocol::marker::Marker;
use quota_protocol::token::Token;
use smallvec::{SmallVec, smallvec};

use crate::fitting::Fitting;
use crate::names::Unnamed;
use crate::slurm::{self, Phase, Read, View};
use crate::stats::STATS;
use crate::sweep::Sweep;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Its state, rank and outline.
    Glance,
    /// Also what it asks for or has, which an update or a start may have changed.
    Full,
}

pub type Members = SmallVec<[JobId; 2]>;

#[derive(Default)]
pub struct Tracker {
    pub unnamed: Unnamed,
    /// Records with something of ours on them that should not be there.
    pub untidy: Set<JobId>,
    /// Pending records that keep a fit for now, which is not untidy.
    pub fitted: Map<JobId, Fitting>,
    pub next_account: usize,
    /// The unfinished components of each heterogeneous job, by its leader's id.
    components: Map<JobId, Members>,
    /// Records that Slurm was about to change when a hook last saw them.
    rereads: Vec<(JobId, Depth)>,
    pub sweep: Sweep,
}

impl Tracker {
    pub fn len(&self) -> usize {
        self.sweep.len()
    }

    pub fn reread(&mut self, id: JobId, depth: Depth) {
        self.rereads.push((id, depth));
    }

    pub fn has_rereads(&self) -> bool {
        !self.rereads.is_empty()
    }

    /// Whether what the job asks for is yet to be read.
    pub fn is_stale(&self, id: JobId) -> bool {
        !self.sweep.knows(id) || self.rereads.contains(&(id, Depth::Full))
    }

    pub fn read_again(&mut self, slurm: Read, engine: &mut Engine) {
        while let Some((id, depth)) = self.rereads.pop() {
            self.read(slurm, engine, id, depth);
        }
    }

    /// The records of the job that the engine knows by this id.
    pub fn members(&self, job: JobId) -> Members {
        self.components.get(&job).cloned().unwrap_or_else(|| smallvec![job])
    }

    /// Which of that job's components a record is.
    pub fn component_index(&self, job: JobId, id: JobId) -> usize {
        self.components.get(&job).and_then(|it| it.binary_search(&id).ok()).unwrap_or(0)
    }

    /// Returns the id by which the engine knows the record's job.
    pub fn read(&mut self, slurm: Read, engine: &mut Engine, id: JobId, depth: Depth) -> JobId {
        let now = slurm::now();
        let view = slurm.job(id).map(|record| record.view(now));
        self.sweep.note(id, view.as_ref());
        let Some(leader) = view
            .as_ref()
            .and_then(View::leader)
            .or(self.components.contains_key(&id).then_some(id))
        else {
            self.take(engine, id, view.as_slice(), depth);
            return id;
        };
        if id != leader {
            // It may have been read before Slurm had given it its leader.
            engine.remove(id);
        }
        let mut members = self.components.swap_remove(&leader).unwrap_or_default();
        if let Err(at) = members.binary_search(&id) {
            members.insert(at, id);
        }
        let views: Vec<_> =
            members.iter().filter_map(|&id| Some(slurm.job(id)?.view(now))).collect();
        let unfinished = views.iter().filter(|view| view.phase() != Phase::Ended);
        let members: Members = unfinished.map(View::id).collect();
        if !members.is_empty() {
            self.components.insert(leader, members);
        }
        self.take(engine, leader, &views, depth);
        leader
    }

    /// Glances at those of the sweep's next few records that may have changed. Returns how many it passed.
    pub fn sweep(&mut self, slurm: Read, engine: &mut Engine) -> usize {
        let (ids, passed) = self.sweep.advance(slurm);
        slurm.prefetch(&ids);
        ids.into_iter().for_each(|id| _ = self.read(slurm, engine, id, Depth::Glance));
        passed
    }

    pub fn sweep_all(&mut self, slurm: Read, engine: &mut Engine) {
        self.sweep.start_lap();
        while self.sweep(slurm, engine) > 0 && !self.sweep.has_completed_lap() {}
    }

    /// Finds the records that Slurm has made with no hook, such as tasks split off for `aftercorr`.
    pub fn find_unknown(&mut self, slurm: Read) {
        if slurm.job_count() > self.len() {
            let unknown = slurm.job_ids().into_iter().filter(|&id| !self.sweep.knows(id));
            self.rereads.extend(unknown.map(|id| (id, Depth::Full)));
        }
    }

    pub fn component(&mut self, engine: &mut Engine, view: &View) -> Component {
        let mut component = view.component(engine.cluster());
        self.unnamed.introduce(engine, &mut component.owner, view.record);
        component
    }

    pub fn allocation(&mut self, engine: &mut Engine, view: &View, component: usize) -> Allocation {
        let mut given = view.allocation(engine.cluster(), component);
        self.unnamed.introduce(engine, &mut given.owner, view.record);
        given
    }

    /// `views` are the job's one record, or those of its components.
    fn take(&mut self, engine: &mut Engine, job: JobId, views: &[View], depth: Depth) {
        let live: SmallVec<[_; 2]> = views.iter().filter(|it| it.phase() != Phase::Ended).collect();
        self.take_running(engine, job, &live, depth);
        let state = state_of(&live);
        match state {
            Some(state) => self.take_pending(engine, job, &live, state, depth),
            None => engine.remove_pending(job),
        }
        for view in views {
            let marker = view.marker();
            let waived =
                marker.waived.filter(|&at| view.phase() == Phase::Pending && at == view.restarts());
            let max_nodes = marker
                .max_nodes
                .filter(|_| state == Some(State::Ready) && self.fitted.contains_key(&view.id()));
            if marker != (Marker { waived, max_nodes, ..Marker::default() })
                || (view.shows_block() && !matches!(state, Some(State::Blocked(_))))
            {
                self.untidy.insert(view.id());
            }
        }
    }

    fn take_running(&mut self, engine: &mut Engine, job: JobId, views: &[&View], depth: Depth) {
        let running = || views.iter().enumerate().filter(|(_, it)| it.phase() == Phase::Running);
        let counted = engine.allocations(job);
        let is_same = running().count() == counted.len()
            && running()
                .zip(counted)
                .all(|((index, view), it)| it.component == index && view.has(it));
        if is_same && (depth == Depth::Glance || counted.is_empty()) {
            return;
        }
        let given: Box<_> =
            running().map(|(index, view)| self.allocation(engine, view, index)).collect();
        let counted = engine.allocations(job);
        if given.len() == counted.len()
            && given.iter().zip(counted).any(|(a, b)| a.total != b.total)
        {
            STATS.corrections.fetch_add(1, Relaxed);
        }
        if *given != *counted {
            engine.set_running(job, given);
        }
    }

    fn take_pending(
        &mut self,
        engine: &mut Engine,
        job: JobId,
        views: &[&View],
        state: State,
        depth: Depth,
    ) {
        if depth == Depth::Glance
            && let Some((shape, _)) = engine.pending(job)
            && shape.len() == views.len()
        {
            engine.update_pending(pending(engine, job, shape, views[0], state));
        } else {
            let shape: SmallVec<[_; 1]> =
                views.iter().map(|it| self.component(engine, it)).collect();
            engine.set_pending(&shape, pending(engine, job, &shape, views[0], state));
        }
        if state == State::Ready {
            engine.note_plan(job, views[0].plan());
        }
    }
}

/// `None` if no component is pending. A heterogeneous job waits for whatever any component does.
fn state_of(views: &[&View]) -> Option<State> {
    let pending = views.iter().filter(|view| view.phase() == Phase::Pending);
    let whole = pending.clone().count() == views.len();
    let state = pending.map(|view| view.state()).reduce(|a, b| match (a, b) {
        _ if a == b => a,
        (State::Held, _) | (_, State::Held) => State::Held,
        (State::Deferred, _) | (_, State::Deferred) => State::Deferred,
        (State::Stalled, _) | (_, State::Stalled) => State::Stalled,
        // The engine then has every component blocked alike, or unblocked.
        (State::Blocked(_), _) | (_, State::Blocked(_)) => State::Blocked(Token::Checking),
        _ => State::Ready,
    })?;
    Some(if whole || state == State::Waived { state } else { State::Deferred })
}

pub fn pending(
    engine: &Engine,
    job: JobId,
    shape: &[Component],
    first: &View,
    state: State,
) -> Pending {
    let tier = first.tier().unwrap_or_else(|| {
        let listed = shape[0].request.partitions.iter();
        listed.filter_map(|it| Some(engine.cluster().partitions.get(it)?.tier)).max().unwrap_or(0)
    });
    let (tasks, startable) = first.tasks();
    Pending { rank: Rank::new(tier, first.priority(), first.array(), job), state, tasks, startable }
}
