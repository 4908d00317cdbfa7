//! A job record, as `scontrol show job` prints it.

use std::time::{SystemTime, UNIX_EPOCH};

use quota_sandbox::Cluster;

use super::Charge;

#[derive(Clone)]
pub struct Record(String);

/// What a running job has on one node, besides CPUs.
pub struct OnNode {
    pub node: u64,
    pub gpus: u64,
    a100s: u64,
    memory: u64,
}

impl Record {
    /// Every record at one instant, finished ones too.
    pub fn all(cluster: &Cluster) -> Vec<Self> {
        let shown = cluster.admin().run("SLURM_TIME_FORMAT=%s scontrol -d show job").succeeded();
        let records = shown.stdout.split("\n\n").map(str::trim);
        records.filter(|text| text.starts_with("JobId=")).map(|text| Self(text.into())).collect()
    }

    /// The first word of a field; empty if it is not shown.
    pub fn field(&self, name: &str) -> &str {
        field(&self.0, name)
    }

    /// The number that a field begins with: 2 for `2-4`, and 0 for `Unknown`.
    pub fn number(&self, name: &str) -> u64 {
        leading_number(self.field(name))
    }

    pub fn contains(&self, text: &str) -> bool {
        self.0.contains(text)
    }

    pub fn id(&self) -> &str {
        self.field("JobId")
    }

    /// `12`, or `12_3` for a single task, whose own id Slurm's commands do not always take.
    pub fn name(&self) -> String {
        match self.field("ArrayTaskId").parse::<u64>() {
            Ok(task) => format!("{}_{task}", self.field("ArrayJobId")),
            Err(_) => self.id().into(),
        }
    }

    /// Slurm cancels a pending heterogeneous job only whole, by its leader's id.
    pub fn name_of_whole(&self) -> String {
        match self.field("HetJobId") {
            "" => self.name(),
            leader => leader.into(),
        }
    }

    pub fn is(&self, state: &str) -> bool {
        self.field("JobState") == state
    }

    /// Slurm 26.05 has a field for this, and gives other jobs `OverSubscribe=NO` too.
    pub fn is_exclusive(&self) -> bool {
        match self.field("Exclusive") {
            "" => self.field("OverSubscribe") == "NO",
            scope => scope == "NODE",
        }
    }

    pub fn is_blocked(&self) -> bool {
        self.is("PENDING") && self.field("Reason").starts_with("Quota")
    }

    /// How many jobs it stands for: 4 for the tasks `1,3-5%2`.
    pub fn tasks(&self) -> usize {
        match self.field("ArrayTaskId").split('%').next() {
            None | Some("") => 1,
            Some(list) => numbers_in(list).len(),
        }
    }

    fn minutes(&self) -> u64 {
        let clock = self.field("TimeLimit").split(':').take(2);
        clock.fold(0, |minutes, part| minutes * 60 + leading_number(part))
    }

    pub fn on_nodes(&self) -> Vec<OnNode> {
        let lines = self.0.lines().filter(|line| line.contains("CPU_IDs="));
        let each = lines.flat_map(|line| {
            let (gres, memory) = (field(line, "GRES"), leading_number(field(line, "Mem")));
            let (gpus, a100s) = (gpus_in(gres), a100s_in(gres));
            let nodes = numbers_in(field(line, "Nodes"));
            nodes.into_iter().map(move |node| OnNode { node, gpus, a100s, memory })
        });
        // A job that shrinks off a node on which it had no CPU still shows a line for it.
        let own = numbers_in(self.field("NodeList"));
        each.filter(|it| own.contains(&it.node)).collect()
    }

    /// What a running job has been given.
    pub fn allocation(&self) -> Charge {
        let nodes = self.on_nodes();
        let gpus = nodes.iter().map(|it| it.gpus).sum();
        Charge {
            cpus: self.number("NumCPUs"),
            nodes: self.number("NumNodes"),
            placement: nodes.iter().map(|it| it.node).collect(),
            gpus,
            a100s: nodes.iter().map(|it| it.a100s).sum(),
            gpu_seconds: gpus * self.number("EndTime").saturating_sub(now()),
            memory: nodes.iter().map(|it| it.memory).sum(),
            ..self.identity()
        }
    }

