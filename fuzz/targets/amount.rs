#![no_main]

use quota_policy::file::amount::parse;
use quota_policy::limit::Limit;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for limit in [Limit::Jobs, Limit::CpuSeconds, Limit::Pe, Limit::Memory] {
        if let Ok(Some(amount)) = parse(limit, text) {
            assert_eq!(parse(limit, &limit.show(amount)), Ok(Some(amount)));
        }
    }
});
