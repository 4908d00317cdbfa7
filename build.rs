//! Compiles the shim against Slurm's own headers, and generates the Rust view of it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const SHIM: [&str; 9] = [
    "access",
    "allocation",
    "cluster",
    "controller",
    "descriptor",
    "record",
    "request",
    "restraint",
    "update",
];

fn main() {
    for input in ["include", "slurm-headers/obtain"] {
        println!("cargo::rerun-if-changed={input}");
    }
    for variable in ["SLURM_PREFIX", "SLURM_SRC"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let (installed, source) = slurm_headers(&out);
    // Folders, because an upgrade installs files with the older dates that they had in the package.
    for folder in [
        format!("{installed}/slurm"),
        format!("{source}/src/common"),
        format!("{source}/src/slurmctld"),
    ] {
        println!("cargo::rerun-if-changed={folder}");
    }

    // No struct that we use depends on what ./configure finds.
    fs::write(out.join("config.h"), "").expect("OUT_DIR is writable");
    cc::Build::new()
        .files(SHIM.map(|name| format!("include/{name}.c")))
        .define("_GNU_SOURCE", None)
        .flag("-std=gnu11")
        .flag("-Werror=implicit-function-declaration")
        .flag("-Werror=incompatible-pointer-types")
        .flag("-Wno-unused-parameter")
        .includes([out.as_path(), installed.as_ref()])
        .flag(format!("-isystem{source}"))
        .compile("shim");

    bindgen::builder()
        .header("include/shim.h")
        .clang_arg(format!("-I{installed}"))
        .allowlist_item("(sq|SQ)_.*")
        .prepend_enum_name(false)
        .derive_default(true)
        .layout_tests(false)
        .generate()
        .expect("include/shim.h parses")
        .write_to_file(out.join("shim.rs"))
        .expect("OUT_DIR is writable");

    // Slurm unloads the plugin without waiting for its threads, so their code must stay mapped.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}

/// The folder of the installed public headers, and the root of the matching source tree.
fn slurm_headers(out: &Path) -> (String, String) {
    let found = Command::new("slurm-headers/obtain").arg(out).output().expect("bash is installed");
    let printed = String::from_utf8_lossy(&found.stdout);
    match printed.lines().collect::<Vec<_>>()[..] {
        [installed, source] if found.status.success() => (installed.into(), source.into()),
        _ => {
            eprint!("{}", String::from_utf8_lossy(&found.stderr));
            std::process::exit(1);
        }
    }
}
