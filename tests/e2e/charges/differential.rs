//! Random requests, each charged by the plugin and then run by Slurm.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `QUOTA_CHARGE_CASES` | Requests for each site |
//! | `QUOTA_CHARGE_UPDATES` | Further requests for each site, updated before they run |
//! | `QUOTA_CHARGE_GPUS` | One in how many requests has GPUs |
//! | `QUOTA_CHARGE_SEED` | Another sequence of them |
//! | `QUOTA_CHARGE_REQUESTS` | Options to try in their place, with `;` between requests |

use std::collections::BTreeMap;
use std::env;

use fastrand::Rng;
use quota_sandbox::slurm_version;

use super::meter::{Amounts, MEASURES, MEMORY, Meter, NODES, SECONDS, Tool};
use super::requests::{self, THEN};
use super::sites::{SITES, Site};
use crate::setting;

/// The cluster is idle for this many requests, then fragmented for as many, and so on.
const SPELL: u64 = 3;

/// Options with which Slurm is free to give a job less than it might.
const LEEWAY: &[&str] =
    &["--time-min", "--gpus-per-socket", "enforce-binding", "--mincpus", "--overcommit"];

struct Trial<'a> {
    site: &'a Site,
    meter: Meter,
    rng: Rng,
    idle: bool,
    counts: BTreeMap<&'static str, u32>,
    faults: Vec<String>,
}

impl Trial<'_> {
    fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    fn change_spell(&mut self, case: u64) {
        let idle = (case / SPELL).is_multiple_of(2);
        if std::mem::replace(&mut self.idle, idle) != idle {
            if idle { self.meter.clear("dave") } else { self.fragment() }
        }
    }

    /// Has another user take a random part of each node.
    fn fragment(&mut self) {
        for node in 1..=4 {
            let (cpus, memory) = (self.rng.u8(1..8), self.rng.u32(1..9000));
            let gpus = ["", "", "--gres=gpu:1", "--gres=gpu:2"][self.rng.usize(..4)];
            let options = format!("-p probe -w n{node} -c{cpus} --mem={memory} {gpus}");
            if self.rng.u8(..4) > 0 {
                self.meter.cluster.user("dave").run(&format!("salloc --no-shell -I {options}"));
            }
        }
    }

    /// Runs the request and checks its charges. Returns its allocation and its charge while pending.
    fn compare(&mut self, tool: Tool, options: &str) -> Option<(Amounts, Amounts)> {
        let job = self.meter.run(tool, options, self.idle && options.starts_with("-A"))?;
        let given = self.meter.allocation(&job);
        let running = self.meter.charged();
        self.meter.clear("alice");
        let pending = self.meter.charged_while_pending(tool, options);
        let known = |&measure: &usize| measure != MEMORY || self.site.allocates_memory();
        let mut measures = (0..MEASURES.len()).filter(known);
        let is_exact = measures.clone().all(|it| pending[it] == given[it]);
        let is_fixed = self.is_fixed(options, pending);
        let fault = if falls_short(pending, given) || falls_short(pending, running) {
            Some("is charged too little")
        } else if measures.any(|it| match it {
            SECONDS => running[it] == 0 || running[it] > given[it],
            _ => running[it] != given[it],
        }) {
            Some("is not charged what it has")
        } else {
            (is_fixed && !is_exact).then_some("is charged too much")
        };
        self.count("runs");
        for (what, _) in [("fixed", is_fixed), ("exact", is_exact)].iter().filter(|it| it.1) {
            self.count(what);
        }
        if let Some(fault) = fault {
            let figures = format!("pending {pending:?}, running {running:?}, given {given:?}");
            self.fault(tool, options, &format!("{fault}: {figures}"));
        }
        Some((given, pending))
    }

    /// Whether the request leaves Slurm no choice that changes its size.
    fn is_fixed(&self, options: &str, pending: Amounts) -> bool {
        let has = |option: &str| options.contains(option);
        let one_size = options.split(' ').any(|it| it.starts_with("-N") && it.len() == 3);
        let sets_tasks = ["-n", "-B", "-per-core", "socket"].into_iter().any(has);
        let one_layout = !sets_tasks || has("--ntasks-per-node") || self.site.name == "cpus";
        // To meet MaxMemPerCPU, some versions of Slurm rewrite the tasks, and shrink them too.
        let has_most_memory = self.site.partitions[0].1.contains("MaxMemPerCPU");
        let is_rewritten =
            has_most_memory && has("--mem=") && (has("-c") || has("--gpus-per-task"));
        // Mixes of options that are charged an upper bound.
        let is_bounded = has("--ntasks-per-gpu") && has("-c")
            || has("--spread-job") && has("gpu")
            || self.site.name == "tied-gpus" && has("--cpus-per-gpu") && slurm_version() >= (24, 5)
            || self.site.name == "one-task-per-core"
                && has("--cpus-per-gpu")
                && slurm_version() >= (24, 5);
        self.site.has_equal_nodes()
            && !is_rewritten
            && !is_bounded
            && (pending[NODES] == 1 || one_size && one_layout)
            // How many sockets its cores lie on depends on which are free, and its memory on
            // how many of their cores Slurm counts.
            && (self.site.name != "sockets" || self.idle && !["-m ", "-c", "socket", "gpu"].into_iter().any(has))
            && !options.split("-p ").nth(1).is_some_and(|partitions| partitions.contains(','))
            && !LEEWAY.iter().any(|option| has(option))
    }

    fn fault(&mut self, tool: Tool, options: &str, what: &str) {
        let state = if self.idle { "idle" } else { "fragmented" };
        self.faults.push(format!("{} ({state}): {tool:?} {options}: {what}", self.site.name));
    }

    /// `story` is a request and its updates, with [`THEN`] between them.
    fn try_updates(&mut self, story: &str) {
        self.count("updated requests");
        let steps = Vec::from_iter(story.split(THEN));
        let Some((job, pending)) = self.meter.run_updated(steps[0], &steps[1..]) else { return };
        let (given, running) = (self.meter.allocation(&job), self.meter.charged());
        self.meter.clear("alice");
        self.count("updated runs");
        if falls_short(pending, given) || falls_short(pending, running) {
            let figures = format!("pending {pending:?}, running {running:?}, given {given:?}");
            self.fault(Tool::Sbatch, story, &format!("is charged too little: {figures}"));
        }
    }

    fn try_request(&mut self, tool: Tool, options: &str) {
        let (tight, measure) = (self.rng.u8(..3) > 0, self.rng.usize(1..MEASURES.len()));
        self.count("requests");
        let Some((given, pending)) = self.compare(tool, options) else { return };
        if !self.meter.is_possible(options) {
            return self.fault(tool, options, "runs, but is called impossible");
        }
        let fewest = self.meter.asked(tool, options, NODES).expect("a job has a node");
        // With room for nine, a job is capped only at what it needs.
        let capped = &format!("-A nodes{} {options}", if tight { fewest } else { 9 });
        let mut smallest = pending;
        if fewest < pending[NODES] {
            self.count("narrowed");
            match self.compare(tool, capped) {
                None if self.idle => return self.fault(tool, capped, "no longer runs"),
                None => return,
                Some((narrowed, _)) if narrowed[NODES] > given[NODES] => {
                    return self.fault(
                        tool,
                        capped,
                        &format!("grew from {given:?} to {narrowed:?}"),
                    );
                }
                Some((_, pending)) => smallest = pending,
            }
        }
        // Of several partitions, a refusal speaks of one.
        if smallest[NODES] <= fewest && smallest[measure] > 0 && !options.contains(',') {
            let asked = self.meter.asked(tool, options, measure);
            if asked != Some(smallest[measure]) {
                let name = MEASURES[measure];
                let what = format!("asks for {asked:?} {name}, but its record for {smallest:?}");
                self.fault(tool, options, &what);
            }
        }
    }
}

