use std::fs;

use quota_policy::file::{self, Texts};
use quota_policy::identity::{Identity, Named};
use quota_policy::limit::Limit;
use quota_policy::rules::Rules;

use crate::{assert_fault, meaning};

const NAME: &str = "quota.cfg";

fn warnings(text: &str) -> Vec<String> {
    let loaded = Texts::single(NAME, text).load();
    loaded.policy.unwrap();
    loaded.warnings.iter().map(ToString::to_string).collect()
}

#[test]
fn all_54_early_parameters_work_on_one_line_with_a_remark() {
    let limits = ["jobs", "cpus", "nodes", "cpu_seconds", "queued", "pe"];
    for (what, key) in ["JOB", "PROC", "NODE", "PROCSECOND", "JOBQUEUED", "PE"].iter().zip(limits) {
        for who in ["user", "group", "account"] {
            let name = format!("MAX{what}PER{}", who.to_uppercase());
            let line =
                format!("{name}POLICY ON {name}COUNT 16 S{name}COUNT 8 (8 PE's, or 16 (idle).)");
            let expected = format!("[{who}.\"*\"] {key} = {{ soft = 8, hard = 16 }}");
            assert_eq!(meaning(NAME, &line), expected);
            assert_eq!(warnings(&line), [""; 0]);
        }
    }
}

#[test]
fn each_way_of_typing_a_limit_means_the_same() {
    for text in [
        "USERCFG[DEFAULT] MAXJOB=2,10",
        "\u{feff}\t usercfg[default]\tmaxjob = 2, 010 # at most\r\n",
        "USERCFG [ DEFAULT ] MAXJOB 2 , 10",
        "USERCFG[DEFAULT] QLIST= MAXJOB=2,10 FSTARGET=20",
        "USERCFG[DEFAULT] PRIORITY=1 \\\r\n# MAXPROC=1 \\\r\n  MAXJOB=2,10",
        "USERCFG[DEFAULT] MAXJOB=99\nUSERCFG[DEFAULT] MAXJOB=2,10",
        "MAXJOBPERUSERPOLICY[0]=true\nSMAXJOBPERUSERCOUNT[0] 2\nMaxJobPerUserCount = 10",
        "LOGLEVEL 3 MAXJOBPERUSERCOUNT 10 SMAXJOBPERUSERCOUNT 2 MAXJOBPERUSERPOLICY YES",
        "USERCFG[DEFAULT] MAXJOB=2,10\nMAXJOBPERUSERPOLICY 1 MAXJOBPERUSERCOUNT 99",
        "#include the new nodes later\nUSERCFG[DEFAULT] MAXJOB=2,10",
    ] {
        assert_eq!(meaning(NAME, text), "[user.\"*\"] jobs = { soft = 2, hard = 10 }", "{text}");
        assert_eq!(warnings(text), [""; 0], "{text}");
    }
}

#[test]
fn values_follow_mauis_conventions() {
    for (attributes, expected) in [
        ("MAXJOB=-1 MAXPROC=0", "jobs = \"unlimited\""),
        ("MAXJOB=4,0 MAXPROC=0,8 MAXNODE=3,3", "jobs = 4 cpus = 8 nodes = 3"),
        ("MAXJOB=4,-1", "jobs = { soft = 4 }"),
        ("MAXPS=72:00:00 MAXPE=1.5 MAXIJOB=3", "cpu_seconds = \"72h\" pe = 1.5 queued = 3"),
        ("MAXMEM=2048,4gb", "memory = { soft = \"2G\", hard = \"4G\" }"),
        ("MAXPS=5000000000", "cpu_seconds = 5000000000"),
    ] {
        let text = format!("ACCOUNTCFG[Lab] {attributes}");
        assert_eq!(meaning(NAME, &text), format!("[account.lab] {expected}"));
    }
    let lone_soft = "MAXPEPERGROUPPOLICY ON SMAXPEPERGROUPCOUNT 8";
    assert_eq!(meaning(NAME, lone_soft), "[group.\"*\"] pe = 8");
}

#[test]
fn a_class_becomes_rules_that_lock_nobody_out() {
    assert_eq!(
        meaning(
            NAME,
            "CLASSCFG[c] MAXPROC[USER:x]=8 MAXJOB=9\nCLASSCFG[c] MAXJOBPERUSER=2 MAXPROC[USER]=4"
        ),
        "[partition.c.total] jobs = 9 \
         [[rule]] partition = \"c\" users = [\"*\"] jobs = 2 cpus = 4 \
         [[rule]] partition = \"c\" users = [\"x\"] jobs = 2 cpus = 8"
    );
    assert_eq!(
        meaning(NAME, "ONLIMIT hold\nCLASSCFG[c] MAXNODE[USER:x]=1 MAXJOB[GROUP:g]=3"),
        "on_limit = \"hold\" [partition.c.group.g] jobs = 3 [[rule]] partition = \"c\" users = [\"*\"] \
         [[rule]] partition = \"c\" users = [\"x\"] nodes = 1"
    );
}

