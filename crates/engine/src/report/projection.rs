//! When the limits would let each waiting job start, if every job ran to its time limit.
//!
//! It errs on the late side: no job borrows, shares a node, or passes an earlier one that waits for
//! the same limit. As in the engine, a job that fails its owner's limit keeps nobody else waiting.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use quota_protocol::JobId;
use smallvec::SmallVec;

use crate::job::{Rank, Timestamp};

/// Slurm gives a job with no time limit an end in a year. Nothing past half of that is believed.
const HORIZON: u64 = 182 * 86_400;

/// How many times a job is tried, for all jobs together.
pub(super) const MOST_TRIES: usize = 2_000_000;

pub(super) struct Room {
    pub size: u64,
    /// It is one user's.
    pub is_own: bool,
    /// When each running job ends, and what it uses.
    pub in_use: Vec<(Timestamp, u128)>,
}

/// One partition that a job could run in.
pub(super) struct Way {
    /// Amounts, by the index of their [`Room`].
    pub needs: SmallVec<[(usize, u64); 4]>,
    pub seconds: u64,
}

/// Jobs that ask for the same.
pub(super) struct Rivals {
    pub ways: SmallVec<[Way; 1]>,
    /// In order, each with its number of tasks.
    pub jobs: Vec<(Rank, u32)>,
    /// When Slurm plans to have nodes for the first. They keep their room until then.
    pub not_before: Timestamp,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum End {
    /// Every job that could start within the horizon has, or the caller has heard enough.
    Done,
    OutOfTries,
}

/// A group of rivals, by the rank of its next job.
type Place = (Rank, usize);

#[derive(Clone, Default)]
struct Turn {
    job: usize,
    task: u32,
    waits_for: SmallVec<[usize; 2]>,
}

/// Calls `started` with each job and task and its time, in order of time, while that returns true.
pub(super) fn project(
    now: Timestamp,
    rooms: &[Room],
    rivals: &[Rivals],
    mut started: impl FnMut(JobId, u32, Timestamp) -> bool,
) -> End {
    let in_use = rooms.iter().map(|room| room.in_use.iter().map(|it| it.1).sum());
    let mut used: Vec<u128> = in_use.collect();
    let ends = rooms.iter().enumerate().flat_map(|(index, room)| {
        room.in_use.iter().map(move |&(end, amount)| Reverse((end.max(now + 1), index, amount)))
    });
    let mut ends: BinaryHeap<_> = ends.collect();
    let firsts = rivals.iter().zip(0..).filter_map(|(it, index)| Some((it.jobs.first()?.0, index)));
    let mut to_try: BTreeSet<Place> = firsts.collect();
    let mut lines = vec![BTreeSet::<Place>::new(); rooms.len()];
    let (mut turns, mut time) = (vec![Turn::default(); rivals.len()], now);
    for _ in 0..MOST_TRIES {
        let Some(place @ (rank, index)) = to_try.pop_first() else {
            match ends.peek() {
                Some(&Reverse((end, ..))) if end <= now + HORIZON => time = end,
                _ => return End::Done,
            }
            while let Some(&Reverse((_, room, amount))) = ends.peek().filter(|it| it.0.0 == time) {
                ends.pop();
                used[room] -= amount;
                to_try.extend(lines[room].first());
            }
            continue;
        };
        let (own, turn) = (&rivals[index], &mut turns[index]);
        let left = std::mem::take(&mut turn.waits_for);
        left.iter().for_each(|&room| _ = lines[room].remove(&place));
        // A job that is larger than a soft limit takes all of it.
        let taken = |&(room, amount): &(usize, u64)| u128::from(amount.min(rooms[room].size));
        let stops = |way: &Way| {
            let stops = way.needs.iter().filter(|need @ &&(room, _)| {
                used[room] + taken(need) > rooms[room].size.into()
                    || lines[room].first().is_some_and(|first| *first < place)
            });
            let mut stops: SmallVec<[_; 2]> = stops.map(|need| need.0).collect();
            if stops.iter().any(|&room| rooms[room].is_own) {
                stops.retain(|room| rooms[*room].is_own);
            }
            stops
        };
        if let Some(way) = own.ways.iter().find(|way| stops(way).is_empty()) {
            if !started(rank.job, turn.task, time) {
                return End::Done;
            }
            let end = time.max(own.not_before).saturating_add(way.seconds.max(1));
            for need in &way.needs {
                used[need.0] += taken(need);
                ends.push(Reverse((end, need.0, taken(need))));
            }
            turn.task += 1;
            if turn.task >= own.jobs[turn.job].1 {
                (turn.job, turn.task) = (turn.job + 1, 0);
            }
            to_try.extend(own.jobs.get(turn.job).map(|next| (next.0, index)));
        } else {
            turn.waits_for = own.ways.iter().flat_map(stops).collect();
            turn.waits_for.iter().for_each(|&room| _ = lines[room].insert(place));
        }
        let vacated = left.iter().filter(|room| !turn.waits_for.contains(room));
        to_try.extend(vacated.filter_map(|&room| lines[room].first()));
    }
    End::OutOfTries
}

#[cfg(test)]
mod tests {
    use super::*;

