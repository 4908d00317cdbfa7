//! One job, in the words of `squota why`.

use anyhow::Result;
use maud::{Markup, html};

use super::bars;
use crate::show::why::{Explanation, Part, Section, explain};
use crate::slurm;
use crate::web::form::{Form, Mistakes};
use crate::web::layout::{Page, Tab};
use crate::web::visit::Visit;
use crate::web::widgets::{Fields, Offer, capitalised};
use crate::why::{self, JobReport};

const MOST: usize = 20;

pub fn finder(form: &Form) -> Markup {
    let fields = Fields { form, mistakes: &Mistakes::default() };
    html! {
        form.inline action="why" {
            (fields.text("job", "Why does this job wait?", "", Offer::Nothing))
            button { "Explain" }
        }
    }
}

pub fn page(visit: &mut Visit) -> Page {
    let fixed = html! {
        div.card.finders { (finder(&visit.query)) }
    };
    let Some(job) = visit.query.optional("job").map(str::to_owned) else {
        return Page::new(Tab::Waiting, "Why a job waits", fixed);
    };
    let title = format!("Job {job}");
    let found = visit.read(format!("why {job}"), move || {
        let reports = why::reports(&[job], &[])?.into_iter().take(MOST);
        reports.map(|report| Ok((name_of(&report.job)?, report))).collect::<Result<Vec<_>>>()
    });
    let content = found.map(|reports| {
        html! {
            @for (name, report) in reports.iter() { (explained(name, report)) }
        }
    });
    let is_missing = visit.failures.values().any(|error| error.is::<why::NoJob>());
    let content = content.or_else(|| is_missing.then(|| super::jobs::privacy(visit)));
    Page::new(Tab::Waiting, title, fixed).live(visit, content)
}

fn name_of(job: &str) -> Result<String> {
    let id = job.split_once("_[").map_or(job, |(array, _)| array);
    let arguments = ["--noheader", "--all", "--states=all", "--format=%j", "--jobs", id];
    Ok(slurm::run("squeue", &arguments)?.lines().next().unwrap_or_default().to_owned())
}

fn explained(name: &str, report: &JobReport) -> Markup {
    let Explanation { paragraphs, sections } = explain(report);
    html! {
        section.card {
            header {
                h2 { span.kind { (report.job) } " " (name) }
                span.tag { (report.state.to_lowercase()) }
                span.faint { "of " (report.user) }
            }
            div.padded.prose {
                @for paragraph in paragraphs { p { (paragraph) } }
            }
        }
        @for it in &sections { (section(it)) }
    }
}

fn section(Section { row, parts }: &Section) -> Markup {
    html! {
        section.card {
            header { (bars::title(row)) span.source { (row.source) } (bars::meter(row)) }
            @for part in parts {
                @match part {
                    Part::Text(text) => footer { (text) },
                    Part::Jobs { heads, rows } => (jobs(heads, rows)),
                }
            }
        }
    }
}

fn jobs(heads: &[&str; 5], rows: &[[String; 5]]) -> Markup {
    let heads = heads.map(str::to_lowercase);
    html! {
        table.list.even {
            thead { tr { @for head in &heads { th { (capitalised(head)) } } } }
            tbody {
                @for [job, cells @ ..] in rows {
                    tr {
                        td.who data-label=(heads[0]) {
                            a href=(Form::of([("job", job)]).link("why")) { (job) }
                        }
                        @for (cell, head) in cells.iter().zip(&heads[1..]) {
                            td data-label=(head) { (cell) }
                        }
                    }
                }
            }
        }
    }
}
