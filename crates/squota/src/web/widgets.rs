//! The parts that pages share.

use std::ops::Range;

use maud::{Markup, html};

use super::form::{Form, Mistakes};
use super::visit::Visit;

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Good,
    Warning,
    Bad,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Warning => "warning",
            Self::Bad => "bad",
        }
    }
}

pub fn notice(tone: Tone, title: &str, more: Markup) -> Markup {
    let role = if matches!(tone, Tone::Bad) { "alert" } else { "status" };
    html! {
        div.notice.(tone.class()) role=(role) {
            strong { (title) }
            " "
            (more)
        }
    }
}

/// What a list shows when it has nothing, with what to do next.
pub fn empty(title: &str, advice: Markup) -> Markup {
    html! {
        div.card.empty {
            h2 { (title) }
            p { (advice) }
        }
    }
}

/// The head of a table whose last column holds each row's links.
pub fn head_with_actions(titles: &[&str]) -> Markup {
    html! {
        thead {
            tr {
                @for title in titles {
                    th { (title) }
                }
                th {
                    span.unseen { "Actions" }
                }
            }
        }
    }
}

pub fn capitalised(text: &str) -> String {
    let (first, rest) = text.split_at(text.ceil_char_boundary(1));
    first.to_uppercase() + rest
}

/// One of the commands' messages, with its `quotations` set as code.
pub fn message(text: &str) -> Markup {
    html! {
        @for (index, piece) in text.split('`').enumerate() {
            @if index % 2 == 1 {
                code { (piece) }
            } @else { (piece) }
        }
    }
}

pub fn sentence(text: &str) -> Markup {
    message(&format!("{}.", capitalised(text.trim_end_matches('.'))))
}

/// Links that choose a value of one field: (value, label).
pub fn choices(visit: &Visit, field: &str, chosen: &str, options: &[(&str, &str)]) -> Markup {
    html! {
        nav.choices aria-label=(capitalised(field)) {
            @for (value, label) in options {
                a   href=(visit.link_with(field, value))
                    aria-current=[(*value == chosen).then_some("true")]
                { (label) }
            }
        }
    }
}

/// A search of this page, which keeps its other choices.
pub fn search(visit: &Visit, label: &str) -> Markup {
    let kept = visit.query.fields().filter(|(name, _)| !["q", "page", "done"].contains(name));
    html! {
        form.search role="search" action=(visit.page) {
            @for (name, value) in kept {
                input type="hidden" name=(name) value=(value);
            }
            input
                #q
                type="search"
                name="q"
                value=(visit.query.get("q"))
                placeholder=(label)
                aria-label=(label)
                aria-keyshortcuts="/";
            button { "Search" }
        }
    }
}

/// Tells whether a text has every word of the search, in any letter case.
pub fn matcher(visit: &Visit) -> impl Fn(&dyn Fn() -> String) -> bool + use<> {
    let words: Vec<_> = visit.query.get("q").split_whitespace().map(str::to_lowercase).collect();
    move |text| {
        let text = if words.is_empty() { String::new() } else { text().to_lowercase() };
        words.iter().all(|word| text.contains(word))
    }
}

pub fn no_match(visit: &Visit) -> Markup {
    let advice = html! {
        "Try fewer words, or "
        a href=(visit.page) { "start again" }
        "."
    };
    empty("Nothing matches", advice)
}

/// From 1.
pub fn page_number(visit: &Visit) -> usize {
    visit.query.get("page").parse::<u32>().unwrap_or(1).max(1) as usize
}

/// Which of `total` items are on this page, and the links to the others.
pub fn paged(visit: &Visit, total: usize, size: usize) -> (Range<usize>, Markup) {
    let last = total.div_ceil(size).max(1);
    let page = page_number(visit).min(last);
    let range = (page - 1) * size..(page * size).min(total);
    let links = html! {
        @if last > 1 {
            nav.pager aria-label="Pages of the list" {
                span { (range.start + 1) "–" (range.end) " of " (total) }
                @if page > 1 {
                    a.button rel="prev" href=(visit.link_with("page", page - 1)) { "Previous" }
                }
                @if page < last {
                    a.button rel="next" href=(visit.link_with("page", page + 1)) { "Next" }
                }
            }
        }
    };
    (range, links)
}

