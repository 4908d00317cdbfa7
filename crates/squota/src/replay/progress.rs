//! Says on standard error how long work is going: on a terminal in place, elsewhere now and then.

use std::io::{IsTerminal, stderr};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use quota_replay::Progress;

use crate::output::to_stderr;

/// It has a thread, as slurmdbd can be silent for minutes.
pub struct Meter(Option<(Sender<Progress>, JoinHandle<()>)>);

impl Meter {
    pub fn start() -> Self {
        let (sender, steps) = mpsc::channel();
        let show = move || {
            let is_terminal = stderr().is_terminal();
            let pause = Duration::from_millis(if is_terminal { 250 } else { 10_000 });
            let (mut due, mut text, mut width) =
                (Instant::now() + pause, "waiting for history".to_owned(), 0);
            loop {
                match steps.recv_timeout(due.saturating_duration_since(Instant::now())) {
                    Ok(Progress::Reading { lines }) => text = format!("read {lines} lines"),
                    Ok(Progress::Replaying { started, jobs }) => {
                        text = format!("replayed {started} of {jobs} jobs")
                    }
                    Err(RecvTimeoutError::Disconnected) => break,
                    Err(RecvTimeoutError::Timeout) if is_terminal => {
                        width = text.len().max(width);
                        to_stderr(&format!("\r{text:width$}"));
                        due = Instant::now() + pause;
                    }
                    Err(RecvTimeoutError::Timeout) => {
                        to_stderr(&format!("squota: {text}\n"));
                        due = Instant::now() + pause;
                    }
                }
            }
            if width > 0 {
                to_stderr(&format!("\r{:width$}\r", ""));
            }
        };
        Self(Some((sender, thread::spawn(show))))
    }

    pub fn show(&mut self, step: Progress) {
        self.0.iter().for_each(|(sender, _)| _ = sender.send(step));
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            _ = thread.join();
        }
    }
}
