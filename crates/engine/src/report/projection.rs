//! When the limits would let each waiting job start, if every job ran to its time limit.
//!
//! It errs on the late side: no job borrows, shares a node, or passes an earlier one that waits for
//! the same limit. As in the engine, the first job that waits sets its share of its other limits
//! aside, and a job that fails its owner's limit keeps no other user waiting.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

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
    /// The rooms in whose [`Line`] it stands.
    rooms: SmallVec<[usize; 4]>,
}

#[derive(Clone, Default)]
struct Line {
    used: u128,
    /// The jobs that this limit stops.
    stopped: BTreeSet<Place>,
    /// The jobs that need it and that another limit stops, with their shares.
    claims: BTreeMap<Place, u128>,
}

impl Line {
    fn stops(&self, place: Place, amount: u128, size: u64) -> bool {
        let claim = self.claims.first_key_value().filter(|(first, _)| **first < place);
        self.used + claim.map_or(0, |it| *it.1) + amount > size.into()
            || self.stopped.first().is_some_and(|first| *first < place)
    }
}

/// Calls `started` with each job and task and its time, in order of time, while that returns true.
pub(super) fn project(
    now: Timestamp,
    rooms: &[Room],
    rivals: &[Rivals],
    mut started: impl FnMut(JobId, u32, Timestamp) -> bool,
) -> End {
    let line = |it: &Room| Line { used: it.in_use.iter().map(|it| it.1).sum(), ..Line::default() };
    let mut lines: Vec<_> = rooms.iter().map(line).collect();
    let ends = rooms.iter().enumerate().flat_map(|(index, room)| {
        room.in_use.iter().map(move |&(end, amount)| Reverse((end.max(now + 1), index, amount)))
    });
    let mut ends: BinaryHeap<_> = ends.collect();
    let firsts = rivals.iter().zip(0..).filter_map(|(it, index)| Some((it.jobs.first()?.0, index)));
    let mut to_try: BTreeSet<Place> = firsts.collect();
    let (mut turns, mut time) = (vec![Turn::default(); rivals.len()], now);
    // A job that is larger than a soft limit takes all of it.
    let share = |&(room, amount): &(usize, u64)| (room, u128::from(amount.min(rooms[room].size)));
    for _ in 0..MOST_TRIES {
        let Some(place @ (rank, index)) = to_try.pop_first() else {
            match ends.peek() {
                Some(&Reverse((end, ..))) if end <= now + HORIZON => time = end,
                _ => return End::Done,
            }
            while let Some(&Reverse((_, room, amount))) = ends.peek().filter(|it| it.0.0 == time) {
                ends.pop();
                lines[room].used -= amount;
                to_try.extend(lines[room].stopped.first());
            }
            continue;
        };
        let (own, turn) = (&rivals[index], &mut turns[index]);
        let left = std::mem::take(&mut turn.rooms);
        for &room in &left {
            lines[room].stopped.remove(&place);
            lines[room].claims.remove(&place);
        }
        let stops = |lines: &[Line], (room, amount): (usize, u128)| {
            lines[room].stops(place, amount, rooms[room].size)
        };
        let fits = |way: &&Way| !way.needs.iter().any(|need| stops(&lines, share(need)));
        if let Some(way) = own.ways.iter().find(fits) {
            if !started(rank.job, turn.task, time) {
                return End::Done;
            }
            let end = time.max(own.not_before).saturating_add(way.seconds.max(1));
            for (room, amount) in way.needs.iter().map(share) {
                lines[room].used += amount;
                ends.push(Reverse((end, room, amount)));
            }
            turn.task += 1;
            if turn.task >= own.jobs[turn.job].1 {
                (turn.job, turn.task) = (turn.job + 1, 0);
            }
            to_try.extend(own.jobs.get(turn.job).map(|next| (next.0, index)));
        } else {
            for needs in own.ways.iter().map(|way| way.needs.iter().map(share)) {
                let fails_own = needs.clone().any(|it| rooms[it.0].is_own && stops(&lines, it));
                for (room, amount) in needs.filter(|it| rooms[it.0].is_own || !fails_own) {
                    match stops(&lines, (room, amount)) {
                        true => _ = lines[room].stopped.insert(place),
                        false => _ = lines[room].claims.insert(place, amount),
                    }
                    turn.rooms.push(room);
                }
            }
        }
        // Only those behind it, or two jobs could wake each other for ever.
        let next = left.iter().filter_map(|&room| lines[room].stopped.first());
        to_try.extend(next.filter(|&&next| next > place));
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
    fn a_job_that_waits_for_one_limit_sets_its_share_of_another_aside() {
        let rooms = [room(1, false, &[(50, 1)]), room(4, false, &[])];
        let jobs = [rivals(&[1], &[&[(0, 1), (1, 3)]]), rivals(&[2, 3], &[&[(1, 1)]])];
        assert_eq!(starts(&rooms, &jobs), [(2, 0), (1, 50), (3, 100)]);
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
