//! A replay's report, for people.

use quota_policy::limit::{Limit, Scope};
use quota_policy::policy::OnLimit;
use quota_protocol::plain;
use quota_replay::{Entry, Hit, Percentiles, Pool, Report, local_time};
use serde_json::Number;

use super::plot::plot;
use crate::show::{BOLD, amount, count, wrap};

const MOST_USERS: usize = 10;
const MOST_ENTRIES: usize = 20;

pub fn report(report: &Report, header: bool) -> String {
    let notes = report.notes.iter().map(|note| wrap(&format!("Note: {note}"), "")).collect();
    let sections = [
        summary(report),
        users(&report.users, header),
        entries(&report.entries, header),
        report.charts.first().map(plot).unwrap_or_default(),
        percentiles(&report.percentiles, header),
        notes,
    ];
    sections.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n")
}

fn duration(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds}s"),
        _ => amount(Limit::Time, &seconds.into()),
    }
}

fn share(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole as f64 {
        _ if part == 0 => "0%".to_owned(),
        ..0.05 => "<0.1%".to_owned(),
        percent => format!("{percent:.1}%"),
    }
}

fn summary(report: &Report) -> String {
    let [from, until] = [report.from, report.until].map(|time| local_time(time, "%Y-%m-%d %H:%M"));
    let mode = if report.on_limit == OnLimit::Hold { "hold" } else { "reject" };
    let jobs = count(report.jobs as usize, "job");
    let mut text = format!("{BOLD}{jobs}{BOLD:#} from {from} to {until}, under \"{mode}\"\n");
    let line = |name: &str, jobs: u64, more: &str| {
        format!("  {name:<9} {jobs:>8} {:>6}  {more}", share(jobs, report.jobs))
            .trim_end()
            .to_owned()
            + "\n"
    };
    text += &line("refused", report.refused, "");
    text.extend(
        report.refusals.iter().map(|(token, jobs)| format!("{jobs:>20}         {token}\n")),
    );
    let waits = &report.added_wait;
    let [median, p95, longest] = [waits.median, waits.p95, waits.longest].map(duration);
    let waits = format!("added wait: median {median}, p95 {p95}, longest {longest}");
    text += &line("delayed", report.delayed, if report.delayed > 0 { &waits } else { "" });
    for (name, jobs, meaning) in [
        ("borrowed", report.borrowed, "started past a soft limit, on spare room"),
        ("cut short", report.cut_short, "had no time limit, and ran past `time`"),
        ("running", report.still_running, "counted until the history ends"),
    ] {
        text.extend((jobs > 0).then(|| line(name, jobs, meaning)));
    }
    if !report.left_out.is_empty() {
        let causes: Vec<_> =
            report.left_out.iter().map(|(cause, rows)| format!("{rows} {cause}")).collect();
        text += &wrap(&format!("Rows left out: {}.", causes.join(", ")), "");
    }
    text
}

/// The first column is to the left, the rest to the right. A row of one cell is a heading.
fn table(columns: &[&str], header: bool, rows: &[Vec<String>], hidden: usize) -> String {
    let header =
        (header && !rows.is_empty()).then(|| columns.iter().map(|&it| it.to_owned()).collect());
    let rows: Vec<&Vec<String>> = header.iter().chain(rows).collect();
    let width = |at: usize| {
        rows.iter().filter(|row| row.len() > 1).map(|row| row[at].chars().count()).max()
    };
    let widths: Vec<_> = (0..columns.len()).map(|at| width(at).unwrap_or(0)).collect();
    let line = |row: &&Vec<String>| match row.as_slice() {
        [heading] => format!("{BOLD}{heading}{BOLD:#}\n"),
        cells => {
            let rest =
                cells.iter().zip(&widths).skip(1).map(|(cell, width)| format!("  {cell:>width$}"));
            format!("{:width$}{}\n", cells[0], rest.collect::<String>(), width = widths[0])
        }
    };
    let more = (hidden > 0).then(|| format!("and {hidden} more, which --json lists\n"));
    rows.iter().map(line).chain(more).collect()
}

fn users(users: &[Hit], header: bool) -> String {
    let row = |hit: &Hit| {
        let waits = [hit.added_wait.median, hit.added_wait.p95, hit.added_wait.longest];
        let waits = waits.map(|wait| if hit.delayed > 0 { duration(wait) } else { "-".to_owned() });
        let jobs = [hit.jobs, hit.refused, hit.delayed].map(|jobs| jobs.to_string());
        [plain(&hit.user)].into_iter().chain(jobs).chain(waits).collect()
    };
    let rows: Vec<_> = users.iter().take(MOST_USERS).map(row).collect();
    let columns = ["USER HIT MOST", "JOBS", "REFUSED", "DELAYED", "MEDIAN", "P95", "LONGEST"];
    table(&columns, header, &rows, users.len() - rows.len())
}

fn entries(entries: &[Entry], header: bool) -> String {
    let (shown, mut rows) = (&entries[..entries.len().min(MOST_ENTRIES)], Vec::new());
    let mut pools: Vec<&Pool> = Vec::new();
    for entry in shown {
        pools.extend((!pools.contains(&&entry.row.pool)).then_some(&entry.row.pool));
    }
    for pool in pools {
        rows.push(vec![pool.to_string()]);
        for Entry { row, .. } in shown.iter().filter(|it| it.row.pool == *pool) {
            let show = |it: Option<&Number>| it.map_or("-".to_owned(), |it| amount(row.limit, it));
            let amounts =
                [row.soft.as_ref(), row.hard.as_ref(), Some(&row.peak), row.real_peak.as_ref()]
                    .map(show);
            let binds = share(row.refused + row.delayed, row.jobs);
            let jobs =
                [row.refused.to_string(), row.delayed.to_string(), binds, plain(&row.source)];
            rows.push(
                [format!("  {}", row.limit.key())].into_iter().chain(amounts).chain(jobs).collect(),
            );
        }
    }
    let columns = ["LIMIT", "SOFT", "HARD", "PEAK", "WAS", "REFUSED", "DELAYED", "BINDS", "FROM"];
    table(&columns, header, &rows, entries.len() - shown.len())
}

fn percentiles(all: &[Percentiles], header: bool) -> String {
    let mut rows = Vec::new();
    for of_scope in all.chunk_by(|a, b| a.scope == b.scope) {
        rows.push(vec![match of_scope[0].scope {
            scope @ (Scope::Job | Scope::Total) => format!("[{}]", scope.key()),
            scope => format!("[{}.\"*\"]", scope.key()),
        }]);
        rows.extend(of_scope.iter().map(|it| {
            let amounts = [it.p50, it.p95, it.p99, it.peak]
                .map(|value| format!("{:>6}", amount(it.limit, &value.into())));
            [format!("  {}", it.limit.key())].into_iter().chain(amounts).collect()
        }));
    }
    table(&["REAL USAGE AS JOBS STARTED", "P50", "P95", "P99", "PEAK"], header, &rows, 0)
}
