//! What a change would do, shown before it is saved.

use std::hash::{DefaultHasher, Hash, Hasher};

use maud::{Markup, html};
use similar::{ChangeTag, TextDiff};

use crate::rule::{Doubt, Proposal};
use crate::show;
use crate::web::pages::policy::effect;
use crate::web::widgets::{capitalised, sentence};

const CONTEXT: usize = 3;

pub struct Review {
    /// Each line with its number, in runs that lie together.
    hunks: Vec<Vec<(ChangeTag, usize, String)>>,
    pub lockouts: Vec<String>,
    pub doubts: Vec<Doubt>,
    effect: Markup,
}

impl Review {
    pub fn of(proposal: &mut Proposal) -> Self {
        let lockouts = std::mem::take(&mut proposal.diff.locked_out);
        let [old, new] = [proposal.old_text(), &proposal.text]
            .map(|it| Vec::from_iter(it.split_inclusive('\n')));
        // Hashing each line of a large file takes longer than skipping those that stay.
        let skipped = |same: usize| same.saturating_sub(CONTEXT);
        let head = skipped(old.iter().zip(&new).take_while(|(a, b)| a == b).count());
        let [old, new] = [&old[head..], &new[head..]];
        let tail =
            skipped(old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count());
        let lines = TextDiff::from_slices(&old[..old.len() - tail], &new[..new.len() - tail]);
        let hunk = |steps: Vec<_>| {
            let changes = steps.iter().flat_map(|step| lines.iter_changes(step));
            let line = |it: similar::Change<&str>| {
                let index = it.new_index().or(it.old_index()).unwrap_or_default();
                (it.tag(), head + index + 1, it.value().trim_end().to_owned())
            };
            changes.map(line).collect()
        };
        Self {
            hunks: lines.grouped_ops(CONTEXT).into_iter().map(hunk).collect(),
            lockouts: lockouts.iter().map(show::lockout).collect(),
            doubts: proposal.doubts.clone(),
            effect: effect(proposal.previewed.then_some(&proposal.diff)),
        }
    }

    pub fn changes_nothing(&self) -> bool {
        self.hunks.is_empty()
    }

    /// Of what the admin says yes to. Others' changes elsewhere in the file do not alter it.
    pub fn digest(&self) -> String {
        let mut hasher = DefaultHasher::new();
        let changed = self.hunks.iter().flatten().filter(|(tag, ..)| *tag != ChangeTag::Equal);
        changed.for_each(|(tag, _, line)| (tag, line).hash(&mut hasher));
        self.lockouts.hash(&mut hasher);
        format!("{:x}", hasher.finish())
    }

    /// `warning` says why the last attempt to save came back here.
    pub fn render(&self, warning: Markup, verb: &str) -> Markup {
        html! {
            section #review.card.review tabindex="-1" autofocus aria-labelledby="review-title" {
                h2 #review-title { "Before you save" }
                (warning)
                @if self.changes_nothing() {
                    p { "The file says this already, so there is nothing to save." }
                } @else {
                    h3 { "Lines that change" }
                    div.diff {
                        @for hunk in &self.hunks {
                            div.hunk {
                                @for line in hunk { (diff_line(line)) }
                            }
                        }
                    }
                    (self.effect)
                    @if !self.lockouts.is_empty() {
                        div.notice.bad {
                            @for lockout in &self.lockouts {
                                p {
                                    strong { "This " (lockout) "." }
                                }
                            }
                            label.check {
                                input type="checkbox" name="lock_out" value="yes";
                                "Yes, lock them out"
                            }
                        }
                    }
                    @if !self.doubts.is_empty() {
                        div.notice.warning {
                            @for doubt in &self.doubts {
                                p { (sentence(&doubt.to_string())) }
                            }
                            label.check {
                                input type="checkbox" name="anyway" value="yes";
                                "Go ahead all the same"
                            }
                        }
                    }
                    input type="hidden" name="seen" value=(self.digest());
                    div.buttons {
                        button.primary.danger[verb == "delete"] name="action" value="save" {
                            (capitalised(verb))
                        }
                    }
                }
            }
        }
    }
}

fn diff_line((tag, number, text): &(ChangeTag, usize, String)) -> Markup {
    match tag {
        ChangeTag::Equal => html! {
            div {
                i { (number) }
                "  "
                (text)
            }
        },
        ChangeTag::Delete => html! {
            del {
                i { (number) }
                "- "
                (text)
            }
        },
        ChangeTag::Insert => html! {
            ins {
                i { (number) }
                "+ "
                (text)
            }
        },
    }
}
