//! Names in the policy that the name service does not know.

use std::sync::Arc;
use std::time::{Duration, Instant};

use quota_policy::file::parse_toml;
use quota_site::Unresolved;

fn next_lines(unresolved: &mut Unresolved, text: &str) -> Vec<String> {
    let policy = Arc::new(parse_toml("quota.toml", text).unwrap());
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        let lines = unresolved.poll(&policy);
        if !lines.is_empty() {
            return lines;
        }
        assert!(Instant::now() < deadline, "nothing was logged");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn each_unknown_name_is_logged_once() {
    let mut unresolved = Unresolved::default();
    let text = "user.root.jobs = 1\nuser.4000000.jobs = 1\nuser.no-such-user.jobs = 1\n";
    assert_eq!(
        next_lines(&mut unresolved, text),
        ["quota.toml:3: the name service does not know no-such-user, so that name matches nobody"]
    );

    let text = format!("{text}account.a.default_for = ['*', '@root', '@no-such-group']");
    assert_eq!(
        next_lines(&mut unresolved, &text),
        [
            "quota.toml:4: the name service does not know @no-such-group, so that name matches nobody"
        ]
    );
    assert_eq!(unresolved.names().len(), 2);
}
