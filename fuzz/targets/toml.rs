#![no_main]

mod loading;

libfuzzer_sys::fuzz_target!(|text: &str| {
    loading::check(if text.starts_with('{') { "quota.json" } else { "quota.toml" }, text);
});
