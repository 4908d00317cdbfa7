//! `squota convert`.

use std::path::Path;

use anyhow::Result;
use quota_policy::file::{self, Fault, Format};
use quota_policy::policy::OnLimit;
use serde_json::json;

use crate::diagnostics::{findings, sound};
use crate::output::{Output, to_stderr};
use crate::show::count;

const MAUI_HOLDS: &str = "\
# Maui holds a job that is over a limit until it fits; \"reject\" refuses it at submission.
# For Maui's behaviour, write on_limit = \"hold\".
";

pub fn run(path: &Path, out: Output) -> Result<()> {
    let loaded = file::load(path);
    let policy = sound(&loaded)?;
    let mut toml = String::new();
    if Format::of(path) == Format::Maui && policy.on_limit == OnLimit::Reject {
        toml += MAUI_HOLDS;
    }
    toml += &file::to_toml(&policy);
    if !loaded.warnings.is_empty() {
        toml += "\n# Not carried over:\n";
        toml.extend(loaded.warnings.iter().map(as_comment));
        let warnings = count(loaded.warnings.len(), "warning");
        to_stderr(&format!("squota: {warnings}: see the comments at the end of the output\n"));
    }
    out.report(&json!({"toml": toml, "warnings": findings(&loaded.warnings)}), |_| toml.clone())
}

fn as_comment(warning: &Fault) -> String {
    let source = &warning.place.source;
    let line = warning.place.line().map_or("", |line| &source.text()[source.line_span(line)]);
    format!("#\n# {warning}\n#   {}\n", line.trim().replace(char::is_control, " "))
}
