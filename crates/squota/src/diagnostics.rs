//! A policy's faults, each with its line and a caret.

use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use anyhow::Result;
use quota_policy::file::{Fault, Loaded};
use quota_policy::policy::Policy;
use serde::Serialize;

use crate::output::{Reported, to_stderr};

#[derive(Serialize)]
pub struct Finding<'a> {
    file: String,
    line: Option<usize>,
    column: Option<usize>,
    cause: &'a str,
    help: Option<&'a str>,
}

pub fn findings(faults: &[Fault]) -> Vec<Finding<'_>> {
    let findings = faults.iter().map(|Fault { place, cause, help }| Finding {
        file: place.source.path.display().to_string(),
        line: place.line(),
        column: place.column(),
        cause,
        help: help.as_deref(),
    });
    findings.collect()
}

pub fn render(level: &Level, faults: &[Fault]) -> String {
    let render = |Fault { place, cause, help }: &Fault| {
        let (source, path) = (&place.source, place.source.path.to_string_lossy());
        let group = Group::with_title(level.clone().primary_title(cause));
        let group = match (&place.span, place.line()) {
            (Some(span), Some(number)) => {
                let line = source.line_span(number);
                let within = |offset: usize| offset.min(line.end) - line.start;
                let caret = AnnotationKind::Primary.span(within(span.start)..within(span.end));
                let text = Snippet::source(&source.text()[line.clone()]).line_start(number);
                group.element(text.path(path).annotation(caret))
            }
            _ => group.element(Origin::path(path)),
        };
        let group = group.elements(help.iter().map(|help| Level::HELP.message(help)));
        Renderer::styled().render(&[group]) + "\n\n"
    };
    faults.iter().map(render).collect()
}

/// The policy, or else a failure after its faults have been printed.
pub fn sound(loaded: &Loaded) -> Result<Arc<Policy>> {
    loaded.policy.clone().map(Arc::new).map_err(|faults| {
        to_stderr(&render(&Level::ERROR, &faults.0));
        Reported.into()
    })
}
