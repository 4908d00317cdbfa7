//! `squota web`.

use anyhow::{Result, bail};

use crate::output::Output;

/// Show usage and manage rules in a browser
#[derive(clap::Args)]
pub struct Options {}

pub fn run(_: Options, _: Output) -> Result<()> {
    bail!("not built yet")
}
