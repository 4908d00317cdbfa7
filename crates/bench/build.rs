//! Builds `submit.c` against the installed libslurm, and `heap.c` as a library to preload.

use std::env;

fn main() {
    println!("cargo::rerun-if-env-changed=SLURM_PREFIX");
    println!("cargo::rerun-if-changed=src/submit.c");
    println!("cargo::rerun-if-changed=src/heap.c");
    let heap = format!("{}/heap.so", env::var("OUT_DIR").expect("cargo sets OUT_DIR"));
    let mut compiler = cc::Build::new().get_compiler().to_command();
    let status = compiler.args(["-shared", "src/heap.c", "-o", &heap]).status();
    assert!(status.is_ok_and(|status| status.success()), "heap.c did not compile");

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
