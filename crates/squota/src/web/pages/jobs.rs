//! A job in a list.

use maud::{Markup, html};
use quota_protocol::answer::JobRow;

use crate::web::form::Form;
use crate::web::visit::Visit;
use crate::web::widgets::{Tone, notice};

/// Or a hidden job would pass for no job.
pub fn privacy(visit: &mut Visit) -> Markup {
    let words = html! { "Slurm's PrivateData may hide other users' jobs from you." };
    html! {
        @if visit.may_miss_jobs() { (notice(Tone::Plain, "", words)) }
    }
}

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
