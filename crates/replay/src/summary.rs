//! Turns the outcome of a replay into its report.

use std::cmp::Reverse;

use quota_engine::ledger::CounterId;
use quota_policy::Map;
use quota_policy::limit::{Limit, PE_UNIT, Scope};
use quota_protocol::answer::number;
use serde_json::Number;

use crate::chart::Chart;
use crate::history::TimeLimit;
use crate::model::{self, Books, Outcome, Recorder};
use crate::report::{Entry, Hit, LimitRow, Pool, Report, Waits};

const MOST_CHARTS: usize = 4;

pub fn report(books: &mut Books, outcome: &Outcome, notes: Vec<String>) -> Report {
    let history = books.history;
    let (users, mut waits) = users(books, outcome);
    let refused = outcome.refusals.values().sum();
    let has_endless = history.shapes.iter().any(|it| it.time == TimeLimit::Unlimited);
    let is_changed = refused + outcome.cut_short > 0
        || !waits.is_empty()
        || (has_endless && books.rules.limits_anyone(Limit::Time));
    let unlimited = (is_changed && books.counter_count > 0).then(|| model::unlimited(books));
    let real = unlimited.as_ref().unwrap_or(&outcome.recorder);

    let ids = (0..books.counter_count as u32).map(CounterId);
    let ids = ids.filter(|id| outcome.tallies[id.0 as usize].jobs > 0);
    let mut limits: Vec<_> = ids.map(|id| (id, row(books, outcome, real, id))).collect();
    limits.sort_by(|(_, a), (_, b)| by_effect(a, b));
    let mut refusals: Map<_, _> =
        outcome.refusals.iter().map(|(it, &jobs)| (it.reason(), jobs)).collect();
    refusals.sort_by(|a, a_jobs, b, b_jobs| (b_jobs, a).cmp(&(a_jobs, b)));
    Report {
        on_limit: books.rules.policy().on_limit,
        from: history.period().start,
        until: history.period().end,
        jobs: history.jobs.len() as u64,
        refused,
        delayed: waits.len() as u64,
        borrowed: outcome.tallies.iter().map(|it| it.borrowed).sum(),
        cut_short: outcome.cut_short,
        still_running: history.still_running,
        left_out: history.left_out.clone(),
        added_wait: spread(&mut waits),
        refusals,
        users,
        entries: entries(limits.iter().map(|it| &it.1)),
        percentiles: books.usage.percentiles.clone(),
        charts: charts(books, &limits, real, &outcome.recorder),
        limits: limits.into_iter().map(|it| it.1).collect(),
        notes,
    }
}

fn spread(waits: &mut [u64]) -> Waits {
    let total = waits.iter().fold(0, |sum: u64, &wait| sum.saturating_add(wait));
    let [median, p95, longest] = [50, 95, 100].map(|percent| {
        let rank = (waits.len() * percent).div_ceil(100).checked_sub(1);
        rank.map_or(0, |rank| *waits.select_nth_unstable(rank).1)
    });
    Waits { median, p95, longest, total }
}

/// Also returns every added wait.
fn users(books: &Books, outcome: &Outcome) -> (Vec<Hit>, Vec<u64>) {
    let (history, mut users) = (books.history, Map::<&str, (Hit, Vec<u64>)>::default());
    history.owners.iter().for_each(|owner| _ = users.entry(&owner.user).or_default());
    let user_of: Vec<_> =
        history.owners.iter().filter_map(|it| users.get_index_of(&*it.user)).collect();
    for (job, start) in history.jobs.iter().zip(&outcome.starts) {
        let (hit, waits) = &mut users[user_of[history.shape(&job.first).owner as usize]];
        hit.jobs += 1;
        hit.refused += u64::from(start.is_none());
        waits.extend(start.map(|start| start - job.start).filter(|&wait| wait > 0));
    }
    let (mut hits, mut all) = (Vec::new(), Vec::new());
    for (user, (hit, mut waits)) in
        users.into_iter().filter(|(_, it)| it.0.refused > 0 || !it.1.is_empty())
    {
        hits.push(Hit {
            user: user.into(),
            delayed: waits.len() as u64,
            added_wait: spread(&mut waits),
            ..hit
        });
        all.append(&mut waits);
    }
    let harm = |hit: &Hit| Reverse((hit.refused + hit.delayed, hit.added_wait.total));
    hits.sort_by(|a, b| (harm(a), &a.user).cmp(&(harm(b), &b.user)));
    (hits, all)
}

