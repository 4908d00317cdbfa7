use crate::Host;

#[test]
fn a_maui_file_converts_and_what_is_left_out_becomes_a_comment() {
    let host = Host::with("maui.cfg", "SERVERHOST a\nUSERCFG[DEFAULT] MAXJOB=2,8 MAXWC=1:00:00\n");
    let run = host.squota("convert maui.cfg").exits(0);
    let run = run
        .says("# For Maui's behaviour, write on_limit = \"hold\".")
        .says("[user.\"*\"]\njobs = { soft = 2, hard = 8 }\n")
        .says(
            "# maui.cfg:2: MAXWC is not enforced\n#   USERCFG[DEFAULT] MAXJOB=2,8 MAXWC=1:00:00\n",
        );

    std::fs::write(host.path("quota.toml"), run.stdout).unwrap();
    host.squota("check").exits(0).says("valid TOML, 1 limit, 0 rules, 0 warnings");
}

#[test]
fn a_faulty_file_converts_to_nothing() {
    let run = Host::with("maui.cfg", "USERCFG[a] MAXJOB=8,2").squota("convert maui.cfg");
    assert_eq!(run.exits(1).says("soft limit 8 is above").stdout, "");
}
