use crate::{assert_fault, faults, meaning};

const NAME: &str = "quota.json";

#[test]
fn json_has_the_schema_of_toml() {
    let json = r#"{"user": {"*": {"jobs": {"soft": 2, "hard": 4.0}, "cpu_seconds": 1e6}},
        "rule": [{"partition": "gpu", "users": ["AD\\tom", 1007], "memory": "1T"}]}"#;
    let toml = r"user.'*' = { jobs = { soft = 2, hard = 4 }, cpu_seconds = 1_000_000 }
        rule = [{ partition = 'gpu', users = ['AD\tom', '1007'], memory = '1024G' }]";
    assert_eq!(meaning(NAME, &format!("\u{feff}{json}")), meaning("quota.toml", toml));
}

#[test]
fn every_fault_has_its_line() {
    assert_eq!(
        faults(NAME, "{\"total\": {\n\"job\": 1,\n\"cpus\": 1,\n\"cpus\": 2}}"),
        "quota.json:2: unknown key `job`; did you mean `jobs`?\nquota.json:4: duplicate key"
    );
    assert_fault(NAME, "{\"total\": {\n\"jobs\": null}}", "quota.json:2: jobs takes an amount");
    assert_fault(NAME, "{\n\"total\": {\"jobs\": 1", "quota.json:2: EOF");
    assert_fault(NAME, "[]", "expected a table");
}

#[test]
fn what_other_formats_allow_is_named() {
    crate::assert_fault("quota.json", "{\"total\": {\"jobs\": 4},\n}", "remove the comma");
    crate::assert_fault("quota.json", "// limits\n{}", "JSON has no comments");
}
