//! What one statement of a Maui file sets.

use std::ops::Range;
use std::sync::Arc;

use super::lexer::Word;
use super::names::{self, EARLY, Part};
use super::settings::{self, Amount, Settings, Subject};
use crate::file::schema::{LONGEST_NAME, name_fault, on_limit};
use crate::file::{Fault, Findings, Source, amount};
use crate::limit::{Limit, Scope};
use crate::subset::{Area, Field, Kind};

pub struct Line<'a> {
    pub source: &'a Arc<Source>,
    /// What is left to read.
    pub words: &'a [Word<'a>],
    pub settings: &'a mut Settings,
    pub findings: &'a mut Findings,
}

impl<'a> Line<'a> {
    pub fn read(&mut self) {
        let Some(first) = self.words.first() else { return };
        if !first.text.starts_with(|c: char| c.is_ascii_alphabetic()) {
            self.fault(&first.span, format!("`{}` is not a Maui parameter", first.text));
            return;
        }
        // Every word is looked at, so that no limit hides behind a parameter that we skip.
        let (parameter, _) = first.keyword();
        let mut owner = None;
        while let Some(word) = self.next() {
            let (name, index) = word.keyword();
            if word.text.starts_with('(') || (word.text.contains('[') && index.is_none()) {
                self.fault(&word.span, "this bracket is not closed");
            } else if word.text.starts_with('"') && !word.text[1..].ends_with('"') {
                self.fault(&word.span, "this quotation mark is not closed");
            } else if let Some(&(scope, limit, part)) = EARLY.get(&name) {
                self.early(word, scope, limit, part);
            } else if name == "ONLIMIT" {
                self.on_limit(word);
            } else if name == names::WALL_LIMIT {
                self.later(
                    word,
                    Subject { area: None, scope: Scope::Job, name: None },
                    Limit::Time,
                );
            } else if let Some(scope) = names::credential(&name) {
                owner = self.owner(word, scope, index);
            } else if let Some((subject, limit)) =
                owner.as_ref().and_then(|owner| attribute(owner, &name, index))
            {
                self.later(word, subject, limit);
            } else if name == "ADEF"
                && let Some(owner @ Subject { scope: Scope::User | Scope::Group, .. }) = &owner
            {
                self.default_account(word, owner.clone());
            } else {
                self.skip(word, &name, &parameter);
            }
        }
    }

    fn fault(&mut self, span: &Range<usize>, cause: impl Into<String>) -> &mut Fault {
        self.findings.fault(self.source.place(span.clone()), cause)
    }

    fn next(&mut self) -> Option<&'a Word<'a>> {
        self.words.split_off_first()
    }

    fn eat(&mut self, text: &str) -> bool {
        self.words.first().is_some_and(|word| word.text == text) && self.next().is_some()
    }

    fn value(&mut self, key: &Word) -> Option<&'a Word<'a>> {
        self.eat("=");
        let value = self.next();
        if value.is_none() {
            self.fault(&key.span, format!("{} lacks a value", key.text));
        }
        value
    }

    fn amount(&mut self, key: &Word, limit: Limit) -> Option<(Amount, Range<usize>)> {
        let value = self.value(key)?;
        let parsed = Amount::parse(limit, value.text.trim_matches('"'));
        let amount = parsed.map_err(|cause| self.fault(&value.span, cause)).ok()?;
        Some((amount, key.span.start..value.span.end))
    }

    /// Refuses `4 8`, `20,000` and `4 GB`, of which only the first word would count.
    fn end_of_value(&mut self, key: &Word, limit: Limit) {
        let Some(word) = self.words.first() else { return };
        let is_unit = amount::parse(limit, &format!("1{}", word.text)).is_ok();
        if is_unit || word.text.starts_with(|c: char| c.is_ascii_digit() || ",-".contains(c)) {
            self.fault(&word.span, format!("`{}` follows the value of {}", word.text, key.text));
        }
    }

    fn on_limit(&mut self, key: &Word) {
        let Some(value) = self.value(key) else { return };
        match on_limit(value.text) {
            Some(on_limit) => self.settings.on_limit = on_limit,
            None => self
                .fault(&value.span, format!("ONLIMIT cannot be `{}`", value.text))
                .suggest(value.text, &["REJECT", "HOLD", "AUDIT"]),
        }
    }

    fn early(&mut self, key: &Word, scope: Scope, limit: Limit, part: Part) {
        if part == Part::Policy {
            let Some(value) = self.value(key) else { return };
            let on = match value.text.to_ascii_uppercase().as_str() {
                "ON" | "TRUE" | "YES" | "1" => Some(self.source.place(key.span.clone())),
                "OFF" | "FALSE" | "NO" | "0" => None,
                _ => {
                    self.fault(&value.span, format!("{} is ON or OFF", key.text));
                    return;
                }
            };
            self.settings.early.entry((scope, limit)).or_default().on = on;
        } else if let Some((amount, span)) = self.amount(key, limit) {
            self.end_of_value(key, limit);
            let early = self.settings.early.entry((scope, limit)).or_default();
            let count = if part == Part::Soft { &mut early.soft } else { &mut early.hard };
            *count = Some((amount, self.source.place(span)));
        }
    }