#[test]
fn what_is_not_a_limit_is_skipped_quietly() {
    let text = "SERVERHOST max01\nADMIN1 root max\nRMCFG[base] TYPE=PBS\nLOGFILEMAXSIZE 1000\n\
        SRMAXTIME[x] 1:00:00\nSRCFG[x] MAXTIME=1:00\nUSERCFG[max] FSTARGET=20+ QDEF=maxjob\n\
        NODEMAXLOAD 4\nQOSCFG[hi] PRIORITY=9 FLAGS=PREEMPTOR\nMAXSLEEPITERATION 3";
    assert_eq!(meaning(NAME, text), "");
    assert_eq!(warnings(text), [""; 0]);
}

#[test]
fn a_qos_and_wall_limits_are_read() {
    let text = "QOSCFG[Debug] MAXJOB=8 MAXJOB[USER]=1\nCLASSCFG[short] MAX.WCLIMIT=1:00:00\n\
                SYSTEMMAXJOBWALLTIME 2:00:00:00";
    assert_eq!(
        meaning(NAME, text),
        r#"[job] time = "2d" [qos.debug.user."*"] jobs = 1 [qos.debug.total] jobs = 8 [partition.short.job] time = "1h""#
    );
    assert_eq!(warnings(text), Vec::<String>::new());
}

#[test]
fn no_limit_is_skipped_in_silence() {
    for (line, expected) in [
        ("USERCFG[a] MAXWC=1:00:00", "MAXWC is not enforced"),
        ("USERCFG[a] MAXIPROC=4", "MAXIPROC is not enforced"),
        ("USERCFG[a] MAXNODES=40,40", "did you mean MAXNODE?"),
        ("USERCFG[a] MXJOB=4", "did you mean MAXJOB?"),
        ("USERCFG[a] MAXJOB[CLASS:b]=4", "MAXJOB[CLASS:b] is not enforced"),
        ("USRCFG[a] MAXJOB=4", "did you mean USERCFG?"),
        ("MAXJOBSPERUSERCOUNT 4", "did you mean MAXJOBPERUSERCOUNT?"),
        ("MAXJOBPERUSERCOUNT 4", "its POLICY is not ON"),
        ("MAXJOBPERUSERPOLICY OFF SMAXJOBPERUSERCOUNT 4", "its POLICY is not ON"),
        ("MAXJOBPERUSERPOLICY ON", "it has no COUNT"),
        ("MAXJOB=4", "limits are read from USERCFG"),
        ("CLASSCFG[DEFAULT] MAXJOB=4", "a named CLASSCFG"),
        ("CLASSCFG[c] MAX.PROC=4", "MAX.PROC is not enforced"),
        ("NODECFG[n1] MAXJOB 4", "MAXJOB is not enforced"),
        ("QOSCFG[hi] OMAXJOB=9", "OMAXJOB is not enforced"),
        ("QOSCFG[hi] FLAGS=PREEMPTOR:IGNMAXJOB", "does not override"),
        ("SYSTEMMAXPROCPERJOB 64", "is not enforced"),
        ("USERCFG[a] PLIST=one:two", "PLIST is not enforced"),
        ("SYSCFG plist one&", "plist is not enforced"),
        ("USERCFG[a] ALIST=phys,chem", "ALIST is not enforced"),
        ("GROUPCFG[g] QLIST=hi QDEF=hi", "QLIST is not enforced"),
        ("QOSCFG[hi] ADEF=phys", "read from USERCFG and GROUPCFG"),
        ("USERCFG[a] ADEF=*", "ADEF is not applied"),
        ("#include more.cfg", "write #INCLUDE in capitals"),
        ("# An #INCLUDE line adds a file", "cannot be read"),
    ] {
        let text = format!("LOGLEVEL 3\n{line}");
        assert_eq!(meaning(NAME, &text), "");
        let first = warnings(&text).into_iter().next().expect(line);
        assert!(first.starts_with("quota.cfg:2: ") && first.contains(expected), "{line}: {first}");
    }
}

