//! Adding, changing and deleting rules and other limits: a form, a review, and then the saving.

pub mod fields;
mod review;
mod view;

use anyhow::Result;
use maud::html;
use quota_protocol::answer::Source;

use crate::parallel::both;
use crate::rule::{Doubt, Editor, Proposal};
use crate::web::cache::Shelf;
use crate::web::form::{Draft, Form, Mistakes};
use crate::web::layout::{Page, Tab};
use crate::web::pages::policy::read_only;
use crate::web::policy_file::Standing;
use crate::web::visit::{Memory, Visit};
use crate::web::widgets::{Fields, Tone, notice, sentence};
use review::Review;

pub fn page(visit: &mut Visit, drafts: &Shelf<Draft>) -> Option<Page> {
    let standing = visit.standing();
    let draft = match visit.query.optional("draft") {
        Some(number) => Some(drafts.get(number)?),
        None => None,
    };
    let mut form = match (&draft, standing.policy(), visit.query.optional("mode")) {
        (Some(draft), ..) => draft.form.clone(),
        (None, Some(policy), Some(mode)) if standing.may_edit() => {
            let was = fields::current(policy, &visit.query)?;
            was.clone().with("mode", mode).with("was", was.encoded())
        }
        _ if standing.may_edit() => visit.query.clone(),
        _ => return Some(Page::new(Tab::Rules, "Rules", read_only(&standing))),
    };

    let mut warnings = Vec::from_iter(draft.as_ref().and_then(|draft| draft.setback.clone()));
    let (mut mistakes, mut review) = (Mistakes::default(), None);
    if draft.is_some() || form.get("mode") == "delete" {
        if catch_up(&mut form, &standing) {
            warnings.push(
                "someone else has changed this meanwhile. The form now has both changes".into(),
            );
        }
        // An earlier answer will not do if the controller has since fallen silent.
        let is_fresh = visit.failures.is_empty() && !visit.is_behind;
        let source = visit.source.clone().filter(|_| is_fresh);
        let weigh = || propose(&form, &standing, source.as_deref(), true);
        match both(weigh, || view::ask_ahead(visit, &form)).0 {
            Ok(mut proposal) => review = Some(Review::of(&mut proposal)),
            Err(found) => mistakes = found,
        }
    }
    for doubt in review.iter().flat_map(|review| &review.doubts) {
        match (doubt, fields::is_rule(&form)) {
            (Doubt::Partition(_), is_rule) => {
                mistakes.add(if is_rule { "partition" } else { "area" }, doubt)
            }
            (Doubt::Name(_), is_rule) => {
                mistakes.add(if is_rule { "users" } else { "name" }, doubt)
            }
            (Doubt::Controller(_), _) => {}
        }
    }
    let warnings = html! {
        @for it in &warnings { (notice(Tone::Warning, "", sentence(it))) }
    };
    let verb = if form.get("mode") == "delete" { "delete" } else { "save" };
    let beside = review.map_or(warnings.clone(), |review| review.render(warnings, verb));
    Some(view::page(visit, &standing, Fields { form: &form, mistakes: &mistakes }, beside))
}

/// Returns where to go next.
pub fn post(memory: &Memory, form: Form, drafts: &Shelf<Draft>) -> String {
    let mut setback = None;
    if form.get("action") == "save" {
        match save(form.clone(), &Visit::new(memory, "edit", Form::default()).standing()) {
            Ok(()) => {
                memory.answers.forget();
                return Form::of([("done", "saved")]).link(view::list_of(&form));
            }
            Err(cause) => setback = Some(format!("nothing was saved: {cause:#}")),
        }
    }
    format!("edit?draft={}", drafts.put(Draft::new(form, setback)))
}

/// True if the file has other values than the form was filled with.
fn catch_up(form: &mut Form, standing: &Standing) -> bool {
    let was = fields::was(form);
    let policy = standing.policy().filter(|_| form.get("mode") == "edit");
    let now = policy.and_then(|policy| fields::current(policy, &was));
    let now = now.filter(|now| now.encoded() != was.encoded());
    now.map(|now| *form = fields::merged(form, &now)).is_some()
}

fn propose(
    form: &Form,
    standing: &Standing,
    source: Option<&Source>,
    dry_run: bool,
) -> Result<Proposal, Mistakes> {
    if let Some(cause) = &standing.read_only {
        return Err(Mistakes::one("", cause));
    }
    let edit = fields::edit(form)?;
    let propose = |editor: Editor| editor.propose(&edit, |text| standing.policy_if_from(text));
    Editor::open(None, source, dry_run).and_then(propose).map_err(|error| {
        match error.downcast_ref() {
            Some(faults) => fields::blame(form, faults),
            None => Mistakes::one("", format!("{error:#}")),
        }
    })
}

fn save(mut form: Form, standing: &Standing) -> Result<()> {
    catch_up(&mut form, standing);
    let mut proposal = propose(&form, standing, None, false).map_err(|mistakes| {
        anyhow::Error::msg(mistakes.of("").unwrap_or("the form has a mistake").to_owned())
    })?;
    let review = Review::of(&mut proposal);
    let is_ticked = |name| form.get(name) == "yes";
    let moved_on = "the form or the file has changed since the review. This is the change now";
    anyhow::ensure!(review.digest() == form.get("seen"), moved_on);
    anyhow::ensure!(
        review.lockouts.is_empty() || is_ticked("lock_out"),
        "a lock-out needs your yes below"
    );
    anyhow::ensure!(
        review.doubts.is_empty() || is_ticked("anyway"),
        "the warning below needs your yes"
    );
    anyhow::ensure!(proposal.save()?, moved_on);
    Ok(())
}
