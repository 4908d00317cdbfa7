//! `--array` and `--constraint`. GRES strings go to Slurm's own parser.
#![no_main]

use quota_engine::array::count_tasks;
use quota_engine::constraint::Constraint;

const MAX_ARRAY_SIZE: u32 = 1001;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(tasks) = count_tasks(text, MAX_ARRAY_SIZE) {
        assert!((1..=MAX_ARRAY_SIZE).contains(&tasks));
    }
    let constraint = Constraint::new(text);
    let features = ["a", "b"].map(String::from);
    assert!(constraint.allows(&features) || !constraint.allows(&features[..1]));
});
