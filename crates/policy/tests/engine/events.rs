//! Random policies, and what can happen to jobs.

use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};

#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub user: u32,
    pub partitions: u8,
    pub nodes: Option<(u32, u32)>,
    pub tasks: u32,
    pub gpus_per_node: u64,
    pub minutes: u32,
    pub delay: u32,
    /// Tasks, and the user's throttle.
    pub array: Option<(u32, u32)>,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// More than one shape is a heterogeneous job.
    Submit(Vec<Shape>),
    Start {
        job: Index,
        widest: bool,
    },
    End(Index),
    /// The engine hears of one record, and of nothing else.
    Notice(Index),
    Pass(u32),
    Govern,
}

fn any_shape() -> impl Strategy<Value = Shape> {
    let nodes =
        prop::option::of((1..3u32, 0..3u32).prop_map(|(least, more)| (least, least + more)));
    let array = prop::option::weighted(0.25, (2..12u32, 0..4u32));
    (
        0..3u32,
        0..3u8,
        nodes,
        0..6u32,
        select(&[0, 0, 1][..]),
        1..4u32,
        select(&[0, 0, 0, 40][..]),
        array,
    )
        .prop_map(|(user, partitions, nodes, tasks, gpus_per_node, minutes, delay, array)| {
            Shape {
                user,
                partitions,
                nodes,
                tasks: if nodes.is_some() { 0 } else { tasks },
                gpus_per_node,
                minutes,
                delay,
                array,
            }
        })
}

pub fn any_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        6 => any_shape().prop_map(|shape| Event::Submit(vec![shape])),
        1 => prop::collection::vec(any_shape(), 2..4).prop_map(Event::Submit),
        5 => any::<(Index, bool)>().prop_map(|(job, widest)| Event::Start { job, widest }),
        3 => any::<Index>().prop_map(Event::End),
        3 => any::<Index>().prop_map(Event::Notice),
        1 => (1..50u32).prop_map(Event::Pass),
        3 => Just(Event::Govern),
    ]
}

fn any_limits() -> impl Strategy<Value = String> {
    let scales = vec![
        ("jobs", 1),
        ("cpus", 2),
        ("nodes", 1),
        ("gpus", 1),
        ("cpu_seconds", 300),
        ("queued", 1),
        ("submitted", 6),
    ];
    (subsequence(scales, 0..3), 1..7u32, prop::option::weighted(0.3, 0..7u32)).prop_map(
        |(limits, hard, soft)| {
            let line = |(key, scale): (&str, u32)| match soft {
                Some(soft) => format!(
                    "{key} = {{ soft = {}, hard = {} }}\n",
                    soft.min(hard) * scale,
                    hard * scale
                ),
                None => format!("{key} = {}\n", hard * scale),
            };
            limits.into_iter().map(line).collect()
        },
    )
}

pub fn any_policy() -> impl Strategy<Value = String> {
    let headings = [
        "[user.'*']",
        "[group.'*']",
        "[total]",
        "[partition.b.total]",
        "[[rule]]\npartition = 'a'\nusers = ['*']",
    ];
    (select(&["hold", "hold", "reject"][..]), prop::collection::vec(any_limits(), headings.len()))
        .prop_map(move |(on_limit, limits)| {
            let tables =
                headings.iter().zip(limits).map(|(heading, limits)| format!("{heading}\n{limits}"));
            format!("on_limit = '{on_limit}'\n{}", tables.collect::<String>())
        })
}