/// A figure with its caption.
pub fn tile(figure: impl maud::Render, caption: &str, tone: Tone) -> Markup {
    html! {
        div.tile.(tone.class()) {
            b { (figure) }
            span { (caption) }
        }
    }
}

/// A form's fields, with what was typed in them and what is wrong with that.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub form: &'a Form,
    pub mistakes: &'a Mistakes,
}

/// Where a field's suggestions come from.
#[derive(Clone, Copy)]
pub enum Offer<'a> {
    Nothing,
    These(&'a [String]),
    /// Asked for as one types, since there may be thousands. See `pages::offers`.
    Names(&'a str),
}

impl Fields<'_> {
    pub fn text(self, name: &str, label: &str, hint: &str, offer: Offer) -> Markup {
        let list = (!matches!(offer, Offer::Nothing)).then(|| format!("{name}-offers"));
        let names = if let Offer::Names(kind) = offer { Some(kind) } else { None };
        let input = html! {
            input
                #(name)
                name=(name)
                value=(self.form.typed(name))
                list=[&list]
                data-offers=[names]
                autocomplete="off"
                autocapitalize="off"
                spellcheck="false"
                aria-describedby={ (name) "-mistake " (name) "-hint" }
                aria-invalid=[self.mistakes.of(name).map(|_| "true")]
                autofocus[self.mistakes.is_first(name)];
            @if let Some(list) = list {
                datalist #(list) {
                    @if let Offer::These(values) = offer {
                        @for it in values {
                            option value=(it) {}
                        }
                    }
                }
            }
        };
        self.labelled(name, label, hint, input)
    }

    /// `options` are (value, label).
    pub fn select(
        self,
        name: &str,
        label: &str,
        options: &[(impl AsRef<str>, impl AsRef<str>)],
    ) -> Markup {
        let input = html! {
            select #(name) name=(name) aria-describedby={ (name) "-mistake" } {
                @for (value, label) in options {
                    option value=(value.as_ref()) selected[value.as_ref() == self.form.get(name)] {
                        (label.as_ref())
                    }
                }
            }
        };
        self.labelled(name, label, "", input)
    }

    pub fn labelled(self, name: &str, label: &str, hint: &str, input: Markup) -> Markup {
        html! {
            div.field {
                label for=(name) { (label) }
                (input)
                (self.mistake(name))
                @if !hint.is_empty() {
                    p #{ (name) "-hint" }.hint { (message(hint)) }
                }
            }
        }
    }

    /// A box in a table, whose label is not shown.
    pub fn cell(self, name: &str, label: &str, placeholder: &str) -> Markup {
        html! {
            input
                name=(name)
                value=(self.form.typed(name))
                aria-label=(label)
                placeholder=(placeholder)
                autocomplete="off"
                autocapitalize="off"
                spellcheck="false"
                aria-describedby={ (name) "-mistake" }
                aria-invalid=[self.mistakes.of(name).map(|_| "true")]
                autofocus[self.mistakes.is_first(name)];
        }
    }

    pub fn mistake(self, name: &str) -> Markup {
        html! {
            @if let Some(cause) = self.mistakes.of(name) {
                p #{ (name) "-mistake" }.mistake { (message(cause)) }
            }
        }
    }

    /// What is wrong with no field in particular.
    pub fn failure(self) -> Markup {
        html! {
            @if let Some(cause) = self.mistakes.of("") { (notice(Tone::Bad, "", sentence(cause))) }
        }
    }

    pub fn hidden(self, names: &[&str]) -> Markup {
        html! {
            @for name in names {
                input type="hidden" name=(name) value=(self.form.typed(name));
            }
        }
    }
}
