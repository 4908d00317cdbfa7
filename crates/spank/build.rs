//! Reads the installed Slurm's public headers, which are all that a SPANK plugin needs.

use std::env;
use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=SLURM_PREFIX");
    let prefix = env::var("SLURM_PREFIX").ok().filter(|prefix| !prefix.is_empty());
    let include = format!("{}/include", prefix.as_deref().unwrap_or("/usr"));
    bindgen::builder()
        .header(format!("{include}/slurm/spank.h"))
        .clang_arg(format!("-I{include}"))
        .allowlist_item("spank_option_register|slurm_error|SLURM_VERSION_NUMBER")
        .parse_callbacks(Box::new(bindgen::CargoCallbacks::new()))
        .generate()?
        .write_to_file(Path::new(&env::var("OUT_DIR")?).join("spank.rs"))?;
    Ok(())
}
