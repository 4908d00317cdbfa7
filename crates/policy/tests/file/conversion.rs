//! A Maui file and its conversion to TOML decide alike.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use quota_policy::cluster::{Capacity, Cluster, NodeKind, Partition};
use quota_policy::engine::Engine;
use quota_policy::file::{Texts, parse_toml, to_toml};
use quota_policy::identity::{Identity, Named};
use quota_policy::job::{Family, Job, Owner, Pending, Phase};
use quota_policy::policy::Policy;
use quota_policy::request::{Memory, Request, Time};
use quota_policy::rules::Rules;

fn maui_line() -> impl Strategy<Value = String> {
    let holders = &[
        "USERCFG[DEFAULT] {}",
        "USERCFG[u.1] {}",
        "GROUPCFG[DEFAULT] {}",
        "GROUPCFG[g0] {}",
        "GROUPCFG[g1] {}",
        "ACCOUNTCFG[DEFAULT] {}",
        "ACCOUNTCFG[A0] {}",
        "CLASSCFG[p0] {}",
        "CLASSCFG[p0] {}[USER]",
        "CLASSCFG[p1] {}[USER:u.0]",
        "CLASSCFG[p0] {}[USER:u.1]",
        "CLASSCFG[p1] {}[GROUP:g1]",
        "CLASSCFG[p1] {}[ACCT]",
    ];
    let limits = &[
        ("MAXJOB", 1.0),
        ("MAXPROC", 3.0),
        ("MAXNODE", 1.0),
        ("MAXPS", 1800.0),
        ("MAXPE", 2.25),
        ("MAXIJOB", 1.0),
        ("MAXMEM", 1536.0),
    ];
    let later = (select(holders), select(limits), 0..4, -1..6).prop_map(
        |(holder, (limit, unit), soft, hard): (&str, _, i32, i32)| {
            let amount = |count: i32| if count < 0 { -1.0 } else { f64::from(count) * unit };
            let soft = if hard > 0 { soft.min(hard) } else { soft };
            format!("{}={},{}", holder.replace("{}", limit), amount(soft), amount(hard))
        },
    );
    let early =
        (select(&["JOB", "PROC", "NODE", "PE"]), select(&["USER", "GROUP", "ACCOUNT"]), 2..9)
            .prop_map(|(what, who, hard)| {
                let name = format!("MAX{what}PER{who}");
                format!("{name}POLICY ON {name}COUNT {hard} S{name}COUNT 2")
            });
    prop_oneof![4 => later, 1 => early]
}

fn job() -> impl Strategy<Value = Job> {
    (0..3u32, 0..2, 0..2, 1..5u32, 1..40u32).prop_map(
        |(uid, account, partition, tasks, minutes)| {
            let account = Some(format!("a{account}").into());
            Job {
                id: 0,
                submitted: 0,
                owner: Arc::new(Owner { uid, gid: 9, account, account_verified: false }),
                request: Arc::new(Request {
                    partitions: [format!("p{partition}").into()].into_iter().collect(),
                    tasks,
                    memory: Some(Memory::PerCpu(512)),
                    time: Time::Minutes(minutes),
                    ..Request::default()
                }),
                phase: Phase::Pending(Pending::default()),
                family: Family::Single,
                controls: Default::default(),
                shown: None,
            }
        },
    )
}

/// What each job in turn is told, with the policy's file and line left out.
fn verdicts(policy: Policy, jobs: &[Job]) -> Vec<Option<String>> {
    let capacity = Capacity { cpus: 8, memory: 8000, gpus: 0 };
    let node = NodeKind { capacity, cpus_per_core: 1, sockets: 1, ..NodeKind::default() };
    let mut cluster = Cluster::default();
    (0..2).for_each(|_| cluster.add_node(Some(&node)));
    for name in ["p0", "p1"] {
        let partition = Partition {
            nodes: vec![0, 1],
            starts_jobs: true,
            allocates_memory: true,
            ..Partition::default()
        };
        cluster.add_partition(name, partition);
    }
    let mut engine = Engine::default();
    engine.set_cluster(cluster);
    engine.set_usable_nodes(vec![true; 2], &[]);
    engine.set_rules(Arc::new(Rules::new(Arc::new(policy))));
    engine.set_identities((0..3).map(|id| {
        let groups = [9, 0, 1].map(|id| Named { id, name: format!("g{id}") });
        let user = Named { id, name: format!("u.{id}") };
        Arc::new(Identity { user, groups: groups[..=id as usize].to_vec() })
    }));
    let submit = |(id, job): (u32, &Job)| {
        let job = Job { id, ..job.clone() };
        let decision = engine.judge_submission(std::slice::from_ref(&job), &[]);
        if decision.verdict.admits() {
            engine.observe(decision.grants[0].order(id).applied_to(job));
        }
        let words = engine.explain(&decision.verdict)?;
        Some(words.split(" (quota.").next()?.to_owned())
    };
    (1..).zip(jobs).map(submit).collect()
}

fn maui(text: &str) -> Policy {
    Texts::single("quota.cfg", text).load().policy.unwrap()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_converted_policy_gives_the_same_verdicts(
        lines in prop::collection::vec(maui_line(), 0..10),
        jobs in prop::collection::vec(job(), 25),
    ) {
        // The last line ensures that there are refusals to compare.
        let source = maui(&(lines.join("\n") + "\nUSERCFG[DEFAULT] MAXJOB=4"));
        let converted = parse_toml("quota.toml", &to_toml(&source)).unwrap();
        let expected = verdicts(source, &jobs);
        prop_assume!(expected.iter().any(Option::is_some));
        prop_assert_eq!(verdicts(converted, &jobs), expected);
    }
}
