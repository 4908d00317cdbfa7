//! Which page is at which address. Only `post` changes anything.

use hyper::StatusCode;
use maud::{Markup, html};

use super::cache::Shelf;
use super::form::{Draft, Form};
use super::layout::{self, Page, Tab};
use super::pages::{
    edit, grants, limits, lookup, offers, pool, replay, rules, usage, waiting, why,
};
use super::visit::{Memory, Visit};
use super::widgets::empty;

pub enum Reply {
    Page(StatusCode, Markup),
    /// Its media type and contents.
    Asset(&'static str, &'static str),
    Json(String),
    SeeOther(String),
}

#[derive(Default)]
pub struct App {
    memory: Memory,
    drafts: Shelf<Draft>,
    replays: Shelf<replay::Run>,
}

const ASSETS: [(&str, &str, &str); 3] = [
    ("style.css", "text/css; charset=utf-8", include_str!("../../assets/style.css")),
    ("page.js", "text/javascript; charset=utf-8", include_str!("../../assets/page.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg")),
];

impl App {
    /// Asks for what the tabs show while the address is still being copied.
    pub fn warm_up(&self) {
        for page in ["usage", "waiting", "rules", "lookup"] {
            self.get(page, Form::default());
        }
    }

    pub fn get(&self, name: &str, query: Form) -> Reply {
        if let Some((_, kind, contents)) = ASSETS.into_iter().find(|(file, ..)| *file == name) {
            return Reply::Asset(kind, contents);
        }
        match name {
            "" => return Reply::SeeOther("usage".to_owned()),
            "offers" => return Reply::Json(offers::json(&query)),
            _ => {}
        }
        let visit = &mut Visit::new(&self.memory, name, query);
        let page = match name {
            "usage" => Some(usage::page(visit)),
            "pool" => pool::page(visit),
            "waiting" => Some(waiting::page(visit)),
            "why" => Some(why::page(visit)),
            "rules" => Some(rules::page(visit)),
            "limits" => Some(limits::page(visit)),
            "lookup" => Some(lookup::page(visit)),
            "edit" => edit::page(visit, &self.drafts),
            "grants" => Some(grants::page(visit)),
            "grant" => grants::form(visit, &self.drafts),
            "replay" => replay::page(visit, &self.replays),
            _ => None,
        };
        let status = if page.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
        Reply::Page(status, layout::render(visit, page.unwrap_or_else(not_found)))
    }

    /// Each ends in a redirection, so that Back and reload send nothing again.
    pub fn post(&self, name: &str, form: Form) -> Reply {
        Reply::SeeOther(match name {
            "edit" => edit::post(&self.memory, form, &self.drafts),
            "grant" => grants::post(&self.memory, form, &self.drafts),
            "replay" => replay::post(&self.memory, form, &self.replays),
            _ => {
                return Reply::Page(
                    StatusCode::METHOD_NOT_ALLOWED,
                    html! {
                        "This takes no form."
                    },
                );
            }
        })
    }
}

fn not_found() -> Page {
    let advice = html! {
        "It may have been removed since. Go to "
        a href="usage" { "Usage" }
        "."
    };
    Page::new(Tab::Usage, "Not found", empty("There is nothing at this address", advice))
}
