//! The ways to configure Slurm that change what a job is given.

pub struct Site {
    pub name: &'static str,
    pub select: (&'static str, &'static str),
    pub conf: &'static str,
    /// A name in Slurm's folder, and its text.
    pub file: Option<(&'static str, &'static str)>,
    pub nodes: &'static [(usize, &'static str)],
    /// Name and settings. The first is the default.
    pub partitions: &'static [(&'static str, &'static str)],
}

const FLAT: &str = "Sockets=2 CoresPerSocket=4 ThreadsPerCore=1 RealMemory=16000 TmpDisk=1000 \
                    Gres=gpu:a100:4 Features=fast,ib";
const THREADED: &str = "Sockets=2 CoresPerSocket=3 ThreadsPerCore=2 RealMemory=16000 TmpDisk=1000 \
                        Gres=gpu:a100:4 Features=fast,ib";
const UNEQUAL: &[(usize, &str)] = &[
    (2, "Sockets=1 CoresPerSocket=4 ThreadsPerCore=1 RealMemory=6000 Features=ib"),
    (1, "Sockets=2 CoresPerSocket=2 ThreadsPerCore=4 RealMemory=9000 Gres=gpu:t4:2 Features=fast"),
    (
        1,
        "Sockets=2 CoresPerSocket=3 ThreadsPerCore=2 RealMemory=32000 MemSpecLimit=1000 \
         TmpDisk=1000 Gres=gpu:a100:3,gpu:t4:1 Features=fast,ib",
    ),
];
const WEIGHTED: &[(usize, &str)] = &[
    (1, "Sockets=1 CoresPerSocket=4 RealMemory=6000 Features=ib Weight=1"),
    (2, "Sockets=2 CoresPerSocket=6 RealMemory=9000 Gres=gpu:a100:1 Features=fast Weight=5"),
    (1, "Sockets=2 CoresPerSocket=4 RealMemory=32000 Gres=gpu:a100:4 Features=fast,ib Weight=10"),
    (1, "Sockets=2 CoresPerSocket=8 RealMemory=64000 CoreSpecCount=2 Features=ib Weight=20"),
];

/// For the five nodes of `WEIGHTED`.
const TOPOLOGY: &str = "SwitchName=odd Nodes=n[1,3,5]\nSwitchName=even Nodes=n[2,4]\n\
                            SwitchName=top Switches=odd,even\n";

/// For nodes that are `FLAT`.
const TIED_GPUS: &str = "Name=gpu Type=a100 File=$D/dev/gpu[0-1] Cores=0-3\n\
                         Name=gpu Type=a100 File=$D/dev/gpu[2-3] Cores=4-7\n";

const PLAIN: &[(&str, &str)] = &[("main", "MaxTime=600")];
const VARIED: &[(&str, &str)] = &[
    ("main", "DefaultTime=30 MaxTime=600"),
    ("whole", "MaxTime=120 OverSubscribe=EXCLUSIVE"),
    ("wide", "MaxTime=90 MinNodes=2 MaxNodes=3"),
    ("slim", "MaxTime=600 MaxCPUsPerNode=6 DefMemPerNode=3000"),
];
const WITH_DEFAULTS: &[(&str, &str)] = &[
    ("main", "MaxTime=600 DefMemPerCPU=500 MaxMemPerCPU=1000"),
    ("gpu", "DefaultTime=20 MaxTime=600 DefCpuPerGPU=2 DefMemPerGPU=1500"),
    ("small", "MaxTime=60 MaxMemPerNode=8000"),
];

const fn site(
    name: &'static str,
    parameters: &'static str,
    nodes: &'static [(usize, &'static str)],
    partitions: &'static [(&'static str, &'static str)],
) -> Site {
    Site { name, select: ("cons_tres", parameters), conf: "", file: None, nodes, partitions }
}

pub const SITES: [Site; 14] = [
    site("cpus", "CR_CPU_Memory", &[(4, FLAT)], VARIED),
    site("cpus-threads", "CR_CPU_Memory", &[(4, THREADED)], PLAIN),
    site("cpus-defaults", "CR_CPU_Memory", &[(4, FLAT)], WITH_DEFAULTS),
    site("cores", "CR_Core_Memory", &[(4, THREADED)], VARIED),
    site("cores-defaults", "CR_Core_Memory", &[(4, THREADED)], WITH_DEFAULTS),
    site("one-task-per-core", "CR_Core_Memory,CR_ONE_TASK_PER_CORE", &[(4, THREADED)], PLAIN),
    site("sockets", "CR_Socket_Memory", &[(4, THREADED)], PLAIN),
    site("unequal", "CR_Core_Memory", UNEQUAL, VARIED),
    Site {
        conf: "DefMemPerCPU=\nAllowSpecResourcesUsage=YES",
        ..site("no-memory", "CR_Core", &[(4, THREADED)], WITH_DEFAULTS)
    },
    Site { conf: "DefMemPerCPU=", ..site("all-memory", "CR_CPU_Memory", UNEQUAL, PLAIN) },
    Site { select: ("linear", "CR_Memory"), ..site("linear", "", UNEQUAL, PLAIN) },
    Site {
        conf: "AllowSpecResourcesUsage=YES",
        ..site("weights", "CR_Core_Memory", WEIGHTED, PLAIN)
    },
    Site {
        conf: "TopologyPlugin=topology/tree",
        file: Some(("topology.conf", TOPOLOGY)),
        ..site("tree", "CR_Core_Memory,CR_Pack_Nodes", WEIGHTED, PLAIN)
    },
    Site {
        file: Some(("gres.conf", TIED_GPUS)),
        ..site("tied-gpus", "CR_CPU_Memory", &[(4, FLAT)], WITH_DEFAULTS)
    },
];
