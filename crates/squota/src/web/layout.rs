//! What every page has round it.

use std::sync::LazyLock;

use maud::{DOCTYPE, Markup, html};
use nix::unistd::{User, getuid};

use super::visit::Visit;
use super::widgets::{Tone, notice, sentence};
use crate::{show, slurm};

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Usage,
    Waiting,
    Rules,
    Replay,
}

const TABS: [(Tab, &str, &str); 4] = [
    (Tab::Usage, "usage", "Usage"),
    (Tab::Waiting, "waiting", "Waiting"),
    (Tab::Rules, "rules", "Rules"),
    (Tab::Replay, "replay", "Replay"),
];

/// How often a live page fetches itself, and how soon if an answer is on its way.
const REFRESH_MILLIS: u32 = 5000;
const CATCH_UP_MILLIS: u32 = 700;

pub static ME: LazyLock<String> = LazyLock::new(|| {
    User::from_uid(getuid()).ok().flatten().map_or(getuid().to_string(), |user| user.name)
});

pub struct Page {
    tab: Tab,
    title: String,
    /// Beside the title.
    actions: Markup,
    /// Left alone by a refresh, so forms go here.
    fixed: Markup,
    live: Markup,
    /// In milliseconds.
    refresh: Option<u32>,
}

impl Page {
    pub fn new(tab: Tab, title: impl Into<String>, fixed: Markup) -> Self {
        Self { tab, title: title.into(), actions: html! {}, fixed, live: html! {}, refresh: None }
    }

    pub fn actions(self, actions: Markup) -> Self {
        Self { actions, ..self }
    }

    /// Adds the part that refreshes by itself. `None` is an answer that has yet to come.
    pub fn live(self, visit: &Visit, content: Option<Markup>) -> Self {
        let absent = || {
            html! {
                @if visit.is_behind {
                    p.pending { "Asking the controller…" }
                }
            }
        };
        let live = html! {
            div #live data-live { (content.unwrap_or_else(absent)) }
            p #age.age data-live { (age(visit)) }
        };
        let refresh = if visit.is_behind { CATCH_UP_MILLIS } else { REFRESH_MILLIS };
        Self { live, refresh: Some(refresh), ..self }
    }

    /// Adds a part that refreshes only until some work is done.
    pub fn outcome(self, content: Markup, is_working: bool) -> Self {
        let live = html! {
            div #live data-live { (content) }
        };
        Self { live, refresh: is_working.then_some(CATCH_UP_MILLIS), ..self }
    }
}

pub fn render(visit: &Visit, page: Page) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (page.title) " · squota" }
                link rel="icon" href="icon.svg";
                link rel="stylesheet" href="style.css";
                script type="module" src="page.js" {}
            }
            body data-refresh=[page.refresh] {
                a.skip href="#main" { "Skip to the content" }
                header.top {
                    a.brand href="usage" {
                        img src="icon.svg" alt="" width="22" height="22";
                        "squota"
                    }
                    nav aria-label="Pages" {
                        @for (tab, address, label) in TABS {
                            a href=(address) aria-current=[(tab == page.tab).then_some("page")] {
                                (label)
                            }
                        }
                    }
                    span.me {
                        (*ME)
                        @if let Some(cluster) = slurm::chosen_cluster() { " on " b { (cluster) } }
                        @if visit.is_operator() {
                            " "
                            span.tag { "operator" }
                        }
                    }
                }
                main #main tabindex="-1" {
                    div #lost hidden {
                        ({
                            notice(
                                Tone::Bad,
                                "squota web does not answer.",
                                html! {
                                    "This page is out of date. Start it again, and open its new address."
                                },
                            )
                        })
                    }
                    div #alerts data-live { (alerts(visit)) }
                    div.title {
                        h1 { (page.title) }
                        div.actions { (page.actions) }
                    }
                    (done(visit))
                    (page.fixed)
                    (page.live)
                }
            }
        }
    }
}

fn alerts(visit: &Visit) -> Markup {
    let (silent, others): (Vec<_>, Vec<_>) =
        visit.failures.iter().partition(|(_, error)| slurm::is_unreachable(error));
    html! {
        @if visit.is_overdue || !silent.is_empty() {
            ({
                notice(
                    Tone::Bad,
                    "The controller does not answer.",
                    html! {
                        @ for (cause, _) in silent { (sentence(cause)) " " }
                        "What is shown may be out of date."
                    },
                )
            })
        }
        @for (cause, _) in others { (notice(Tone::Bad, "", sentence(cause))) }
        @if let Some(fault) = visit.source.as_ref().and_then(|source| source.fault.as_ref()) {
            ({
                notice(
                    Tone::Warning,
                    "The policy on disk is faulty, and is not in force.",
                    html! {
                        pre { (fault) }
                    },
                )
            })
        }
    }
}

fn done(visit: &Visit) -> Markup {
    let (title, more) = match visit.query.get("done") {
        "saved" => ("Saved.", "The change is in force within 2 seconds."),
        "granted" => ("Granted.", "It is in force within 2 seconds."),
        "sent" => ("That grant was sent already.", "It was not given a second time."),
        "revoked" => ("Revoked.", "No running job is touched."),
        _ => return html! {},
    };
    notice(
        Tone::Good,
        title,
        html! {
            (more)
        },
    )
}

fn age(visit: &Visit) -> String {
    match visit.age.as_secs() {
        0..2 => "Refreshes by itself.".to_owned(),
        seconds @ 2..120 => format!("As of {seconds} seconds ago. Refreshes by itself."),
        seconds => format!("As of {} ago.", show::count(seconds as usize / 60, "minute")),
    }
}
