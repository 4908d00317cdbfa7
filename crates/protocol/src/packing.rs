//! A short form for the rows of a large answer. Thousands of users have the same limits from the same
//! lines, and each page of a reply costs a run of `sbatch`.

use std::fmt;
use std::sync::Arc;

use quota_policy::Set;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Number, Value};

use crate::answer::{Member, Metrics, Row, Usage};
use crate::wire;

/// So many rows go as they are.
const FEW: usize = 200;

#[derive(Default, Serialize, Deserialize)]
struct Packed {
    /// Rows with no name, line, amounts or members.
    kinds: Set<Row>,
    /// Each with the number of rows in a run that has it.
    names: Vec<(Option<Arc<str>>, usize)>,
    /// The index of the kind, the line of the source, and `used`, `running`, `pending` and `held`.
    rows: Vec<(usize, u32, Number, Number, Number, Number)>,
    /// By the index of their row.
    members: Vec<(usize, Vec<Member>)>,
}

#[derive(Serialize)]
struct WithRows {
    #[serde(flatten)]
    rest: serde_json::Map<String, Value>,
    limits: Packed,
}

/// A report that lacks its rows, and those, pool by pool. Joining 100,000 would take as long as packing them.
pub struct Pooled<T>(pub T, pub Vec<Vec<Row>>);

pub trait HasRows: Serialize {
    fn rows(&mut self) -> &mut Vec<Row>;
}

impl HasRows for Usage {
    fn rows(&mut self) -> &mut Vec<Row> {
        &mut self.limits
    }
}

impl HasRows for Metrics {
    fn rows(&mut self) -> &mut Vec<Row> {
        &mut self.limits
    }
}

impl<T: HasRows> Pooled<T> {
    pub fn joined(mut self) -> T {
        self.0.rows().extend(self.1.into_iter().flatten());
        self.0
    }
}

pub fn answer<T: HasRows>(pooled: Pooled<T>) -> String {
    let count = pooled.1.iter().map(Vec::len).sum();
    if count <= FEW {
        return wire::answer(pooled.joined());
    }
    let Pooled(report, pools) = pooled;
    let limits = pack(pools.into_iter().flatten(), count);
    let Ok(Value::Object(mut rest)) = serde_json::to_value(report) else {
        return wire::no_answer("internal error".to_owned());
    };
    rest.remove("limits");
    wire::answer(WithRows { rest, limits })
}

fn pack(rows: impl Iterator<Item = Row>, count: usize) -> Packed {
    let mut packed = Packed { rows: Vec::with_capacity(count), ..Packed::default() };
    let mut kind = 0;
    for (index, mut row) in rows.enumerate() {
        match (packed.names.last_mut(), row.name.take()) {
            (Some((last, run)), name) if *last == name => *run += 1,
            (_, name) => packed.names.push((name, 1)),
        }
        let line = std::mem::take(&mut row.source.line);
        let [used, running, pending, held] =
            [&mut row.used, &mut row.running, &mut row.pending, &mut row.held]
                .map(|amount| std::mem::replace(amount, 0.into()));
        packed.members.extend(row.members.take().map(|members| (index, members)));
        // One pool after another has the same limits in the same order.
        let is_next = packed.kinds.get_index(kind + 1) == Some(&row);
        kind = if is_next { kind + 1 } else { packed.kinds.insert_full(row).0 };
        packed.rows.push((kind, line, used, running, pending, held));
    }
    packed
}

fn unpack(Packed { kinds, names, rows: short, members }: Packed) -> Option<Vec<Row>> {
    let mut names = names.into_iter().flat_map(|(name, run)| std::iter::repeat_n(name, run));
    let mut rows = Vec::with_capacity(short.len());
    for (kind, line, used, running, pending, held) in short {
        let (name, mut kind) = (names.next()?, kinds.get_index(kind)?.clone());
        kind.source.line = line;
        rows.push(Row { name, used, running, pending, held, ..kind });
    }
    for (index, members) in members {
        rows.get_mut(index)?.members = Some(members);
    }
    Some(rows)
}

/// Reads rows in either form.
pub(crate) fn rows<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Row>, D::Error> {
    deserializer.deserialize_any(Either)
}

struct Either;

impl<'de> Visitor<'de> for Either {
    type Value = Vec<Row>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, rows: A) -> Result<Vec<Row>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(rows))
    }

    fn visit_map<A: MapAccess<'de>>(self, packed: A) -> Result<Vec<Row>, A::Error> {
        unpack(Packed::deserialize(MapAccessDeserializer::new(packed))?)
            .ok_or_else(|| A::Error::custom("an index is out of range"))
    }
}

#[cfg(test)]
mod tests {
    use quota_policy::limit::{Limit, Origin, Scope};
    use quota_policy::policy::OnLimit;

    use super::*;

    fn row(n: u32) -> Row {
        let [used, running, pending, held] = [n, n / 2, n / 3, n / 4].map(Number::from);
        let member = Member {
            user: None,
            used: 1.into(),
            running: 2.into(),
            pending: 3.into(),
            held: 4.into(),
        };
        Row {
            scope: Scope::User,
            name: (n > 0).then(|| format!("u{}", n / 3).into()),
            partition: n.is_multiple_of(2).then(|| "gpu".into()),
            qos: None,
            subset: None,
            limit: Limit::PLAIN[n as usize % 3],
            used,
            running,
            pending,
            soft: Number::from_f64(1.5),
            hard: Some(64.into()),
            held,
            source: Origin { file: "quota.toml".into(), line: n % 3 },
            note: None,
            members: (n == 7).then(|| vec![member]),
        }
    }

    #[test]
    fn many_rows_come_back_the_same_from_a_fifth_of_the_bytes() {
        let pooled = || {
            let (on_limit, policy_fault) = (OnLimit::Hold, Some("broken".to_owned()));
            let (limits, closed, grants) = Default::default();
            let pool = |pool: u32| (3 * pool..3 * pool + 3).map(row).collect();
            Pooled(
                Usage { on_limit, policy_fault, limits, closed, grants },
                (0..1000).map(pool).collect(),
            )
        };
        let (plain, packed) = (wire::answer(pooled().joined()), answer(pooled()));
        assert!(5 * packed.len() < plain.len(), "{} of {}", packed.len(), plain.len());
        let read: Usage = wire::reply_in(&packed).unwrap().unwrap();
        assert_eq!(wire::answer(read), plain);
    }
}
