//! The making of one page: what it asks the controller, and what went wrong with that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use nix::unistd::getuid;
use quota_policy::Map;
use quota_protocol::answer::{RuleRow, Source};
use quota_protocol::query::Query;
use serde::de::DeserializeOwned;

use super::cache::Answers;
use super::form::Form;
use super::policy_file::{LastParsed, Standing};
use crate::slurm;

/// How long a page waits for newer answers. It then says so, and fills itself in later.
const PATIENCE: Duration = Duration::from_secs(2);
/// Likewise where it has nothing older to show, unless the controller is in trouble already.
const FIRST_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Memory {
    pub answers: Answers,
    file: LastParsed,
}

pub struct Visit<'a> {
    memory: &'a Memory,
    start: Instant,
    pub page: &'a str,
    pub query: Form,
    pub source: Option<Arc<Source>>,
    /// By their text, so that each is shown once.
    pub failures: Map<String, Arc<Error>>,
    /// An answer is on its way.
    pub is_behind: bool,
    /// An answer should have come by now.
    pub is_overdue: bool,
    /// Of the oldest answer on the page.
    pub age: Duration,
}

impl<'a> Visit<'a> {
    pub fn new(memory: &'a Memory, page: &'a str, query: Form) -> Self {
        let mut visit = Self {
            memory,
            start: Instant::now(),
            page,
            query,
            source: None,
            failures: Map::default(),
            is_behind: false,
            is_overdue: false,
            age: Duration::ZERO,
        };
        visit.source = visit.ask(Query::Source);
        visit
    }

    /// `question` names what `ask` finds out. `None` if there has been no answer to it yet.
    pub fn read<T: Send + Sync + 'static>(
        &mut self,
        question: String,
        ask: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Option<Arc<T>> {
        let is_troubled = self.is_overdue || !self.failures.is_empty();
        let patience = [PATIENCE, if is_troubled { PATIENCE } else { FIRST_PATIENCE }];
        let reading =
            self.memory.answers.read(question, self.start, patience.map(|it| self.start + it), ask);
        self.failures.extend(reading.failure.map(|it| (format!("{it:#}"), it)));
        self.is_behind |= reading.overdue.is_some();
        self.is_overdue |= reading.overdue.is_some_and(|late| late >= PATIENCE * 3 / 4);
        let (answer, age) = reading.answer?;
        self.age = self.age.max(age);
        Some(answer)
    }

    pub fn ask<T: DeserializeOwned + Send + Sync + 'static>(
        &mut self,
        query: Query,
    ) -> Option<Arc<T>> {
        self.read(format!("{query:?}"), move || slurm::ask(&query))
    }

    pub fn is_operator(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.operator)
    }

    pub fn may_miss_jobs(&mut self) -> bool {
        let ask = || Ok(slurm::is_private("jobs"));
        !self.is_operator() && self.read("private jobs".into(), ask).is_some_and(|it| *it)
    }

    pub fn standing(&self) -> Standing {
        self.memory.file.standing(self.source.as_deref())
    }

    /// Those that `PrivateData` lets us know of.
    pub fn partitions(&mut self) -> Vec<String> {
        let query = Query::Rules { user: Some(getuid().as_raw()), partitions: Vec::new() };
        let rules = self.ask::<Vec<RuleRow>>(query).unwrap_or_default();
        rules.iter().map(|rule| rule.partition.clone()).collect()
    }

    /// This page with one field changed, from the start of its list.
    pub fn link_with(&self, name: &str, value: impl ToString) -> String {
        self.query.clone().with("page", "").with("done", "").with(name, value).link(self.page)
    }
}