#[test]
fn what_is_ambiguous_is_a_fault() {
    for (text, cause) in [
        ("\nUSERCFG[a] MAXJOB=8,2", "quota.cfg:2: the soft limit 8 is above the hard limit 2"),
        (
            "MAXPEPERUSERPOLICY ON\nMAXPEPERUSERCOUNT 1\nSMAXPEPERUSERCOUNT 2",
            "quota.cfg:2: the soft",
        ),
        ("MAXJOBPERUSERPOLICY maybe", "is ON or OFF"),
        ("MAXJOBPERUSERCOUNT", "lacks a value"),
        ("MAXJOBPERUSERCOUNT 20,000", "follows the value"),
        ("USERCFG[a] MAXPS=20,000", "not thousands"),
        ("USERCFG[a] MAXJOB=4 8", "`8` follows the value"),
        ("USERCFG[a] MAXMEM=4 GB", "`GB` follows the value"),
        ("USERCFG[a] MAXJOB=four", "a whole number"),
        ("USERCFG[a,b] MAXJOB=4", "holds a comma"),
        ("USERCFG[a MAXJOB=4", "not closed"),
        ("USERCFG[a] (lab MAXJOB=4", "not closed"),
        (&format!("USERCFG[{}] MAXJOB=4", "a".repeat(300)), "longer than 255 bytes"),
        ("USERCFG MAXJOB=4", "lacks a name"),
        ("ONLIMIT HOLT", "did you mean `HOLD`?"),
        ("4 jobs each", "not a Maui parameter"),
        ("# limits\rUSERCFG[a] MAXJOB=4\r", "carriage return"),
    ] {
        assert_fault(NAME, text, cause);
    }
}

/// Where the limit on `a`'s jobs comes from.
fn winner(files: &[(&str, &str)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let texts = file::load(&folder.path().join(NAME)).texts;
    drop(folder);
    texts.load().policy.unwrap().cluster.users.named["a"]
        .get(Limit::Jobs)
        .unwrap()
        .origin
        .to_string()
}

#[test]
fn an_included_file_comes_after_the_end_so_its_values_win() {
    const LIMIT: &str = "USERCFG[a] MAXJOB=1";
    for (line, expected) in [
        ("#INCLUDE more.cfg", "more.cfg:1"),
        ("LOGLEVEL 3 #INCLUDE \"more.cfg\" # users", "more.cfg:1"),
        ("##INCLUDE more.cfg", "more.cfg:1"),
        ("#INCLUDE more.cfg\n#INCLUDE last.cfg", "last.cfg:1"),
        ("#INCLUDE nests.cfg\n#INCLUDE more.cfg", "last.cfg:1"),
        ("#include more.cfg", "quota.cfg:2"),
        ("# INCLUDE more.cfg", "quota.cfg:2"),
        ("#INCLUDED more.cfg", "quota.cfg:2"),
    ] {
        let root = format!("{line}\n{LIMIT}");
        let nests = format!("#INCLUDE last.cfg\n{LIMIT}");
        let files =
            [(NAME, &*root), ("more.cfg", LIMIT), ("last.cfg", LIMIT), ("nests.cfg", &nests)];
        assert_eq!(winner(&files), expected, "{line}");
    }
}

#[test]
fn a_default_account_is_the_users_then_the_groups_then_everyones() {
    let text = "GROUPCFG[DEFAULT] ADEF=unused\nUSERCFG[DEFAULT] ADEF=misc\nGROUPCFG[lab] ADEF Lab\n\
        USERCFG[ann] ADEF=old\nUSERCFG[ann] adef=phys MAXJOB=2\nUSERCFG[bob] ADEF= MAXJOB=2\n\
        ACCOUNTCFG[phys] MAXJOB=1";
    assert_eq!(warnings(text), [""; 0]);
    let maui = Texts::single(NAME, text).load().policy.unwrap();
    let converted = file::parse_toml("quota.toml", &file::to_toml(&maui)).unwrap();
    for rules in [maui, converted].map(|policy| Rules::new(policy.into())) {
        for (user, group, account) in
            [("ann", "lab", "phys"), ("bob", "lab", "lab"), ("cy", "x", "misc")]
        {
            let [user, group] = [user, group].map(|name| Named { id: 7, name: name.into() });
            let identity = Identity { user, groups: vec![group] };
            assert_eq!(rules.default_account(&identity), Some(account));
        }
        assert!(rules.policy().members.is_empty(), "a default shuts nobody out of an account");
    }
}

#[test]
fn an_include_that_loops_or_is_missing_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("d")).unwrap();
    let root = folder.path().join(NAME);
    for (text, cause) in [
        ("#INCLUDE ./quota.cfg", "quota.cfg:1: `./quota.cfg` includes itself"),
        (&"#INCLUDE d/../quota.cfg\n".repeat(50), "in a loop"),
        ("#INCLUDE gone.cfg", "quota.cfg:1: `gone.cfg` cannot be read"),
        ("#INCLUDE d", "not a regular file"),
    ] {
        fs::write(&root, text).unwrap();
        let found = file::load(&root).policy.unwrap_err().to_string();
        assert!(found.contains(cause) && !found.contains('\n'), "{found}");
    }
}
