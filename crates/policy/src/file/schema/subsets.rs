//! `[partition.X]`, `[qos.X]` and `[subset.X]`.

use super::Schema;
use crate::file::tree::Entry;
use crate::limit::Limit;
use crate::policy::Subset;
use crate::subset::{Area, Field, Filter, Kind, Names};

/// A partition takes all but the last two, and a QOS all but the last.
const KEYS: [&str; 7] = ["exempt", "group", "account", "total", "job", "user", "where"];

impl Schema<'_> {
    pub(super) fn subsets(&mut self, kind: Kind, entry: &Entry) {
        for named in self.table(&entry.node, kind.key()) {
            let name = self.name(&named.key, &named.span);
            let area =
                Area::new(kind, &if kind == Kind::Qos { Field::Qos.spell(&name) } else { name });
            let subset = self.subset(&area, named);
            if self.policy.subsets.insert(area.clone(), subset).is_some() {
                self.fault(&named.span, format!("{area} has two entries"));
            }
        }
    }

    fn subset(&mut self, area: &Area, named: &Entry) -> Subset {
        let mut subset = Subset { filter: area.filter(), ..Subset::default() };
        let entries = self.table(&named.node, &named.key);
        for entry in entries {
            match (&*entry.key, area.kind) {
                ("exempt", _) => subset.exempt = self.flag(entry),
                ("where", Kind::Subset) => subset.filter = self.filter(entry),
                ("where", _) => self
                    .fault(&entry.span, format!("{area} takes no `where`"))
                    .help("write a [subset.NAME] for some of its jobs"),
                ("user" | "users", Kind::Partition) => {
                    self.fault(&entry.span, "a partition's per-user limits are rules").help(
                        format!(
                            "write a [[rule]] with partition = \"{}\" and its users",
                            area.name
                        ),
                    );
                }
                ("user" | "group" | "account" | "total" | "job", _) => {
                    self.scope(&mut subset.scopes, entry, false);
                }
                (key, kind) if Limit::from_key(key).is_some() => {
                    let each = match kind {
                        Kind::Partition => "a [[rule]]".to_owned(),
                        _ => format!("user.\"*\".{key}"),
                    };
                    self.fault(&entry.span, format!("`{key}` of whom?")).help(format!(
                        "write total.{key} for all users together, job.{key} for any one job, \
                         or {each} for each user"
                    ));
                }
                (key, kind) => self.unknown(entry).suggest(key, &KEYS[..5 + kind as usize]),
            }
        }
        if area.kind == Kind::Subset && entries.iter().all(|entry| entry.key != "where") {
            self.fault(&named.span, format!("{area} does not say which jobs are in it"))
                .help("write where = { account = \"NAME\" }, or the like");
        }
        subset
    }

    fn filter(&mut self, entry: &Entry) -> Filter {
        let keys = [&Field::ALL.map(Field::key)[..], &["interactive"]].concat();
        let (mut filter, faults) = (Filter::default(), self.findings.faults.len());
        let entries = self.table(&entry.node, "where");
        if entries.is_empty() && faults == self.findings.faults.len() {
            self.fault(&entry.span, "this `where` is empty")
                .help(format!("name one of {}", keys.join(", ")));
        }
        for entry in entries {
            match Field::ALL.into_iter().find(|field| field.key() == entry.key) {
                Some(field) => filter.fields.push((field, self.names(field, entry))),
                None if entry.key == "interactive" => filter.interactive = Some(self.flag(entry)),
                None => self.unknown(entry).suggest(&entry.key, &keys),
            }
        }
        filter.fields.sort_by_key(|(field, _)| *field);
        filter
    }

    fn names(&mut self, field: Field, entry: &Entry) -> Names {
        let words = self.words(entry);
        if words.contains_key("*") {
            return Names::Any;
        }
        if words.is_empty() {
            self.fault(&entry.span, format!("this names no {}", field.key()))
                .help("write a name, a list of names, or \"*\" for any");
        }
        Names::Listed(
            words.iter().map(|(name, span)| field.spell(&self.name(name, span))).collect(),
        )
    }
}
