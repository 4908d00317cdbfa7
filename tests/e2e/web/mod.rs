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
