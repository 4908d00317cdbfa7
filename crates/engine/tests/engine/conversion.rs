//! A Maui file and its conversion to TOML decide alike.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use quota_engine::Manner;
use quota_engine::job::{Pending, Rank, State};
use quota_engine::request::Request;
use quota_policy::file::{Texts, parse_toml, to_toml};
use quota_policy::policy::Policy;
use quota_policy::rules::Rules;
use quota_protocol::JobId;

use crate::world::{ALICE, CAROL, World, component, request};

fn maui_line() -> impl Strategy<Value = String> {
    let holders = &[
        "USERCFG[DEFAULT] {}",
        "USERCFG[bob] {}",
        "GROUPCFG[DEFAULT] {}",
        "GROUPCFG[lab] {}",
        "GROUPCFG[others] {}",
        "ACCOUNTCFG[DEFAULT] {}",
        "ACCOUNTCFG[A0] {}",
        "CLASSCFG[batch] {}",
        "CLASSCFG[batch] {}[USER]",
        "CLASSCFG[gpu] {}[USER:alice]",
        "CLASSCFG[batch] {}[USER:bob]",
        "CLASSCFG[gpu] {}[GROUP:others]",
        "CLASSCFG[gpu] {}[ACCT]",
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
    let default_account = (select(&holders[..5]), 0..2)
        .prop_map(|(holder, account)| holder.replace("{}", &format!("ADEF=a{account}")));
    prop_oneof![4 => later, 1 => early, 1 => default_account]
}

fn job() -> impl Strategy<Value = (u32, Request)> {
    (ALICE..=CAROL, select(&["batch", "gpu"]), 1..5u32, 1..40u32).prop_map(
        |(uid, partition, cpus, minutes)| {
            let partitions = [partition.into()].into_iter().collect();
            (uid, Request { partitions, ..request(cpus, minutes) })
        },
    )
}

/// What each job in turn is told, with the policy's file and line left out.
fn verdicts(policy: Policy, jobs: &[(u32, Request)]) -> Vec<Option<String>> {
    let mut world = World::new("");
    world.engine.set_rules(Some(Arc::new(Rules::new(Arc::new(policy)))));
    let submit = |(id, (uid, request)): (u32, &(u32, Request))| {
        let engine = &mut world.engine;
        let mut shape = [component(*uid, request.clone())];
        let account = engine.rules().default_account(engine.identity(*uid).unwrap());
        shape[0].owner.account = account.map(Into::into);
        let manner = Manner { tasks: 1, eligible: true, ..Manner::default() };
        let decision = engine.judge_submission(&shape, manner);
        if !decision.refused {
            let rank = Rank::new(0, 1, None, JobId(id));
            engine
                .set_pending(&shape, Pending { rank, state: State::Ready, tasks: 1, startable: 1 });
        }
        Some(engine.explain(&decision.verdict)?.split(" (quota.").next()?.to_owned())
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
