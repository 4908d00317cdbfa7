//! Every policy that the manual and the examples show must load, without a warning.

use std::fs;
use std::path::{Path, PathBuf};

use quota_policy::file::{self, Loaded, Texts};

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn files_in(folder: &str, extensions: &[&str]) -> Vec<PathBuf> {
    let paths = fs::read_dir(project(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| extensions.iter().any(|e| path.extension() == Some(e.as_ref()))).collect()
}

fn assert_clean(place: &Path, loaded: Loaded) {
    assert!(loaded.policy.is_ok() && loaded.warnings.is_empty(), "{place:?}: {loaded:#?}");
}

#[test]
fn the_examples_load() {
    let examples = files_in("examples", &["toml", "json", "cfg"]);
    let centres = files_in("examples/centres", &["toml"]);
    assert!(examples.len() >= 3 && centres.len() >= 6);
    for path in [examples, centres].concat() {
        assert_clean(&path, file::load(&path));
    }
}

/// A block is a policy if its fence says `toml`, `cfg` or `json policy`.
#[test]
fn the_policies_in_the_manual_load() {
    let mut found = 0;
    for page in [files_in("docs", &["md"]), files_in(".", &["md"])].concat() {
        for block in fs::read_to_string(&page).unwrap().split("```").skip(1).step_by(2) {
            let (name, text) = match block.split_once('\n') {
                Some(("toml", text)) => ("quota.toml", text),
                Some(("cfg", text)) => ("quota.cfg", text),
                Some(("json policy", text)) => ("quota.json", text),
                _ => continue,
            };
            assert_clean(&page, Texts::single(name, text).load());
            found += 1;
        }
    }
    assert!(found >= 3);
}
