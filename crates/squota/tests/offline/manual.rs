use std::process::Command;

use crate::Host;

#[test]
fn the_man_pages_render_cleanly_and_cover_their_subjects() {
    let host = Host::with("quota.toml", "");
    host.squota("generate .").exits(0);
    for (page, subjects) in [
        ("man1/squota.1", ["squota rule set", "--dry-run", "release-all"]),
        ("man5/quota.toml.5", ["cpu_seconds", r"[user.'LAB\tom']", "quota.last-good"]),
    ] {
        let mut groff = Command::new("groff");
        let output =
            groff.args(["-man", "-ww", "-Tascii", "-rHY=0", "-P-cbou"]).arg(host.path(page));
        let output = output.output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        // Lines break, and are padded, differently from one groff to the next.
        let text = String::from_utf8_lossy(&output.stdout)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        assert!(subjects.iter().all(|subject| text.contains(subject)), "{text}");
    }
    assert!(host.read("completions/squota.bash").contains("release-all"));
}
