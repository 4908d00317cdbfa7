//! One job, in the words of `squota why`.

use maud::{Markup, html};
use quota_policy::Set;

use super::bars;
use crate::web::form::{Form, Mistakes};
use crate::web::layout::{Page, Tab};
use crate::web::visit::Visit;
use crate::web::widgets::{Fields, Offer};
use crate::why::{self, JobReport};
use crate::{show, slurm};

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
        let reports = why::reports(std::slice::from_ref(&job), &[])?;
        let id = job.split("_[").next().unwrap_or_default();
        let names = slurm::run(
            "squeue",
            &["--noheader", "--all", "--states=all", "--format=%j", "--jobs", id],
        )?;
        Ok((reports, show::some_of(names.lines().collect::<Set<_>>())))
    });
    let content = found.as_deref().map(|(reports, name)| {
        html! {
            @for report in reports.iter().take(MOST) { (explained(report, name)) }
        }
    });
    Page::new(Tab::Waiting, title, fixed).live(visit, content)
}

fn explained(report: &JobReport, name: &str) -> Markup {
    let obstacles: Vec<_> = report.why.obstacles.iter().map(|it| it.row.clone()).collect();
    html! {
        section.card {
            header {
                h2 {
                    span.kind { (report.job) }
                    " "
                    (name)
                }
                span.tag { (report.state.to_lowercase()) }
                code.faint { (report.reason) }
            }
            pre.padded { (anstream::adapter::strip_str(&show::why(report))) }
        }
        @if !obstacles.is_empty() { (bars::card("The limits in its way", &obstacles)) }
    }
}
