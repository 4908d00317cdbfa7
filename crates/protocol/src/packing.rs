//! A short form for the rows of a large answer. Thousands of users have the same limits from the same
//! lines, and each page of a reply costs a run of `sbatch`.

use std::fmt;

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
    /// Rows with no name, source, amounts or members.
    kinds: Set<Row>,
    /// Names and sources.
    texts: Set<String>,
    /// The kind, name and source by index, and `used`, `running`, `pending` and `held`.
    rows: Vec<(usize, Option<usize>, usize, [Number; 4])>,
    /// By the index of their row.
    members: Vec<(usize, Vec<Member>)>,
}

#[derive(Serialize)]
struct WithRows {
    #[serde(flatten)]
    rest: serde_json::Map<String, Value>,
    limits: Packed,
}

pub fn usage(usage: Usage) -> String {
    answer(usage, |it| &mut it.limits)
}

pub fn metrics(metrics: Metrics) -> String {
    answer(metrics, |it| &mut it.limits)
}

fn answer<T: Serialize>(mut report: T, rows: fn(&mut T) -> &mut Vec<Row>) -> String {
    if rows(&mut report).len() <= FEW {
        return wire::answer(report);
    }
    let limits = pack(std::mem::take(rows(&mut report)));
    let Ok(Value::Object(mut rest)) = serde_json::to_value(report) else {
        return wire::no_answer("internal error".to_owned());
    };
    rest.remove("limits");
    wire::answer(WithRows { rest, limits })
}

fn pack(rows: Vec<Row>) -> Packed {
    let mut packed = Packed::default();
    for (index, mut row) in rows.into_iter().enumerate() {
        let mut text = |text| packed.texts.insert_full(text).0;
        let (name, source) =
            (row.name.take().map(&mut text), text(std::mem::take(&mut row.source)));
        let amounts = [&mut row.used, &mut row.running, &mut row.pending, &mut row.held]
            .map(|amount| std::mem::replace(amount, 0.into()));
        packed.members.extend(row.members.take().map(|members| (index, members)));
        packed.rows.push((packed.kinds.insert_full(row).0, name, source, amounts));
    }
    packed
}

fn unpack(Packed { kinds, texts, rows, members }: Packed) -> Option<Vec<Row>> {
    let row = |(kind, name, source, [used, running, pending, held]): (_, Option<_>, _, [_; 4])| {
        let name = name.map_or(Some(None), |name| texts.get_index(name).map(Some))?.cloned();
        let source = texts.get_index(source)?.clone();
        Some(Row { name, source, used, running, pending, held, ..kinds.get_index(kind)?.clone() })
    };
    let mut rows: Vec<_> = rows.into_iter().map(row).collect::<Option<_>>()?;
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
    use quota_policy::limit::{Limit, Scope};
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
            name: (n > 0).then(|| format!("u{}", n / 3)),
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
            source: format!("quota.toml:{}", n % 3),
            note: None,
            members: (n == 7).then(|| vec![member]),
        }
    }

    #[test]
    fn many_rows_come_back_the_same_from_a_fifth_of_the_bytes() {
        let limits = || (0..3000).map(row).collect();
        let (on_limit, policy_fault) = (OnLimit::Hold, Some("broken".to_owned()));
        let report =
            Usage { on_limit, policy_fault, limits: limits(), closed: vec![], grants: vec![] };
        let plain = wire::answer(&report);
        let packed = usage(report);
        assert!(5 * packed.len() < plain.len(), "{} of {}", packed.len(), plain.len());
        let read: Usage = wire::reply_in(&packed).unwrap().unwrap();
        assert_eq!(wire::answer(read), plain);
    }
}
