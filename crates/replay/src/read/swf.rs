//! The Standard Workload Format: comments, and then 18 numbers for each job, with -1 for unknown.

use quota_engine::job::Timestamp;

use super::Fault;
use super::builder::{Builder, Id, NEVER_STARTED, Row};
use super::values::{LATEST, MOST_MEMORY, Tres, wrong};
use crate::history::{Fact, TimeLimit};

const FIELDS: usize = 18;
const PARTIAL: &str = "parts of a preempted job";
const CANCELLED: u64 = 5;

pub fn recognises(line: &str) -> bool {
    let numbers = line.split_ascii_whitespace().take_while(|word| word.parse::<f64>().is_ok());
    numbers.count() >= FIELDS / 2
}

/// What the comments have said.
#[derive(Default)]
pub struct Header {
    start: Timestamp,
    nodes: Option<u64>,
    cpus: Option<u64>,
    /// Which of the optional fields some job has had.
    seen: [bool; 7],
}

impl Header {
    pub fn read_comment(&mut self, line: &str) -> Result<(), Fault> {
        let comment = line.trim_start().strip_prefix(';').and_then(|it| it.split_once(':'));
        let Some((key, value)) = comment else { return Ok(()) };
        let number = value.split_whitespace().next().and_then(|it| it.parse::<u32>().ok());
        let number = number.map(u64::from).filter(|&it| it > 0);
        match key.trim() {
            "UnixStartTime" => self.start = number.unwrap_or(0),
            "MaxNodes" => self.nodes = number,
            "MaxProcs" => self.cpus = number,
            _ => {}
        }
        Ok(())
    }

    pub fn read(&mut self, line: &str, builder: &mut Builder) -> Result<(), Fault> {
        if line.trim_start().starts_with(';') {
            return self.read_comment(line);
        }
        let (mut words, mut numbers, mut count) = ([""; FIELDS], [None; FIELDS], 0);
        for word in line.split_ascii_whitespace() {
            if count < FIELDS {
                numbers[count] = number(word).map_err(|()| {
                    wrong(&format!("field {}", count + 1), word, "a number in range")
                })?;
                words[count] = if numbers[count].is_some() { word } else { "" };
            }
            count += 1;
        }
        if count != FIELDS {
            return Err(format!(
                "the line has {count} fields, and a job in the Standard Workload Format has {FIELDS}"
            ));
        }
        let [job, submit, wait, run, given, _, _, asked, limit, memory, status, .., queue, _, _, _] =
            numbers;
        let [.., user, group, _, qos, partition, _, _] = words;
        let (Some(job), Some(submit)) = (job, submit) else {
            return Err("the job has no number, or no submit time".into());
        };
        let cpus = given.or(asked).filter(|&cpus| cpus > 0);
        let run = run.filter(|&run| run > 0 || status != Some(CANCELLED));
        let (Some(cpus), Some(run), None | Some(0 | 1 | CANCELLED..)) = (cpus, run, status) else {
            builder.leave_out(if matches!(status, Some(2..CANCELLED)) {
                PARTIAL
            } else {
                NEVER_STARTED
            });
            return Ok(());
        };

        let nodes =
            self.nodes.zip(self.cpus).map(|(nodes, all)| cpus.saturating_mul(nodes).div_ceil(all));
        let optional = [
            (Fact::Group, !group.is_empty()),
            (Fact::Qos, queue.is_some()),
            (Fact::Interactive, queue.is_some()),
            (Fact::Partition, !partition.is_empty()),
            (Fact::TimeLimit, limit.is_some()),
            (Fact::Memory, memory.is_some()),
            (Fact::NodeCount, nodes.is_some()),
        ];
        for (seen, (fact, is_there)) in self.seen.iter_mut().zip(optional) {
            if is_there && !std::mem::replace(seen, true) {
                builder.knows([fact]);
            }
        }
        builder.set_cpus(self.cpus);
        let narrow = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
        let (submit, start) = (self.start + submit, self.start + submit + wait.unwrap_or(0));
        builder.add(Row {
            id: Id { job, ..Id::default() },
            user: if user.is_empty() { "unknown" } else { user },
            group,
            qos,
            partition,
            // The format keeps queue 0 for interactive jobs.
            interactive: queue == Some(0),
            submit: Some(submit),
            start,
            end: Some(start + run),
            tres: Tres {
                cpus: Some(narrow(cpus)),
                nodes: nodes.map(narrow),
                // In KiB for each CPU.
                memory: memory
                    .map(|each| each.saturating_mul(cpus).div_ceil(1024).min(MOST_MEMORY)),
                ..Tres::default()
            },
            time: limit
                .filter(|&it| it > 0)
                .map_or(TimeLimit::Unknown, |it| TimeLimit::Seconds(narrow(it))),
            ..Row::default()
        })
    }
}

fn number(word: &str) -> Result<Option<u64>, ()> {
    let rounded =
        || word.parse::<f64>().ok().filter(|it| it.is_finite()).map(|it| it.round() as i64);
    match word.parse::<i64>().ok().or_else(rounded).ok_or(())? {
        ..0 => Ok(None),
        number if (number as u64) < LATEST => Ok(Some(number as u64)),
        _ => Err(()),
    }
}