    fn room(size: u64, is_own: bool, in_use: &[(Timestamp, u128)]) -> Room {
        Room { size, is_own, in_use: in_use.into() }
    }

    /// Jobs of 100 seconds, in the order of their ids.
    fn rivals(ids: &[u32], ways: &[&[(usize, u64)]]) -> Rivals {
        Rivals {
            ways: ways.iter().map(|&needs| Way { needs: needs.into(), seconds: 100 }).collect(),
            jobs: ids.iter().map(|&id| (Rank::new(1, 1, None, JobId(id)), 1)).collect(),
            not_before: 0,
        }
    }

    fn starts(rooms: &[Room], rivals: &[Rivals]) -> Vec<(u32, Timestamp)> {
        let mut starts = Vec::new();
        let end = project(0, rooms, rivals, |job, _, time| {
            starts.push((job.0, time));
            true
        });
        assert_eq!(end, End::Done);
        starts
    }

    #[test]
    fn a_small_job_waits_behind_a_large_one() {
        let jobs = [rivals(&[1], &[&[(0, 8)]]), rivals(&[2, 3], &[&[(0, 4)]])];
        assert_eq!(starts(&[room(8, false, &[(50, 4)])], &jobs), [(1, 50), (2, 150), (3, 150)]);
    }

    #[test]
    fn a_job_that_fails_its_owners_limit_holds_up_nobody_until_it_passes_that() {
        let rooms = [room(1, true, &[(50, 1)]), room(2, false, &[(50, 1)])];
        let jobs = [rivals(&[1, 2], &[&[(0, 1), (1, 1)]]), rivals(&[3, 4, 5], &[&[(1, 1)]])];
        assert_eq!(starts(&rooms, &jobs), [(3, 0), (1, 50), (4, 100), (2, 150), (5, 200)]);
    }

    #[test]
    fn a_job_takes_whichever_partition_has_room_first() {
        let rooms = [room(1, false, &[(90, 1)]), room(1, false, &[(30, 1)])];
        let jobs = [rivals(&[1], &[&[(0, 1)], &[(1, 1)]]), rivals(&[2], &[&[(0, 1)]])];
        assert_eq!(starts(&rooms, &jobs), [(1, 30), (2, 90)]);
    }

    #[test]
    fn a_job_keeps_its_room_while_it_waits_for_nodes() {
        let late = Rivals { not_before: 500, ..rivals(&[1], &[&[(0, 1)]]) };
        let jobs = [late, rivals(&[2], &[&[(0, 1)]])];
        assert_eq!(starts(&[room(1, false, &[])], &jobs), [(1, 0), (2, 600)]);
    }

    #[test]
    fn nothing_starts_behind_a_job_with_no_time_limit() {
        let rooms = [room(1, false, &[(365 * 86_400, 1)])];
        assert_eq!(starts(&rooms, &[rivals(&[1], &[&[(0, 1)]])]), []);
    }
}
