//! `squota web` in a real browser. A browser is costly, so each test tells a long story in one.

mod editing;
mod pages;
mod safety;

use quota_browser::Browser;
use quota_sandbox::{Background, Cluster, User};

struct Server<'c> {
    process: Background<'c>,
    /// As printed, with the secret.
    address: String,
}

impl<'c> Server<'c> {
    fn start(cluster: &'c Cluster, user: &User<'c>, options: &str) -> Self {
        let process = user.start(&format!("squota web {options}"));
        let first_line = || Some(process.text().split_once('\n')?.0.to_owned());
        let address = cluster.wait_for("squota web prints a line", first_line);
        assert!(address.starts_with("http"), "{}", process.text());
        Self { process, address }
    }

    fn browser(&self) -> Browser {
        let browser = Browser::start();
        browser.open(&self.address).shows_in("h1", "Usage");
        browser
    }
}

/// The page's scripts and styles ran without an error or a breach of its own security policy.
#[track_caller]
fn assert_no_errors(browser: &Browser) {
    assert_eq!(browser.errors(), [""; 0]);
}

/// `work/history`: three jobs of alice's, of an hour each, which all ran at once.
fn write_history(cluster: &Cluster, account: &str) {
    let head = "JobID|User|Group|Account|Partition|Submit|Start|End|Timelimit|NCPUS|NNodes|State|\
        AllocTRES";
    let times = "2026-03-02T09:00:00|2026-03-02T09:00:00|2026-03-02T10:00:00|01:00:00";
    let job = |id| format!("{id}|alice|phys|{account}|batch|{times}|1|1|COMPLETED|cpu=1,mem=1G\n");
    cluster.write("work/history", &format!("{head}\n{}", [1, 2, 3].map(job).concat()));
}
