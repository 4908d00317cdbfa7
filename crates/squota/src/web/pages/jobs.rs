//! A job in a list.

use maud::{Markup, html};
use quota_protocol::answer::JobRow;

use crate::web::form::Form;

pub fn heads() -> Markup {
    html! {
        th { "Job" }
        th { "User" }
        th { "Account" }
        th { "Partition" }
        th.number { "CPUs" }
    }
}

pub fn cells(job: &JobRow) -> Markup {
    html! {
        td.who.id {
            a href=(Form::default().with("job", job.job).link("why")) { (job.job) }
            @if job.tasks > 1 {
                " "
                small { (job.tasks) " tasks" }
            }
        }
        td {
            a href=(Form::of([("user", &job.user)]).link("lookup")) { (job.user) }
        }
        td data-label="account" { (job.account.as_deref().unwrap_or_default()) }
        td data-label="partition" { (job.partition) }
        td.number data-label="CPUs" { (job.cpus) }
    }
}
