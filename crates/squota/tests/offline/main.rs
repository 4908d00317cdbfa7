//! The commands that need no cluster, through the real binary.

mod check;
mod convert;
mod manual;
mod rule;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// A configuration folder on a host that has none of Slurm's commands.
struct Host(TempDir);

struct Run {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Host {
    fn with(name: &str, text: &str) -> Self {
        let host = Self(tempfile::tempdir().unwrap());
        fs::write(host.path(name), text).unwrap();
        host
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_squota"));
        command.args(arguments.split_whitespace()).current_dir(&self.0).env_clear();
        command.env("PATH", self.0.path()).env("SLURM_CONF", self.path("slurm.conf"));
        command
    }

    fn squota(&self, arguments: &str) -> Run {
        let output = self.command(arguments).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Run { code: output.status.code(), stdout, stderr }
    }
}

impl Run {
    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert!(all.contains(text), "no {text:?} in:\n{all}");
        self
    }
}
