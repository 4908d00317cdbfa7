//! Each page of `squota web` in Chromium, from the request until it has loaded with its content.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use quota_browser::Browser;
use quota_sandbox::Cluster;

use crate::Bench;
use crate::client::{Batch, Client};
use crate::report::{duration, durations, row, table};
use crate::site::{
    LONG_WAIT, OWNERS, Peer, every_limit, fill_live_with, open_backlog, rules, users,
    wait_for_holds, with_users,
};

const EDIT: &str = "edit?kind=rule&mode=edit&partition=live&users=u7";

/// Each page, with something that it has only once its answers are in.
const PAGES: [(&str, &str); 16] = [
    ("usage", ".bars"),
    ("usage?sort=who&page=3", ".bars"),
    ("usage?q=u19", ".bars"),
    ("pool?scope=user&name=u1", "#jobs"),
    ("pool?scope=group&name=even", "#members"),
    ("pool?scope=group&name=even&list=jobs", "#jobs"),
    ("waiting", ".why:not(:empty)"),
    ("why?job=2", ".meter"),
    ("rules", ".chip"),
    ("rules?q=u19", ".chip"),
    ("limits", ".chip"),
    ("grants", ".chip"),
    ("lookup?user=u7&partition=live", ".bars"),
    ("replay", "textarea"),
    (EDIT, ".amounts"),
    ("edit?kind=rule&mode=delete&partition=live&users=u7", ".diff"),
];

pub fn run(bench: &mut Bench) -> Result<()> {
    let (jobs, count) = (bench.options.jobs, bench.options.jobs / 10);
    let cluster = site(bench, count)?;
    let browser = Browser::start();
    bench.settle()?;

    let start = Instant::now();
    let server = cluster.admin().start("squota web");
    let first_line = || Some(server.text().split_once('\n')?.0.to_owned());
    browser.open(&cluster.wait_for("squota web prints its address", first_line));
    browser.shows("pools with limits");
    let cold = start.elapsed().as_secs_f64();
    bench.settle()?;

    table(
        &format!(
            "squota web, with {count} users who all have jobs, {count} rules and {jobs} more jobs"
        ),
        &["Page", "First visit", "Later visits"],
    );
    for (page, content) in PAGES {
        let first = visit(&browser, page, content)?;
        let later = (0..bench.options.rounds).map(|_| visit(&browser, page, content));
        let later = later.collect::<Result<Vec<_>>>()?;
        row!(format!("`{page}`"), duration(first), durations(&later));
        bench.settle()?;
    }
    browser.open(EDIT).fill("hard.cpus", "4").click("Review the change").shows("Before you save");
    let review = format!("edit{}", browser.value("location.search").as_str().unwrap_or_default());
    let reviews = (0..bench.options.rounds).map(|_| visit(&browser, &review, ".diff"));
    row!("The review of an edit", "", durations(&reviews.collect::<Result<Vec<_>>>()?));
    browser.open("grant?revoke=1").click("Revoke").shows("Revoked.");
    bench.settle()?;
    row!(
        "`usage`, with no earlier answer to show",
        duration(visit(&browser, "usage", ".bars")?),
        ""
    );
    row!("From starting `squota web` until `usage` is shown", duration(cold), "");
    Ok(())
}

/// A full cluster where every user has a job waiting, and nine in ten of the long queue are blocked.
fn site(bench: &mut Bench, count: usize) -> Result<Cluster> {
    let cluster = with_users(Peer::Quota("").site_with_spare(), count).start();
    bench.queues.load(&cluster, bench.options.jobs)?;
    let limited = users(OWNERS / 10 * 9);
    fill_live_with(&cluster, &limited);
    Client::connect(&cluster)?
        .submit(&Batch::new(&cluster, &users(count), count))?
        .all_accepted()?;

    let tables: String = limited.iter().map(|user| format!("[user.{user}]\njobs = 1\n")).collect();
    cluster.set_policy(&every_limit("on_limit = 'hold'", &(tables + &rules(count))));
    open_backlog(&cluster);
    wait_for_holds(&cluster, bench.options.jobs / 10 * 9);
    cluster.wait_up_to(LONG_WAIT, "every user's name is known", || {
        let reasons = cluster.admin().squeue("-h -p live -o %r").succeeded().stdout;
        (!reasons.contains("QuotaChecking")).then_some(())
    });
    cluster.admin().squota("grant add -u u7 cpus=8 --until now+1day").succeeded();
    Ok(cluster)
}

/// By the browser's own clock.
fn visit(browser: &Browser, page: &str, content: &str) -> Result<f64> {
    let millis =
        browser.open(page).until("performance.getEntriesByType('navigation')[0].loadEventEnd");
    let is_whole = browser.value(&format!("document.querySelector('{content}') != null"));
    ensure!(is_whole == true, "{page} loaded without its content: {}", browser.text("main"));
    Ok(millis.as_f64().context("the browser gave no time")? / 1000.0)
}
