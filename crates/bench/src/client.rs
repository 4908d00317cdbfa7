//! A libslurm client that submits in a loop. libslurm knows one cluster per process, so each
//! client is a child process, which takes a [`Batch`] a line and answers with a [`Tally`].

use std::ffi::{CString, c_char, c_int};
use std::io::{BufRead, BufReader, Write, stdin};
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use quota_sandbox::Cluster;
use serde::{Deserialize, Serialize};

/// Submissions of one kind, by each owner in turn, until the count or the time is used up.
#[derive(Clone, Serialize, Deserialize)]
pub struct Batch {
    pub owners: Vec<(u32, u32)>,
    pub count: usize,
    pub time: Duration,
    pub partition: String,
    pub script: String,
    pub cpus: u32,
    pub minutes: u32,
    /// How many different time limits the jobs have, from `minutes` up.
    pub time_limits: usize,
    /// As for `--array`, or empty.
    pub array: String,
    /// Begins tomorrow. Such a job counts only as `submitted`.
    pub deferred: bool,
    /// As with `--on-limit=hold`.
    pub choose_hold: bool,
}

impl Batch {
    /// One-CPU jobs that are ready to run, in the partition `live`.
    pub fn new(cluster: &Cluster, owners: &[impl AsRef<str>], count: usize) -> Self {
        let owners = owners.iter().map(|name| cluster.user(name.as_ref()));
        Self {
            owners: owners.map(|user| (user.uid(), user.gid())).collect(),
            count,
            time: Duration::MAX,
            partition: "live".into(),
            script: "#!/bin/sh\nexec sleep 1d\n".into(),
            cpus: 1,
            minutes: 60,
            time_limits: 1,
            array: String::new(),
            deferred: false,
            choose_hold: false,
        }
    }
}

/// How a batch went.
#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    /// The ids of the jobs that were accepted.
    pub accepted: Vec<u32>,
    /// How many of them came with a message.
    pub notices: usize,
    /// Refusals by a limit, ours or Slurm's.
    pub refused: usize,
    /// Slurm's error number for each other failure.
    pub failures: Vec<i32>,
    /// The time that each call took.
    pub seconds: Vec<f64>,
}

impl Tally {
    fn expect(self, unwanted: usize, outcome: &str) -> Result<Self> {
        ensure!(self.failures.is_empty(), "submissions failed with errors {:?}", self.failures);
        ensure!(unwanted == 0, "{unwanted} of {} submissions were {outcome}", self.seconds.len());
        Ok(self)
    }

    pub fn all_accepted(self) -> Result<Self> {
        let refused = self.refused;
        self.expect(refused, "refused")
    }

    pub fn all_refused(self) -> Result<Self> {
        let accepted = self.accepted.len();
        self.expect(accepted, "accepted")
    }
}

pub struct Client {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Client {
    pub fn connect(cluster: &Cluster) -> Result<Self> {
        let mut command = cluster.admin().program(&std::env::current_exe()?.to_string_lossy());
        // libslurm prints each refusal.
        command.arg("--serve").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn()?;
        let answers = BufReader::new(child.stdout.take().context("no pipe from the client")?);
        Ok(Self { child, answers })
    }

    pub fn begin(&mut self, batch: &Batch) -> Result<()> {
        let input = self.child.stdin.as_mut().context("no pipe to the client")?;
        Ok(writeln!(input, "{}", serde_json::to_string(batch)?)?)
    }

    pub fn finish(&mut self) -> Result<Tally> {
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        serde_json::from_str(&line).context("the libslurm client died")
    }

    pub fn submit(&mut self, batch: &Batch) -> Result<Tally> {
        self.begin(batch)?;
        self.finish()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

// See submit.c.
const REFUSED: c_int = 1;
const ACCEPTED: c_int = 2;
const ACCEPTED_WITH_NOTICE: c_int = 3;

unsafe extern "C" {
    safe fn bench_init();
    fn bench_submit(
        uid: u32,
        gid: u32,
        partition: *const c_char,
        script: *const c_char,
        array: *const c_char,
        cpus: u32,
        minutes: u32,
        deferred: bool,
        choose_hold: bool,
        job_id: &mut u32,
    ) -> c_int;
}

/// The child's side.
pub fn serve() -> Result<()> {
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::SIGKILL)?;
    bench_init();
    for line in stdin().lines() {
        let tally = submit(serde_json::from_str(&line?)?)?;
        println!("{}", serde_json::to_string(&tally)?);
    }
    Ok(())
}

fn submit(batch: Batch) -> Result<Tally> {
    let Batch { cpus, minutes, deferred, choose_hold, .. } = batch;
    let [partition, script, array] = [batch.partition, batch.script, batch.array].map(CString::new);
    let texts = [partition?, script?, array?];
    let [partition, script, array] = texts.each_ref().map(|text| text.as_ptr());
    let mut tally = Tally::default();
    let start = Instant::now();
    for (index, &(uid, gid)) in batch.owners.iter().cycle().take(batch.count).enumerate() {
        let minutes = minutes + (index % batch.time_limits) as u32;
        let (mut id, call) = (0, Instant::now());
        // SAFETY: the strings outlive the call, which only reads them.
        let outcome = unsafe {
            bench_submit(
                uid,
                gid,
                partition,
                script,
                array,
                cpus,
                minutes,
                deferred,
                choose_hold,
                &mut id,
            )
        };
        let error = nix::errno::Errno::last_raw();
        tally.seconds.push(call.elapsed().as_secs_f64());
        match outcome {
            ACCEPTED | ACCEPTED_WITH_NOTICE => tally.accepted.push(id),
            REFUSED => tally.refused += 1,
            _ => tally.failures.push(error),
        }
        tally.notices += usize::from(outcome == ACCEPTED_WITH_NOTICE);
        if start.elapsed() > batch.time {
            break;
        }
    }
    Ok(tally)
}