fn falls_short(charge: Amounts, used: Amounts) -> bool {
    charge.into_iter().zip(used).any(|(charge, used)| charge < used)
}

fn agrees_with_slurm(name: &str) {
    let index = SITES.iter().position(|site| site.name == name).expect("a site");
    let site = &SITES[index];
    let rng = Rng::with_seed(setting("QUOTA_CHARGE_SEED", 1) << 8 | index as u64);
    let (counts, faults) = Default::default();
    let mut trial = Trial { site, meter: Meter::start(site), rng, idle: true, counts, faults };
    let chosen = env::var("QUOTA_CHARGE_REQUESTS").ok();
    let tricky = requests::TRICKY.iter().filter(|(site, _)| *site == name).map(|it| it.1);
    let listed = chosen.as_ref().map_or(tricky.collect(), |it| Vec::from_iter(it.split(';')));
    for (case, options) in (0..).zip(listed) {
        trial.change_spell(if chosen.is_some() { case } else { 0 });
        if options.contains(THEN) {
            trial.try_updates(options);
        } else {
            trial.try_request(Tool::Sbatch, options);
            trial.try_request(Tool::Salloc, options);
        }
    }
    let cases = |name, default| 0..if chosen.is_some() { 0 } else { setting(name, default) };
    for case in cases("QUOTA_CHARGE_CASES", 9) {
        trial.change_spell(case);
        let options = requests::random(&mut trial.rng, site);
        // A batch job is slower: it waits for the scheduler's next pass.
        let tool = if trial.rng.u8(..5) == 0 { Tool::Sbatch } else { Tool::Salloc };
        trial.try_request(tool, &options);
    }
    for case in cases("QUOTA_CHARGE_UPDATES", 2) {
        trial.change_spell(case);
        let story = requests::random_updated(&mut trial.rng, site);
        trial.try_updates(&story);
    }
    println!("{name}: {:?}", trial.counts);
    assert!(trial.counts.keys().any(|what| what.ends_with("runs")), "no request ran");
    assert!(trial.faults.is_empty(), "amounts are {MEASURES:?}\n{}", trial.faults.join("\n"));
}

macro_rules! sites {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            agrees_with_slurm(&stringify!($name).replace('_', "-"));
        }
    )*};
}

sites!(cpus, cpus_threads, cpus_defaults, cores, cores_defaults, one_task_per_core, sockets);
sites!(unequal, no_memory, all_memory, linear, weights, tree, tied_gpus);
