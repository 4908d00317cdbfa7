//! Random requests, from the options in sbatch(1) that bear on CPUs, nodes, memory, GPUs or time.

use fastrand::Rng;
use quota_sandbox::slurm_version;

use super::sites::Site;
use crate::setting;

/// One in how many requests has one of these options. `#` is a number from 1 to 4.
const CHOICES: &[(u8, &[&str])] = &[
    (2, &["-N1", "-N2", "-N#", "-N#", "-N1-3", "-N2-4", "-N1-4 --use-min-nodes"]),
    (2, &["-n#", "-n#", "-n5", "-n6", "-n8", "-n12", "-n13", "-n20"]),
    (3, &["-c#", "-c#", "-c2", "-c7"]),
    (5, &["--ntasks-per-node=#"]),
    (16, &["--ntasks-per-socket=#"]),
    (16, &["--mincpus=#", "--mincpus=5"]),
    (
        6,
        &[
            "--ntasks-per-core=1",
            "--ntasks-per-core=2",
            "--threads-per-core=1",
            "--threads-per-core=2",
            "--hint=nomultithread",
            "--hint=multithread",
            "--hint=compute_bound",
            "--hint=memory_bound",
        ],
    ),
    (16, &["--sockets-per-node=2", "--cores-per-socket=#", "-B 2:2", "-B 1:2:1"]),
    (16, &["-m block", "-m cyclic", "-m block:block", "-m cyclic:fcyclic", "-m plane=#"]),
    (8, &["--exclusive", "--exclusive", "--exclusive=user", "--oversubscribe"]),
    (20, &["--overcommit"]),
    (20, &["--spread-job", "--contiguous"]),
    (30, &["--core-spec=1", "--thread-spec=1"]),
    (
        2,
        &[
            "--mem=0",
            "--mem=700",
            "--mem=#500",
            "--mem=12G",
            "--mem-per-cpu=#00",
            "--mem-per-cpu=#100",
        ],
    ),
    (20, &["--tmp=500"]),
    (
        12,
        &["-C fast", "-C ib", "-C 'fast&ib'", "-C 'fast|ib'", "-C 'fast*1'", "-C ib --prefer=fast"],
    ),
    (12, &["-w n#", "-w n[1-2]", "-w n[2-4]", "-x n#", "-x n[3-4]"]),
    (2, &["-t#", "-t#0", "-t 1:30", "-t 50 --time-min=10"]),
];

const GPUS: &[&str] = &[
    "--gres=gpu",
    "--gres=gpu:#",
    "--gres=gpu:a100:#",
    "--gres=gpu:t4:1",
    "--gres=gpu:a100:1,gpu:t4:1",
    "--gpus=#",
    "--gpus=6",
    "--gpus=a100:#",
    "--gpus-per-node=#",
    "--gpus=4 --gpus-per-node=2",
    "--gpus-per-task=1",
    "--gpus-per-task=2",
    "--gpus-per-socket=1 --sockets-per-node=2",
    "--gpus-per-socket=2 --sockets-per-node=1",
    "--ntasks-per-gpu=2",
    "--ntasks-per-gpu=# --gpus=2",
];

/// Like `CHOICES`, for a request with GPUs.
const WITH_GPUS: &[(u8, &[&str])] = &[
    (4, &["--cpus-per-gpu=#"]),
    (4, &["--mem-per-gpu=#000"]),
    (12, &["--gres-flags=enforce-binding", "--gres-flags=disable-binding"]),
];

/// Slurm sets the count that an update names, and may leave the others at odds with it.
const COUNT_UPDATES: &[&str] = &[
    "CPUsPerTask=#",
    "CPUsPerTask=#",
    "MinCPUsNode=#",
    "MinCPUsNode=5",
    "NumCPUs=#",
    "NumCPUs=1#",
    "NumCPUs=#-1#",
    "NumTasks=#",
    "NumTasks=7",
    "NumNodes=#",
    "NumNodes=1-#",
    "TasksPerNode=#",
];

/// The other fields of `scontrol update` that bear on a job's size.
const OTHER_UPDATES: &[&str] = &[
    "ReqCores=#",
    "ReqThreads=1",
    "ReqSockets=2",
    "MinMemoryNode=#500",
    "MinMemoryCPU=#100",
    "ReqNodeList=n#",
    "ReqNodeList=n[2-3]",
    "ReqNodeList=",
    "Features=fast",
    "OverSubscribe=no",
    "Contiguous=yes",
    "TimeLimit=#",
    "Gres=gpu:#",
    "TresPerJob=gres:gpu:#",
    "TresPerTask=gres:gpu:1",
    "CpusPerTres=gres:gpu:#",
    "MemPerTres=gres:gpu:#000",
];

/// Comes between a request and each update to it.
pub const THEN: &str = " then ";

