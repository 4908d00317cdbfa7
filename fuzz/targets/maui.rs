#![no_main]

mod loading;

libfuzzer_sys::fuzz_target!(|text: &str| loading::check("quota.cfg", text));
