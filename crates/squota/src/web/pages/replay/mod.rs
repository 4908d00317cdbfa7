//! A draft policy against the site's history: the form, and the work in the background.

mod results;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use maud::{Markup, html};
use parking_lot::{Condvar, Mutex};
use quota_policy::file::{self, Format};
use quota_policy::policy::Policy;
use quota_replay::{History, Progress, Report, Sacct};

use crate::web::cache::Shelf;
use crate::web::form::{Form, Mistakes};
use crate::web::layout::{Page, Tab};
use crate::web::visit::{Memory, Visit};
use crate::web::widgets::{Fields, Offer, Tone, notice, sentence};
use crate::{names, slurm};

/// Encoded, a longer draft might not fit in a request.
const LONGEST_DRAFT: usize = 256 << 10;
/// A replay that ends this soon is shown at once, and so is a mistake in its form.
const BRIEF: Duration = Duration::from_secs(2);

/// A long history takes hundreds of megabytes.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub struct Run {
    form: Form,
    state: Mutex<State>,
    ended: Condvar,
}

enum State {
    /// `None` while it waits its turn.
    Working(Option<Progress>),
    Failed(Mistakes),
    Done(Box<Outcome>),
}

struct Outcome {
    draft: Report,
    /// Or why there is nothing to compare with.
    in_force: Result<Report, String>,
}

pub fn page(visit: &mut Visit, runs: &Shelf<Run>) -> Option<Page> {
    let Some(number) = visit.query.optional("run") else {
        let form = Form::default().with("draft", first_draft(visit).unwrap_or_default());
        let fields = Fields { form: &form, mistakes: &Mistakes::default() };
        return Some(Page::new(
            Tab::Replay,
            "Replay",
            html! {
                div.card { (editor(fields)) }
            },
        ));
    };
    let run = runs.get(number)?;
    let (state, none) = (run.state.lock(), Mistakes::default());
    let (mistakes, content) = match &*state {
        State::Working(progress) => (&none, working(*progress)),
        State::Failed(mistakes) => (
            mistakes,
            notice(
                Tone::Bad,
                "Nothing was replayed.",
                html! {
                    @if let Some(cause) = mistakes.first() {
                        (sentence(cause.lines().next().unwrap_or(cause)))
                    }
                },
            ),
        ),
        State::Done(outcome) => (&none, results::render(outcome)),
    };
    let fixed = html! {
        details.card open[!mistakes.is_empty()] {
            summary { "Change the draft or the history" }
            ({
                editor(Fields {
                    form: &run.form,
                    mistakes,
                })
            })
        }
    };
    let is_working = matches!(*state, State::Working(_));
    Some(Page::new(Tab::Replay, "Replay", fixed).outcome(content, is_working))
}

fn first_draft(visit: &Visit) -> Option<String> {
    let file = visit.standing().file?;
    let text = match Format::of(&file.texts.root) {
        Format::Toml => file.texts.files.first()?.1.to_string(),
        _ => file::to_toml(file.policy.as_ref().ok()?),
    };
    (text.len() <= LONGEST_DRAFT).then_some(text)
}

fn editor(fields: Fields) -> Markup {
    let draft = html! {
        // A browser drops the first line break of a textarea.
        textarea
            #draft
            name="draft"
            rows="18"
            spellcheck="false"
            aria-describedby="draft-mistake draft-hint"
            aria-invalid=[fields.mistakes.of("draft").map(|_| "true")]
            autofocus[fields.mistakes.is_first("draft")]
        { "\n" (fields.form.typed("draft")) }
    };
    html! {
        form.beside.padded method="post" action="replay" {
            ({
                fields
                    .labelled(
                        "draft",
                        "Draft policy",
                        "In TOML. Leave it empty to see what your users need.",
                        draft,
                    )
            })
            div {
                ({
                    fields
                        .text(
                            "file",
                            "Or a draft on this host",
                            "A path, which takes the place of the text.",
                            Offer::Nothing,
                        )
                })
                div.pair {
                    ({
                        fields
                            .text(
                                "since",
                                "Jobs since",
                                "From `sacct`; by default 30 days.",
                                Offer::Nothing,
                            )
                    })
                    ({
                        fields
                            .text(
                                "until",
                                "Until",
                                "Such as `2030-01-31`; by default now.",
                                Offer::Nothing,
                            )
                    })
                }
                ({
                    fields
                        .text(
                            "from",
                            "Or a history on this host",
                            "Saved `sacct -P` output, a `jobcomp` log or a Standard Workload Format file.",
                            Offer::Nothing,
                        )
                })
                div.buttons {
                    button.primary { "Run the replay" }
                }
                p.hint { "Nothing is saved, and no job is touched." }
            }
        }
    }
}

