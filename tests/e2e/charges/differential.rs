//! Random requests, each run twice. With room to spare, `squota` has to show what Slurm allocated.
//! With limits of exactly that much, the request has to be accepted and run again.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `QUOTA_CHARGE_CASES` | Requests for each site | 12 |
//! | `QUOTA_CHARGE_GPUS` | One in how many requests has GPUs | 3 |
//! | `QUOTA_CHARGE_SEED` | Another sequence of them | 1 |
//! | `QUOTA_CHARGE_REQUESTS` | Options to try in their place, with `;` between requests | none |

use std::env;

use fastrand::Rng;

use super::meter::{Meter, Request, Tool};
use super::requests::{self, THEN};
use super::sites::{SITES, Site};
use crate::checker::Record;
use crate::setting;

/// The cluster is idle for this many random requests, then fragmented for as many, and so on.
const SPELL: usize = 6;

/// Tries requests on the cluster as it stands. Returns how many ran, and the faults.
fn try_all(meter: &Meter, requests: &[Request]) -> (usize, Vec<String>) {
    let (mut sizes, mut faults) = (Vec::new(), Vec::new());
    for request in requests {
        let outcome = meter.run(request, "roomy", false);
        if let Some(ours) = outcome.as_ref().err().filter(|cause| cause.contains("Quota")) {
            faults.push(format!("{request}: with room to spare: {ours}"));
        }
        if let Ok(job) = outcome {
            let (given, used) = (meter.allocation(&job), meter.usage());
            if used != given {
                faults.push(format!("{request}: has {given:?}, but squota shows {used:?}"));
            }
            sizes.extend((!is_given_too_little(&job, request)).then_some((request, given)));
        }
        meter.clear("alice");
    }
    meter.limit_accounts(sizes.iter().map(|(_, given)| given));
    for (index, (request, given)) in sizes.iter().enumerate() {
        match meter.run(request, &format!("exact{index}"), true).map(|job| meter.allocation(&job)) {
            Ok(again) if again.iter().all(|(name, amount)| *amount <= given[name]) => {}
            outcome => faults.push(format!("{request}: under limits of {given:?}: {outcome:?}")),
        }
        meter.clear("alice");
    }
    (sizes.len(), faults)
}

/// For some mixes of options and updates, Slurm gives a job fewer CPUs than its own record asks for,
/// and `select/linear` can allocate no GPUs. An owner cannot expect a limit of that little to do.
fn is_given_too_little(job: &Record, request: &Request) -> bool {
    let (nodes, each_task) = (job.number("NumNodes"), job.number("CPUs/Task"));
    let tasks = if request.text.contains("--overcommit") { 1 } else { job.number("NumTasks") };
    let total = job.field("ReqTRES").split([',', '=']).nth(1).map_or(0, |it| it.parse().unwrap());
    job.number("NumCPUs") < (nodes * job.number("MinCPUsNode")).max(tasks * each_task).max(total)
        || job.request().gpus > 0 && job.allocation().gpus == 0
}

/// The requests to try on the idle cluster first.
fn listed(site: &Site, chosen: Option<&str>) -> Vec<Request> {
    let tricky = requests::TRICKY.iter().filter(|it| it.0 == site.name).map(|it| it.1);
    let texts = chosen.map_or(Vec::from_iter(tricky), |list| list.split(';').collect());
    let with_each_tool = |text: &str| {
        let tools = [Tool::Sbatch, Tool::Salloc].into_iter();
        let tools = tools.filter(|tool| *tool == Tool::Sbatch || !text.contains(THEN));
        Vec::from_iter(tools.map(|tool| Request { tool, text: text.into() }))
    };
    texts.into_iter().flat_map(with_each_tool).collect()
}

fn random(rng: &mut Rng, site: &Site) -> Request {
    // Most use salloc, as a batch job waits for the scheduler's next pass.
    match rng.u8(..6) {
        0 => Request { tool: Tool::Sbatch, text: requests::random_updated(rng, site) },
        1 => Request { tool: Tool::Sbatch, text: requests::random(rng, site) },
        _ => Request { tool: Tool::Salloc, text: requests::random(rng, site) },
    }
}

fn agrees_with_slurm(name: &str) {
    let index = SITES.iter().position(|site| site.name == name).expect("a site");
    let (site, chosen) = (&SITES[index], env::var("QUOTA_CHARGE_REQUESTS").ok());
    let mut rng = Rng::with_seed(setting("QUOTA_CHARGE_SEED", 1) << 8 | index as u64);
    let cases = if chosen.is_some() { 0 } else { setting("QUOTA_CHARGE_CASES", 12) };
    let random = Vec::from_iter((0..cases).map(|_| random(&mut rng, site)));
    let meter = Meter::start(site);

    let (mut runs, mut faults) = try_all(&meter, &listed(site, chosen.as_deref()));
    for (requests, is_idle) in random.chunks(SPELL).zip([true, false].into_iter().cycle()) {
        let others = if is_idle { Vec::new() } else { meter.fragment(&mut rng) };
        let (ran, found) = try_all(&meter, requests);
        runs += ran;
        faults.extend(found.iter().map(|fault| format!("{fault}, beside {others:?}")));
        meter.clear("dave");
    }

    println!("{name}: {runs} requests ran");
    assert!(runs > 0, "no request ran");
    assert!(faults.is_empty(), "on the site {name}:\n{}", faults.join("\n"));
    assert_eq!(meter.corrections(), 0, "the sweep had to correct usage");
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
