//! Compiles the shim against Slurm's own headers, and generates the Rust view of it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const SHIM: [&str; 14] = [
    "accounting",
    "allocation",
    "association",
    "attach",
    "change",
    "cluster",
    "controller",
    "descriptor",
    "identity",
    "record",
    "request",
    "resources",
    "update",
    "upgrade",
];

/// Each has a cfg, such as `slurm_23_02`, that is set from that series on.
const SERIES: [&str; 6] = ["23.02", "23.11", "24.05", "24.11", "25.05", "25.11"];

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

    describe_slurm();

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

/// Sets the cfgs by which hooks follow Slurm's signatures, and tests that cannot run are skipped.
fn describe_slurm() {
    let printed_by = |script: &str| {
        let output = Command::new(script).output().expect("sh is installed");
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    };
    let version = printed_by("slurm-headers/version");
    let has_lua = Path::new(&printed_by("scripts/plugin-dir")).join("burst_buffer_lua.so").exists();
    let series =
        SERIES.map(|it| (format!("slurm_{}", it.replace('.', "_")), version.as_str() >= it));
    let prefix = env::var("SLURM_PREFIX").unwrap_or("/usr".into());
    let has_scrontab = Path::new(&prefix).join("bin/scrontab").exists();
    let parts =
        [("slurm_lua_burst_buffer".into(), has_lua), ("slurm_scrontab".into(), has_scrontab)];
    for (name, is_set) in series.into_iter().chain(parts) {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if is_set {
            println!("cargo::rustc-cfg={name}");
        }
    }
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
