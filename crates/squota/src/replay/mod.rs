//! `squota replay`.

mod plot;
mod progress;
mod text;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use quota_policy::file;
use quota_policy::policy::OnLimit;
use quota_replay::{History, Sacct};

use crate::output::Output;
use crate::{diagnostics, names, slurm};

/// Show what a policy would have done to past jobs
///
/// A job starts at the later of its real start and the time that the limits allow. With an empty
/// policy, shows the usage from which to pick the first limits. With --from, needs no cluster.
#[derive(clap::Args)]
pub struct Options {
    /// The policy to try
    policy: PathBuf,

    /// Read saved `sacct -P` output, a jobcomp/filetxt log or Standard Workload Format, gzipped or
    /// not, and do not ask sacct; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["since", "until"])]
    from: Option<PathBuf>,

    /// Ask sacct for the jobs since this time, such as 2026-01-31 [default: now-30days]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,

    /// Ask sacct for the jobs until this time [default: now]
    #[arg(long, value_name = "TIME")]
    until: Option<String>,

    /// Replay in this mode, whatever the policy says
    #[arg(long, value_name = "MODE", value_parser = ["hold", "reject"])]
    on_limit: Option<String>,

    /// Draw usage against the limits that bind most, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

pub fn run(options: Options, out: Output) -> Result<()> {
    let Options { policy: path, from, since, until, on_limit, chart } = options;
    ensure!(
        from.is_none() || slurm::chosen_cluster().is_none(),
        "a file is replayed whole, so give --from or -M"
    );
    let mut policy = diagnostics::sound(&file::load(&path))?.as_ref().clone();
    if let Some(mode) = on_limit {
        policy.on_limit = if mode == "hold" { OnLimit::Hold } else { OnLimit::Reject };
    }
    if let Some(real) = chart.as_ref().and_then(|it| it.canonicalize().ok()) {
        let is_input =
            from.iter().chain([&path]).any(|it| it.canonicalize().is_ok_and(|it| it == real));
        ensure!(!is_input, "--chart would overwrite {}", real.display());
    }

    let mut meter = progress::Meter::start();
    let progress = &mut |step| meter.show(step);
    let history = match from {
        Some(file) if file.as_os_str() == "-" => {
            History::from_reader("standard input", std::io::stdin().lock(), progress)
        }
        Some(file) => History::from_file(&file, progress),
        None => {
            let steps = Sacct::needs_steps(&policy);
            History::from_sacct(
                &Sacct { since, until, cluster: slurm::chosen_cluster(), steps },
                progress,
            )
        }
    }?;
    let report = quota_replay::replay(&history, &policy, &names::identity, progress)?;
    drop(meter);

    // A chart that cannot be written does not cost the report.
    out.report(&report, |report| text::report(report, out.header))?;
    let Some(file) = chart else { return Ok(()) };
    fs::write(&file, quota_replay::svg_file(&report.charts))
        .with_context(|| format!("cannot write {}", file.display()))
}
