//! `--array` and `--constraint`. GRES strings go to Slurm's own parser.
#![no_main]

use quota_policy::array::{measure, with_throttle};
use quota_policy::charge::constraint::Constraint;

const MAX_ARRAY_SIZE: u32 = 1001;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(size) = measure(text, MAX_ARRAY_SIZE) {
        assert!((1..=MAX_ARRAY_SIZE).contains(&size.tasks));
        let throttled = measure(&with_throttle(text, 7), MAX_ARRAY_SIZE).unwrap();
        assert_eq!((throttled.tasks, throttled.throttle), (size.tasks, 7));
    }
    let constraint = Constraint::new(text);
    let features = ["a", "b"].map(String::from);
    assert!(constraint.allows(&features) || !constraint.allows(&features[..1]));
    assert!(constraint.counted_nodes() == 0 || !constraint.is_plain());
});
