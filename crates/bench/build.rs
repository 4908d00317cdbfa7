//! Builds `submit.c` against the installed libslurm.

use std::env;

fn main() {
    println!("cargo::rerun-if-env-changed=SLURM_PREFIX");
    println!("cargo::rerun-if-changed=src/submit.c");
    let mut build = cc::Build::new();
    if let Some(prefix) = env::var("SLURM_PREFIX").ok().filter(|prefix| !prefix.is_empty()) {
        build.include(format!("{prefix}/include"));
        for lib in ["lib", "lib64"] {
            println!("cargo::rustc-link-search={prefix}/{lib}");
            println!("cargo::rustc-link-arg=-Wl,-rpath,{prefix}/{lib}");
        }
    }
    build.file("src/submit.c").compile("submit");
    println!("cargo::rustc-link-lib=slurm");
}
