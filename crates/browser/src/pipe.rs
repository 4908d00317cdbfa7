//! Chromium, and its DevTools protocol over a pipe. It opens no port, and ends when the pipe closes.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::{env, thread};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, Uid};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::PATIENCE;

const FLAGS: [&str; 13] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--no-first-run",
    // These keep it from connecting to anything but loopback.
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    // Its idea of whether the page is on screen would otherwise stop the page's timers.
    "--disable-renderer-backgrounding",
];

pub struct Pipe {
    chromium: Child,
    messages: Receiver<Value>,
    last_id: u64,
    /// The tab's, once there is one.
    pub session: Option<String>,
    /// What the console has said of errors.
    pub errors: Vec<String>,
    profile: TempDir,
}

impl Pipe {
    pub fn start() -> Self {
        let profile = tempfile::Builder::new().prefix("chromium").tempdir().expect("a profile");
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#]);
        command.arg(env::var_os("CHROMIUM").unwrap_or("chromium".into())).args(FLAGS);
        command.args(Uid::effective().is_root().then_some("--no-sandbox"));
        command.arg(format!("--user-data-dir={}", profile.path().display())).arg("about:blank");
        command.envs(["HOME", "TMPDIR"].map(|name| (name, profile.path()))).process_group(0);
        let log = File::create(profile.path().join("log")).expect("a log");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log);
        let mut chromium = command.spawn().expect("starting sh");
        let output = BufReader::new(chromium.stdout.take().expect("its output"));
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            let messages = output.split(0).map_while(|it| serde_json::from_slice(&it.ok()?).ok());
            messages.into_iter().try_for_each(|message| sender.send(message))
        });
        Self { chromium, messages, last_id: 0, session: None, errors: Vec::new(), profile }
    }

    /// The result, or the protocol's error.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.last_id += 1;
        let mut request = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.as_str().into();
        }
        // If it has gone, its log says why below.
        _ = self.chromium.stdin.as_mut().map(|it| it.write_all(format!("{request}\0").as_bytes()));
        loop {
            let Ok(mut message) = self.messages.recv_timeout(PATIENCE) else {
                let log = fs::read_to_string(self.profile.path().join("log")).unwrap_or_default();
                panic!("Chromium did not answer {method}:\n{log}");
            };
            let entry = &message["params"]["entry"];
            if message["method"] == "Runtime.exceptionThrown" || entry["source"] == "security" {
                self.errors.push(message["params"].to_string());
            } else if message["id"] == self.last_id {
                return message.get_mut("result").map(Value::take).ok_or(message);
            }
        }
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        // The group is ours alone, and its id is not reused before the wait.
        _ = killpg(Pid::from_raw(self.chromium.id() as i32), Signal::SIGKILL);
        _ = self.chromium.wait();
    }
}
