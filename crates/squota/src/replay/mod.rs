//! `squota replay`.

use anyhow::{Result, bail};

use crate::output::Output;

/// Show what a policy would have done to past jobs
#[derive(clap::Args)]
pub struct Options {}

pub fn run(_: Options, _: Output) -> Result<()> {
    bail!("not built yet")
}
