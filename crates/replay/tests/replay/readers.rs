use std::io::Write;

use crate::{read, replay, row, try_replay};

const POLICY: &str = "on_limit = 'hold'\nuser.'*'.cpus = 4";

const SACCT: &str = "\
JobID|JobName|User|Submit|Start|End|State|AllocCPUS
1|a|ann|2026-03-02T10:00:00|2026-03-02T10:00:00|2026-03-02T11:00:00|COMPLETED|4
1.batch|batch||2026-03-02T10:00:00|2026-03-02T10:00:00|2026-03-02T11:00:00|COMPLETED|4
2_1|b|ann|2026-03-02T10:10:00|2026-03-02T10:30:00|Unknown|RUNNING|2
2_[2-9%1]|b|ann|2026-03-02T10:10:00|Unknown|Unknown|PENDING|2
3|c|bob|2026-03-02T10:20:00|None|2026-03-02T10:21:00|CANCELLED by 1001|1
4|d|bob|2026-03-02T10:20:00|[masked]|[masked]|COMPLETED|1
";

fn json(history: impl AsRef<[u8]>) -> String {
    serde_json::to_string(&replay(POLICY, history)).unwrap()
}

#[track_caller]
fn fails(history: impl AsRef<[u8]>, cause: &str) {
    let error = read(history).map(drop).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn rows_that_are_no_run_of_a_job_are_counted() {
    let report = replay(POLICY, SACCT);
    assert_eq!([report.jobs, report.still_running, report.added_wait.longest], [2, 1, 1800]);
    let left_out: Vec<_> = report.left_out.into_iter().collect();
    assert_eq!(left_out, [("job steps", 1), ("never started", 2), ("start or end unknown", 1)]);
    let twice = replay(POLICY, SACCT.repeat(2));
    assert_eq!([twice.jobs, twice.left_out["listed twice"]], [2, 2]);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let each_line =
        |edit: fn(&str) -> String| SACCT.lines().map(|it| edit(it) + "\n").collect::<String>();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(SACCT.as_bytes()).unwrap();
    assert_eq!(json(gzip.finish().unwrap()), json(SACCT));
    let utf16 =
        format!("\u{feff}{SACCT}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    assert_eq!(json(utf16), json(SACCT));
    for text in [
        format!("\u{feff}{}", SACCT.replace('\n', "\r\n")),
        format!("Jobs of March,,,\n\n{}\n,,,,,,,\n", SACCT.replace('|', ",")),
        format!("$ sacct -P -o JobID,User,Submit,Start,End\n{SACCT}"),
        SACCT.replace('|', ";"),
        SACCT.replace('|', "\t").replace("2T1", "2 1"),
        SACCT.replace("|a|", "|\"a | b||"),
        each_line(|line| format!("{line}|")),
        each_line(|line| {
            format!("\"{}\"", line.replace('|', "\",\"").replace("\"a\"", "\"a,\"\"b\""))
        }),
        each_line(|line| line.rsplit('|').collect::<Vec<_>>().join("|")),
    ] {
        assert_eq!(json(&text), json(SACCT), "{text}");
    }
}

#[test]
fn a_fault_has_its_line_and_cause() {
    fails(SACCT.replace("|Start|", "|Begin|"), "jobs:1: the column Start is missing; `sacct -aDP");
    fails(
        SACCT.replace("2026-03-02T10:10:00", "02/03/2026 10:10"),
        "jobs:4: Submit is `02/03/2026 10:10`",
    );
    fails(SACCT.replace("|RUNNING|2", "|RUNNING|\x1b[2J"), "jobs:4: AllocCPUS is `\\u{1b}[2J`");
    fails(&SACCT[..SACCT.len() - 9], "jobs:7: the line has 7 fields and the header has 8");
    fails(SACCT.replace('|', "   "), "table for people");
    fails(SACCT.split_once('\n').unwrap().1, "with its header line");
    fails(SACCT.replace('\n', "\r"), "carriage return");
    fails("", "no jobs");
    fails(SACCT.replace("JobName", "Cluster"), "jobs:3: this job is of a second cluster");
    fails([0x1f, 0x8b, 8, 0], "cannot read jobs");
    let between = "JobID|JobName|User|Comment|Submit|Start|End|NCPUS\n1|a|b|ann|c|1800000000|1800000000|1800000001|1";
    fails(between, "jobs:2: the line has 9 fields and the header has 8, and it is unclear");
    let error = try_replay("user.'*'.gpus = 1", &read(SACCT).unwrap()).unwrap_err().to_string();
    assert!(error.contains("needs the column AllocTRES"), "{error}");
}

#[test]
fn a_completion_log_may_have_anything_in_a_name() {
    let line = "JobId=7 UserId=ann(1001) GroupId=domain users(100) Name=a JobState=x b JobState=COMPLETED \
        Partition=batch TimeLimit=60 StartTime=2026-03-02T10:00:00 EndTime=2026-03-02T10:30:00 NodeList=n[1-2] \
        NodeCnt=2 ProcCnt=4 WorkDir=/my jobs ReservationName= Tres=cpu=3,mem=1G,node=2 Account= QOS= WcKey= \
        Cluster=unknown SubmitTime=2026-03-02T09:00:00 EligibleTime=unknown DerivedExitCode=0:0 ExitCode=0:0 \n";
    assert_eq!(row(&replay("group.100.cpus = 9", line), "domain users", "cpus").peak, 4.into());
    fails(format!("{line}{}", &line[..200]), "jobs:2: ");
    let of = |cluster| line.replace("Cluster=unknown", &format!("Cluster={cluster}"));
    fails(["a", "unknown", "b"].map(of).concat(), "jobs:3: this job is of a second cluster, b");
}

#[test]
fn a_workload_log_has_numbers_for_names() {
    let log = "; UnixStartTime: 1000000000\n; MaxNodes: 8\n; MaxProcs: 16\n\
        1  0 5 100 4 99.5 -1 4 600 1024 1 7 3 -1 1 1 -1 -1\n\
        2 10 0 100 2   -1 -1 2 600   -1 0 7 3 -1 1 1 -1 -1\n\
        3 20 9  -1 -1  -1 -1 2 600   -1 5 7 3 -1 1 1 -1 -1\n";
    let report = replay("on_limit = 'hold'\nuser.7.nodes = 2\ngroup.3.memory = '1G'", log);
    assert_eq!([report.jobs, report.from, report.added_wait.total], [2, 1_000_000_005, 95]);
    assert_eq!(
        (&row(&report, "3", "memory").peak, report.left_out["never started"]),
        (&4.into(), 1)
    );
    fails(format!("{log}4 30 0 1"), "jobs:7: the line has 4 fields");
}
