use quota_policy::file::{Texts, parse_toml, to_toml};

/// Any text gives faults that can be shown, or a policy that survives conversion to TOML.
pub fn check(name: &str, text: &str) {
    let loaded = Texts::single(name, text).load();
    let faults = loaded.policy.as_ref().err().into_iter().flat_map(|faults| &faults.0);
    for fault in faults.chain(&loaded.warnings) {
        assert!(!fault.to_string().contains('\n'));
        assert_eq!(fault.place.line().is_some(), fault.place.column().is_some());
    }
    if let Ok(policy) = loaded.policy {
        let toml = to_toml(&policy);
        let again = parse_toml("quota.toml", &toml).unwrap();
        assert_eq!(to_toml(&again), toml);
        assert!(again.named_groups.iter().eq(&policy.named_groups));
    }
}
