//! The three readers of history, and a replay of whatever they accept.
#![no_main]

use std::sync::LazyLock;

use quota_policy::file::parse_toml;
use quota_policy::policy::Policy;
use quota_replay::{History, replay, svg_file};

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let text = "on_limit = 'hold'\nuser.'*'.cpus = { soft = 2, hard = 4 }\ntotal.submitted = 3";
    parse_toml("quota.toml", text).unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(history) = History::from_reader("history", bytes, &mut |_| {}) {
        let report = replay(&history, &POLICY, &|_| None, &mut |_| {}).unwrap();
        assert!(report.refused + report.delayed <= report.jobs);
        assert!(!svg_file(&report.charts).contains("NaN"));
    }
});
