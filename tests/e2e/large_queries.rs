//! Queries with large answers, and users who ask too much.

use quota_protocol::query::{Query, Selection, Ticket};
use quota_protocol::wire::{self, Page, Unanswered};
use quota_sandbox::{Cluster, User};
use serde_json::Value;

/// One round trip, which `squota` would follow up.
fn send(cluster: &Cluster, user: &User, query: &Query) -> String {
    cluster.write("work/query", &wire::script(query).unwrap());
    user.run("sbatch --test-only query").stderr
}

fn ticket_in(printed: &str) -> Ticket {
    match wire::reply_in::<Value>(printed) {
        Some(Err(Unanswered::Later(ticket))) => ticket,
        reply => panic!("no ticket: {reply:?}"),
    }
}

fn list(user: &User, arguments: &str, field: &str) -> Vec<Value> {
    let printed = user.squota(&format!("{arguments} --json")).succeeded().stdout;
    serde_json::from_str::<Value>(&printed).unwrap()[field].as_array().unwrap().clone()
}

/// Every job is in each of `count` subsets, which all have these limits.
fn subsets(count: usize, limits: &str) -> String {
    let subset = |n| format!("[subset.s{n}]\nwhere = {{ interactive = false }}\n{limits}\n");
    (0..count).map(subset).collect()
}

fn accounts(count: usize) -> Vec<String> {
    (0..count).map(|n| format!("a{n}")).collect()
}

#[test]
fn a_user_with_many_invented_accounts_sees_each_once() {
    let policy = "[account.'*']\nsubmitted = 5\njobs = 1";
    let cluster = Cluster::builder().conf("PrivateData=usage").policy(policy).start();
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    alice.run("seq 200 | xargs -P2 -I{} sbatch --hold -A a{} --wrap true").succeeded();
    bob.sbatch("--hold -A bobs").accepted();

    let usage = Query::Usage(Selection::default());
    ticket_in(&send(&cluster, &alice, &usage));
    assert!(send(&cluster, &bob, &usage).contains("bobs"), "a small answer takes one round trip");
    for (user, arguments, accounts) in [
        (&alice, "", 200),
        (&alice, "--all", 200),
        (&alice, "metrics", 200),
        (&bob, "--all", 1),
        (&cluster.admin(), "metrics", 201),
    ] {
        let rows = list(user, arguments, "limits");
        let counted = rows.iter().filter(|row| row["limit"] == "submitted" && row["used"] == 1);
        assert_eq!((counted.count(), rows.len()), (accounts, 2 * accounts), "squota {arguments}");
    }
}

#[test]
fn many_subsets_and_many_rules_come_whole() {
    let rule =
        |n| format!("[[rule]]\npartition = 'gpu'\nusers = ['{n}']\nnote = 'caf\u{e9} \"{n}\"'\n");
    let rules: String = (20_000..23_000).map(rule).collect();
    let cluster = Cluster::with_policy(&(subsets(200, "user.'*'.jobs = 9") + &rules));
    let alice = cluster.user("alice");
    assert_eq!(list(&alice, "", "limits").len(), 200);
    let rules = list(&alice, "rule list -p gpu", "rules");
    let notes = rules.iter().map(|rule| rule["note"].as_str().unwrap().to_owned());
    assert!(notes.eq((20_000..23_000).map(|n| format!("caf\u{e9} \"{n}\""))));
}

#[test]
fn one_users_uncollected_reports_are_few_and_theirs_alone() {
    let cluster = Cluster::with_policy(&subsets(10, "account.'*'.jobs = 9"));
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    let large = Query::Usage(Selection { accounts: accounts(100), ..Selection::default() });
    let tickets = [(); 8].map(|()| ticket_in(&send(&cluster, &alice, &large)));
    let arguments = format!("-A {}", accounts(100).join(","));
    alice.squota(&arguments).failed().says("you have 8 large reports under way");
    assert_eq!(list(&alice, "-A a1", "limits").len(), 10);
    assert_eq!(list(&bob, &arguments, "limits").len(), 1000);

    let collect = Query::Collect(tickets[0]);
    for other in [&bob, &cluster.admin()] {
        assert!(send(&cluster, other, &collect).contains("no longer has this"));
    }
    let page = || wire::reply_in::<Option<Page>>(&send(&cluster, &alice, &collect)).unwrap();
    assert!(cluster.wait_for("the report is ready", || page().unwrap()).is_last);
    assert_eq!(list(&alice, &arguments, "limits").len(), 1000);
}

#[test]
fn a_user_is_refused_an_answer_that_is_too_large() {
    let cluster = Cluster::with_policy(&subsets(200, "account.'*' = { jobs = 9, cpus = 9 }"));
    let long: Vec<_> = accounts(250).iter().map(|name| format!("{name:x<60}")).collect();
    let alice = cluster.user("alice");
    alice.squota(&format!("-A {}", long.join(","))).failed().says("more than 16 MiB");
    assert_eq!(list(&alice, "-A a1", "limits").len(), 400);
}

#[test]
fn a_user_who_has_used_up_their_share_waits_and_nobody_else_does() {
    // Her rule is long to read and is in every partition, so the list costs all that she has saved.
    let names: Vec<_> = (0..190).map(|n| format!("p{n}")).collect();
    let users: Vec<_> =
        (20_000..25_000).map(|uid| uid.to_string()).chain(["alice".into()]).collect();
    let lines: Vec<_> = names.iter().map(|name| format!("{name} Nodes=ALL Default=YES")).collect();
    let cluster = Cluster::builder()
        .conf("PrivateData=usage")
        .partitions(&lines.iter().map(String::as_str).collect::<Vec<_>>())
        .policy(&format!("[[rule]]\npartition = {names:?}\nusers = {users:?}"))
        .start();
    let alice = cluster.user("alice");
    assert_eq!(list(&alice, "rule list", "rules").len(), 190);
    cluster.wait_until("she is refused", || {
        let printed = alice.squota("rule list").stderr;
        printed.contains("used up your share of the controller; ask again in")
    });
    for other in [cluster.user("bob"), cluster.admin()] {
        assert!(send(&cluster, &other, &Query::Enforces).contains(r#"{"Ok":true}"#));
    }
    alice.sbatch("--hold").accepted();
}