    /// A range starts at Slurm's last guess of the job's nodes, which can be more than it asks for.
    fn least_nodes(&self) -> u64 {
        let asked = ["ReqTRES", "TRES"].iter().find_map(|it| self.field(it).split_once("node="));
        match asked.filter(|_| self.field("NumNodes").contains('-')) {
            Some((_, count)) => leading_number(count),
            None => self.number("NumNodes"),
        }
    }

    /// What a pending job of an ordinary shape asks for on its fewest nodes, unless it is exclusive.
    pub fn request(&self) -> Charge {
        let nodes = self.least_nodes();
        let cpus = self.number("NumCPUs").max(nodes * self.number("MinCPUsNode"));
        let count = |of: fn(&str) -> u64| {
            of(self.field("TresPerJob")) + nodes * of(self.field("TresPerNode"))
        };
        let memory = |name| match self.field(name) {
            size if size.ends_with('G') => leading_number(size) * 1024,
            size => leading_number(size),
        };
        Charge {
            cpus,
            nodes,
            gpus: count(gpus_in),
            a100s: count(a100s_in),
            memory: cpus * memory("MinMemoryCPU") + nodes * memory("MinMemoryNode"),
            ..self.identity()
        }
    }

    /// The type of GPU that it asks for, if it names one.
    pub fn gpu_type(&self) -> Option<&str> {
        ["TresPerJob", "TresPerNode"].into_iter().find_map(|name| gpu_type_in(self.field(name)))
    }

    /// What does not depend on its nodes.
    pub fn identity(&self) -> Charge {
        let whole = Some(self.field("HetJobId")).filter(|id| !id.is_empty());
        Charge {
            job: whole.unwrap_or(self.id()).into(),
            user: self.field("UserId").into(),
            group: self.field("GroupId").into(),
            account: self.field("Account").into(),
            partition: self.field("Partition").into(),
            qos: self.field("QOS").into(),
            licenses: self.field("Licenses").strip_prefix("solver:").map_or(0, leading_number),
            minutes: self.minutes(),
            ..Charge::default()
        }
    }
}

fn field<'a>(text: &'a str, name: &str) -> &'a str {
    let mut words = text.split_whitespace();
    words.find_map(|word| word.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
}

pub(super) fn leading_number(text: &str) -> u64 {
    text.split(|c: char| !c.is_ascii_digit()).next().and_then(|it| it.parse().ok()).unwrap_or(0)
}

/// As in `gpu:a100:2(IDX:0,3),gpu:t4:1(IDX:4)`, `gpu(CNT:2)` or `gres/gpu=2`.
pub(super) fn gpus_in(gres: &str) -> u64 {
    let counts = gres.split("gpu").skip(1).map(|one| {
        let counted = one.split("(IDX").next().unwrap_or_default();
        leading_number(counted.rsplit([':', '=']).next().unwrap_or_default())
    });
    counts.sum()
}

fn a100s_in(gres: &str) -> u64 {
    let counts = gres.split("gpu:a100").skip(1);
    counts.map(|rest| leading_number(rest.trim_start_matches([':', '=']))).sum()
}

/// The first type in a list of GPUs.
pub(super) fn gpu_type_in(gres: &str) -> Option<&str> {
    let word = gres.split_once("gpu:")?.1.split([':', '=']).next()?;
    word.starts_with(char::is_alphabetic).then_some(word)
}

pub(super) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

/// `n[1-2,4]` is 1, 2 and 4. An array's tasks can also be `1-5:2`.
pub fn numbers_in(list: &str) -> Vec<u64> {
    let ranges = list.split(',').map(|range| range.trim_matches(['n', '[', ']']));
    let numbers = ranges.flat_map(|range| {
        let (range, step) = range.split_once(':').unwrap_or((range, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        (leading_number(first)..=leading_number(last)).step_by(leading_number(step) as usize)
    });
    numbers.collect()
}