fn row(books: &Books, outcome: &Outcome, real: &Recorder, id: CounterId) -> LimitRow {
    let (counter, (name, area)) = (books.ledger.counter(id), books.ledger.pool_of(id));
    let (index, limit) = (id.0 as usize, counter.limit);
    let (tally, amount) = (&outcome.tallies[index], |amount: u64| number(limit, amount.into()));
    LimitRow {
        pool: Pool::new(counter.scope, name, area),
        limit,
        soft: counter.bound().soft.map(amount),
        hard: counter.bound().hard.map(amount),
        source: counter.bound().origin.to_string(),
        peak: amount(outcome.recorder.peaks[index]),
        real_peak: counter.binds_at_start().then(|| amount(real.peaks[index])),
        jobs: tally.jobs,
        refused: tally.refused,
        delayed: tally.delayed,
        borrowed: tally.borrowed,
        added_wait: tally.added_wait,
    }
}

fn value(number: &Number) -> f64 {
    number.as_f64().unwrap_or_default()
}

/// What stopped most jobs comes first, and then what came nearest to doing so.
fn by_effect(a: &LimitRow, b: &LimitRow) -> std::cmp::Ordering {
    let fill = |row: &LimitRow| {
        value(&row.peak) / row.soft.as_ref().or(row.hard.as_ref()).map_or(1.0, value).max(1.0)
    };
    (b.refused + b.delayed)
        .cmp(&(a.refused + a.delayed))
        .then_with(|| fill(b).total_cmp(&fill(a)))
        .then_with(|| (&a.pool, a.limit).cmp(&(&b.pool, b.limit)))
}

/// What the rows that come from one limit of the policy have in common.
fn entry_key(row: &LimitRow) -> (Pool, Limit, &str, [&Option<Number>; 2]) {
    (Pool { name: None, ..row.pool.clone() }, row.limit, &row.source, [&row.soft, &row.hard])
}

fn entries<'a>(rows: impl Iterator<Item = &'a LimitRow>) -> Vec<Entry> {
    let mut entries = Map::<_, Entry>::default();
    let larger = |a: &Number, b: &Number| if value(b) > value(a) { b.clone() } else { a.clone() };
    for row in rows {
        let pools_hit = u64::from(row.refused + row.delayed > 0);
        let add = |entry: &mut Entry| {
            let sum = &mut entry.row;
            (entry.pools, entry.pools_hit) = (entry.pools + 1, entry.pools_hit + pools_hit);
            sum.pool.name = None;
            sum.peak = larger(&sum.peak, &row.peak);
            sum.real_peak =
                sum.real_peak.as_ref().zip(row.real_peak.as_ref()).map(|(a, b)| larger(a, b));
            sum.jobs += row.jobs;
            sum.refused += row.refused;
            sum.delayed += row.delayed;
            sum.borrowed += row.borrowed;
            sum.added_wait = sum.added_wait.saturating_add(row.added_wait);
        };
        let first = || Entry { row: row.clone(), pools: 1, pools_hit };
        entries.entry(entry_key(row)).and_modify(add).or_insert_with(first);
    }
    let mut entries: Vec<_> = entries.into_values().collect();
    entries.sort_by(|a, b| by_effect(&a.row, &b.row));
    entries
}

/// For each of the limits that bind most, the pool in which it does so.
fn charts(
    books: &Books,
    limits: &[(CounterId, LimitRow)],
    real: &Recorder,
    replayed: &Recorder,
) -> Vec<Chart> {
    let (scale, mut chosen) = (replayed.scale, Map::default());
    for (id, row) in limits.iter().filter(|(_, row)| row.limit.adds_up(row.pool.scope)) {
        if chosen.len() < MOST_CHARTS {
            chosen.entry(entry_key(row)).or_insert((id.0 as usize, row));
        }
    }
    let (from, step) = (scale.from, scale.step);
    let chart = |(index, row): (usize, &LimitRow)| {
        let unit = if row.limit == Limit::Pe { PE_UNIT as f64 } else { 1.0 };
        let peaks =
            |of: &Recorder| of.traces[index].peaks(&scale).map(|it| it.round() / unit).collect();
        let [soft, hard] = [&row.soft, &row.hard].map(|bound| bound.as_ref().map(value));
        let real = if row.real_peak.is_some() { peaks(real) } else { Vec::new() };
        Chart {
            pool: row.pool.clone(),
            limit: row.limit,
            soft,
            hard,
            from,
            step,
            real,
            replayed: peaks(replayed),
        }
    };
    let mut charts: Vec<_> = chosen.into_values().map(chart).collect();
    if charts.is_empty() {
        let (pool, real) =
            (Pool::new(Scope::Total, None, None), books.usage.cpus.peaks(&scale).collect());
        charts.push(Chart {
            pool,
            limit: Limit::Cpus,
            soft: None,
            hard: None,
            from,
            step,
            real,
            replayed: Vec::new(),
        });
    }
    charts
}