fn working(progress: Option<Progress>) -> Markup {
    html! {
        p.pending role="status" {
            @match progress {
                None => "Waiting for an earlier replay…",
                Some(Progress::Reading { lines }) => { "Reading the history: " (lines) " lines…" }
                Some(Progress::Replaying { started, jobs }) => {
                    "Replaying: "
                    (started)
                    " of "
                    (jobs)
                    " jobs…"
                }
            }
        }
    }
}

/// Returns where to go next.
pub fn post(memory: &Memory, form: Form, runs: &Shelf<Run>) -> String {
    let visit = Visit::new(memory, "replay", Form::default());
    let is_faulty = visit.source.as_ref().is_some_and(|source| source.fault.is_some());
    let in_force = visit.standing().policy().cloned().filter(|_| !is_faulty);
    let run =
        Arc::new(Run { form, state: Mutex::new(State::Working(None)), ended: Condvar::new() });
    let worker = Arc::clone(&run);
    thread::spawn(move || {
        let progress = &mut |progress| *worker.state.lock() = State::Working(Some(progress));
        let work = AssertUnwindSafe(|| replay(&worker.form, in_force.as_deref(), progress));
        // Otherwise the page would wait for ever.
        let outcome = catch_unwind(work)
            .unwrap_or_else(|_| Err(Mistakes::one("draft", "internal error; see squota's output")));
        *worker.state.lock() = outcome.map(Box::new).map_or_else(State::Failed, State::Done);
        worker.ended.notify_all();
    });
    run.ended.wait_while_for(&mut run.state.lock(), |it| matches!(it, State::Working(_)), BRIEF);
    format!("replay?run={}", runs.put(run))
}

fn replay(
    form: &Form,
    in_force: Option<&Policy>,
    progress: &mut dyn FnMut(Progress),
) -> Result<Outcome, Mistakes> {
    let draft = match form.optional("file") {
        Some(path) => file::load(path.as_ref()).policy.map_err(|it| Mistakes::one("file", it))?,
        None => file::parse_toml("draft", form.typed("draft"))
            .map_err(|it| Mistakes::one("draft", it))?,
    };
    let [since, until] = ["since", "until"].map(|name| form.optional(name).map(str::to_owned));
    let steps = in_force.into_iter().chain([&draft]).any(Sacct::needs_steps);
    let _turn = ONE_AT_A_TIME.lock();
    progress(Progress::Reading { lines: 0 });
    let (field, history) = match form.optional("from") {
        Some(_) if since.is_some() || until.is_some() => {
            return Err(Mistakes::one("from", "a file is replayed whole, so give it or the times"));
        }
        Some(path) => ("from", History::from_file(path.as_ref(), progress)),
        None => (
            "since",
            History::from_sacct(
                &Sacct { since, until, steps, cluster: slurm::chosen_cluster() },
                progress,
            ),
        ),
    };
    let history = history.map_err(|error| Mistakes::one(field, error))?;
    let mut replay = |policy| quota_replay::replay(&history, policy, &names::identity, progress);
    let draft = replay(&draft).map_err(|error| Mistakes::one(field, error))?;
    let in_force = in_force.ok_or("only an operator or an admin can read it, on a host that has its file, while that is sound");
    let in_force =
        in_force.map_err(str::to_owned).and_then(|it| replay(it).map_err(|it| it.to_string()));
    Ok(Outcome { draft, in_force })
}
