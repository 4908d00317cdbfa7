//! The file of grants, and the rules and log lines that are made of whatever it accepts.
#![no_main]

use std::sync::Arc;

use quota_policy::limit::Limits;
use quota_policy::rules::Rules;
use quota_protocol::answer::GrantRow;
use quota_protocol::time;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(grants) = quota_site::parse_grants(bytes) else { return };
    assert!(grants.is_sorted_by(|first, next| first.id < next.id));
    let rules = Rules::default().with_grants(Arc::new(grants.into_iter().collect()));
    for grant in rules.grants().all() {
        let line = format!("{grant} until {}", time::show(grant.until));
        assert!(!line.contains(char::is_control), "{line:?}");
        let limits = rules.grants().over(Limits::default(), &grant.holder, grant.area.as_ref());
        assert!(grant.limits.keys().all(|&limit| limits.get(limit).is_some()));
        _ = GrantRow::of(grant);
    }
});