    /// Whom the attributes after `USERCFG[alice]` are for.
    fn owner(&mut self, word: &Word, scope: Scope, index: Option<&str>) -> Option<Subject> {
        let Some(index) = index else {
            self.fault(&word.span, format!("{0} lacks a name: {0}[DEFAULT]", word.text));
            return None;
        };
        if index.len() > LONGEST_NAME {
            self.fault(&word.span, name_fault(index)?);
            return None;
        }
        match (scope, named(scope, index)) {
            // The default class or QOS would stand for ones that the policy does not know.
            (Scope::Total, name) => {
                let area = match word.keyword().0.as_str() {
                    "QOSCFG" => Area::new(Kind::Qos, &Field::Qos.spell(&name?)),
                    _ => Area::new(Kind::Partition, &name?),
                };
                Some(Subject { area: Some(area), scope, name: None })
            }
            (_, name) => Some(Subject { area: None, scope, name }),
        }
    }

    fn later(&mut self, key: &Word, subject: Subject, limit: Limit) {
        let Some((first, span)) = self.amount(key, limit) else { return };
        let second = if self.eat(",") { self.amount(key, limit) } else { Some((first, span)) };
        let Some((hard, span)) = second else { return };
        self.end_of_value(key, limit);
        let names = [subject.area.as_ref().map(|area| &*area.name), subject.name.as_deref()];
        for cause in names.into_iter().flatten().flat_map(bad_name) {
            self.fault(&span, cause);
        }
        // In "20,000" the comma groups digits; it does not put a hard limit of 0 after a soft one.
        if self.source.text()[span.clone()].ends_with(",000") {
            self.fault(&span, "a comma separates the soft limit from the hard one, not thousands");
        }
        let bound = settings::bound(limit, (first, hard), &self.source.place(span), self.findings);
        self.settings.later.insert((subject, limit), bound);
    }

    fn default_account(&mut self, key: &Word, subject: Subject) {
        self.eat("=");
        let Some(value) = self.optional_value() else { return };
        let (account, span) = (named(Scope::Account, value.text), key.span.start..value.span.end);
        let place = self.source.place(span);
        let fault = [&subject.name, &account].into_iter().flatten().find_map(|it| bad_name(it));
        match (account, fault) {
            (Some(account), None) => {
                self.settings.default_accounts.insert(subject, (account, place.origin()));
            }
            (_, fault) => {
                let cause = fault.unwrap_or_else(|| "DEFAULT is not an account".to_owned());
                self.findings.warn(place, format!("ADEF is not applied: {cause}"));
            }
        }
    }

    /// After an empty `QLIST=`, the next word is a key.
    fn optional_value(&mut self) -> Option<&'a Word<'a>> {
        self.words.get(1).is_none_or(|after| after.text != "=").then(|| self.next()).flatten()
    }

    /// Passes over what is none of our business, unless it is a limit.
    fn skip(&mut self, word: &Word, name: &str, parameter: &str) {
        let assigned = self.eat("=");
        let is_key = assigned
            || name == parameter
            || self.words.first().is_some_and(|next| next.text.starts_with(char::is_numeric));
        let instead = names::access(name);
        let value = (assigned || instead.is_some()).then(|| self.optional_value()).flatten();
        let span = word.span.start..value.unwrap_or(word).span.end;
        if let (Some(instead), Some(_)) = (instead, value) {
            let cause = format!("{} is not enforced", word.text);
            return self.findings.warn(self.source.place(span), cause).help(instead);
        }
        let exempts = [word].into_iter().chain(value).any(|it| names::is_exemption(it.text));
        let known = &mut self.settings.near_misses;
        let near_miss = || *known.entry(name.to_owned()).or_insert_with(|| names::near_miss(name));
        let near = is_key.then(near_miss).flatten();
        let cause = if exempts && parameter.starts_with("QOS") {
            "a QOS does not override limits here".to_owned()
        } else if is_key && (near.is_some() || names::sounds_like_a_limit(name)) {
            format!("{} is not enforced", word.text)
        } else {
            return;
        };
        let warning = self.findings.warn(self.source.place(span), cause);
        match near {
            Some(near) if near != name => warning.help(format!("did you mean {near}?")),
            Some(_) => warning.help(
                "limits are read from USERCFG, GROUPCFG, ACCOUNTCFG and a named CLASSCFG or QOSCFG",
            ),
            None => {}
        }
    }
}

fn bad_name(name: &str) -> Option<String> {
    name_fault(name).or(name.starts_with('@').then(|| format!("`{name}` is not a name")))
}

fn named(scope: Scope, name: &str) -> Option<String> {
    let name = name.trim().trim_matches('"');
    let spelt = if scope == Scope::Account { name.to_lowercase() } else { name.to_owned() };
    (!name.eq_ignore_ascii_case("DEFAULT")).then_some(spelt)
}

/// `MAXJOB`; and in a class or a QOS `MAXJOBPERUSER`, `MAXJOB[USER]` and `MAXJOB[USER:alice]`.
fn attribute(owner: &Subject, name: &str, index: Option<&str>) -> Option<(Subject, Limit)> {
    let (what, per) = match (name.rsplit_once("PER"), index) {
        (None, None) => {
            let limit = names::attribute(name)?;
            let of_one_job = limit == Limit::Time && owner.scope == Scope::Total;
            let scope = if of_one_job { Scope::Job } else { owner.scope };
            return Some((Subject { scope, ..owner.clone() }, limit));
        }
        (Some((what, per)), None) => (what, per),
        (_, Some(per)) => (name, per),
    };
    let (per, who) = per.split_once(':').unwrap_or((per, "DEFAULT"));
    let scope = names::per(per)?;
    let subject = Subject { area: Some(owner.area.clone()?), scope, name: named(scope, who) };
    Some((subject, names::attribute(what)?))
}
