use fastrand::Rng;

use crate::{read, replay, row, sacct, try_replay};

fn jobs(random: &mut Rng) -> String {
    let job = |id| {
        let (user, submit, cpus) = (random.u32(..6), random.u32(..200), random.u32(1..9));
        let (start, limit) = (submit + random.u32(..3) * random.u32(..20), random.u32(1..40));
        let (end, node) = (start + random.u32(..limit + 3), random.u32(..6));
        format!(
            "{id} u{user} {submit} {start} {end} cpu={cpus},mem={}G Group=g{} Timelimit={limit} NodeList=n[{node}-{}] Partition=p{}",
            random.u32(1..9),
            user % 2,
            node + random.u32(..2),
            id % 2
        )
    };
    (1..150).map(job).collect::<Vec<_>>().join(";")
}

#[test]
fn no_hard_limit_is_passed_and_no_job_is_lost() {
    let limits = [
        ("jobs", 1, ""),
        ("cpus", 4, ""),
        ("nodes", 1, ""),
        ("memory", 4, "G"),
        ("cpu_seconds", 2, "h"),
        ("queued", 1, ""),
        ("submitted", 9, ""),
    ];
    let mut delayed = 0;
    for mut random in (0..100).map(Rng::with_seed) {
        let mut policy =
            format!("on_limit = '{}'\n", ["hold", "hold", "reject"][random.usize(..3)]);
        for scope in ["user.'*'", "group.'*'", "total", "partition.p0.total"] {
            for (limit, step, unit) in limits {
                let soft = step * random.u32(1..4);
                let hard = soft + step * random.u32(..3);
                let bound = format!(
                    "{scope}.{limit} = {{ soft = '{soft}{unit}', hard = '{hard}{unit}' }}\n"
                );
                policy.extend((random.u32(..6) == 0).then_some(bound));
            }
        }
        // The model itself asserts that every job starts or is refused.
        let report = replay(&policy, sacct(&jobs(&mut random)));
        for row in &report.limits {
            assert!(row.peak.as_f64() <= row.hard.as_ref().unwrap().as_f64(), "{policy}{row:?}");
        }
        assert_eq!(report.limits.iter().map(|it| it.delayed).sum::<u64>(), report.delayed);
        assert_eq!(report.limits.iter().map(|it| it.refused).sum::<u64>(), report.refused);
        delayed += report.delayed;
    }
    assert!(delayed > 1000, "the limits hardly bound: {delayed}");
}

#[test]
fn the_real_peak_is_the_least_limit_that_delays_nobody() {
    for mut random in (0..30).map(Rng::with_seed) {
        let history = sacct(&jobs(&mut random));
        let percentiles = replay("", &history).percentiles;
        for limit in ["jobs", "cpus", "nodes"] {
            let peak = percentiles.iter().rfind(|it| it.limit.key() == limit).unwrap().peak;
            let under =
                |most| replay(&format!("on_limit = 'hold'\ntotal.{limit} = {most}"), &history);
            let (enough, less) = (under(peak), under(peak - 1));
            assert_eq!((enough.delayed, row(&enough, "", limit).peak.as_u64()), (0, Some(peak)));
            assert_eq!(row(&less, "", limit).real_peak, Some(peak.into()));
            assert!(less.delayed > 0);
        }
    }
}

/// The fuzzer's seeds, each with a few bytes replaced.
#[test]
fn a_damaged_history_gives_a_report_or_an_error() {
    let seeds: [&[u8]; 3] = [
        include_bytes!("../../../../fuzz/seeds/sacct"),
        include_bytes!("../../../../fuzz/seeds/jobcomp"),
        include_bytes!("../../../../fuzz/seeds/swf"),
    ];
    let pieces = [
        "",
        "0",
        "-1",
        "4294967295",
        "99999999999",
        "1e30",
        "|",
        ",",
        "\"",
        "[",
        " ",
        "\n",
        "\u{e9}",
        "P",
    ];
    let policy = "on_limit = 'hold'\nuser.'*' = { cpus = { soft = 2 }, nodes = 2, cpu_seconds = { soft = 9 }, pe = 9 }";
    let mut replayed = 0;
    for mut random in (0..3000).map(Rng::with_seed) {
        let mut bytes = seeds[random.usize(..3)].to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len() - 3);
            bytes.splice(at..at + random.usize(..3), pieces[random.usize(..pieces.len())].bytes());
        }
        if let Ok(report) = read(&bytes).and_then(|history| try_replay(policy, &history)) {
            assert!(!quota_replay::svg_file(&report.charts).contains("NaN"));
            replayed += 1;
        }
    }
    assert!((300..2700).contains(&replayed), "{replayed}");
}