/// Requests that are given more than they seem to ask for, and the site where that shows.
pub const TRICKY: &[(&str, &str)] = &[
    ("cores", "-N3 -n6 --gpus-per-task=1 --cpus-per-gpu=1"),
    ("cores", "-N1 -n6 --gpus-per-socket=2 --sockets-per-node=1"),
    ("cores", "-N2 --gres=gpu --hint=compute_bound --gres-flags=enforce-binding"),
    ("cores", "-n13 --hint=compute_bound"),
    ("cpus-threads", "--gpus=1 --cpus-per-gpu=1"),
    ("cores-defaults", "-N2 --mem=4500"),
    ("cores-defaults", "-n13 --mem=700"),
    ("no-memory", "-N1 --gpus-per-task=1 --mem=2500"),
    ("cpus-threads", "-n13 --gpus=2 --ntasks-per-gpu=2"),
    ("cores", "-N1-2 --gpus-per-socket=1 --sockets-per-node=2 --cpus-per-gpu=1"),
    ("cores-defaults", "--spread-job -w n[2-4] --gres=gpu:2 -p gpu"),
    ("sockets", "-N1 -n4"),
    ("sockets", "-N1 -n1 -c4 --gres=gpu"),
    ("sockets", "-n5 --ntasks-per-core=2 --gpus-per-node=3"),
    ("cpus-threads", "-N1 -n3 --gpus=1 --cpus-per-gpu=1"),
    ("cores-defaults", "-n5 --gres=gpu --cpus-per-gpu=3 --mem=1500"),
    ("cpus", "-w n2 --mem-per-cpu=3000 then CPUsPerTask=4 then MinCPUsNode=5"),
    ("cpus", "--gres=gpu --cpus-per-gpu=1 --mem-per-cpu=3000 then CPUsPerTask=4 MinCPUsNode=5"),
    ("cpus", "-n13 --gpus=3 --cpus-per-gpu=2"),
    ("cores", "-n1 -c2 --ntasks-per-node=2 --mincpus=3"),
    ("linear", "-w n4 --mem=0"),
    ("weights", "--gpus=4 -n6"),
    ("weights", "-w n5 --core-spec=0 --mem-per-cpu=1000"),
    ("weights", "-w n5 -c16 --core-spec=0 --mem=0"),
    ("tied-gpus", "--gres=gpu -c2 --ntasks-per-node=3"),
    ("tied-gpus", "--gpus=3 --gres-flags=enforce-binding"),
    ("tree", "-n26"),
    ("tree", "-n3 -c7"),
    ("cpus-defaults", "-p main then Partition=gpu"),
    ("cpus", "-n4 --ntasks-per-socket=1 --mincpus=4"),
    ("cpus-defaults", "-N3 --ntasks-per-gpu=2 --gres-flags=enforce-binding -p gpu"),
    ("cpus-defaults", "-N1-3 -n3 -c7 --gres=gpu:3 --overcommit -p small"),
    ("cpus-threads", "-n40 --gpus=2"),
    ("cpus-threads", "-n1 -w n4 --gpus-per-task=2 --cpus-per-gpu=1 then CPUsPerTask=3"),
    ("one-task-per-core", "-N2 --gres=gpu --cpus-per-gpu=4"),
    ("one-task-per-core", "--gpus=2 --cpus-per-gpu=2 --mem-per-cpu=3100"),
    ("unequal", "--gres=gpu:a100:1,gpu:t4:1 --mem-per-gpu=2000 -p whole"),
];

pub fn random(rng: &mut Rng, site: &Site) -> String {
    let mut options = Vec::new();
    let gpus = rng.u8(..setting("QUOTA_CHARGE_GPUS", 3) as u8) == 0;
    options.extend(rng.choice(GPUS).filter(|_| gpus));
    for (odds, choices) in CHOICES.iter().chain(if gpus { WITH_GPUS } else { &[] }) {
        let clashes = |choice: &&&str| {
            let has = |option| options.iter().any(|it: &&str| it.starts_with(option));
            choice.starts_with("--mem") && has("--mem") || choice.contains("cpus-per") && has("-c")
        };
        let choice = rng.choice(*choices).filter(|choice| !clashes(choice));
        options.extend(choice.filter(|_| rng.u8(..*odds) == 0));
    }
    // The controller of 24.11 crashes on some such requests, with no plugin loaded too.
    if gpus && slurm_version() == (24, 11) {
        options.retain(|option| *option != "--spread-job");
    }
    let mut text = with_numbers(rng, &options.join(" "));
    let mut partition = || site.partitions[rng.usize(..site.partitions.len())].0;
    let [first, second] = [partition(), partition()];
    match rng.u8(..8) {
        0..=2 => {}
        3 if first != second => text += &format!(" -p {first},{second}"),
        _ => text += &format!(" -p {first}"),
    }
    text
}

/// A request and up to three changes to it, made in one update or in several.
pub fn random_updated(rng: &mut Rng, site: &Site) -> String {
    let mut text = random(rng, site);
    for change in 0..rng.u8(1..=3) {
        text += if change == 0 || rng.bool() { THEN } else { " " };
        text += &match rng.u8(..20) {
            0 => format!("Partition={}", site.partitions[rng.usize(..site.partitions.len())].0),
            1..=6 => OTHER_UPDATES[rng.usize(..OTHER_UPDATES.len())].to_owned(),
            _ => COUNT_UPDATES[rng.usize(..COUNT_UPDATES.len())].to_owned(),
        };
    }
    with_numbers(rng, &text)
}

fn with_numbers(rng: &mut Rng, text: &str) -> String {
    text.chars().map(|letter| if letter == '#' { rng.char('1'..='4') } else { letter }).collect()
}
