//! `sacct -P` output, also after a spreadsheet has saved it.

use csv_core::{ReadRecordResult, ReaderBuilder};
use jiff::tz::TimeZone;
use smallvec::SmallVec;

use super::Fault;
use super::builder::{Builder, Id, NEVER_STARTED, Row, STEP, UNKNOWN_TIME};
use super::columns::Column::{self, *};
use super::columns::{self, Columns, SACCT_COMMAND};
use super::values::{self, Clock, is_blank, wrong};

type Cells<'a> = SmallVec<[&'a str; 32]>;

/// A line's value for each [`Column`].
type Values<'a> = [&'a str; columns::COUNT];

struct Splitter {
    delimiter: u8,
    /// sacct itself quotes nothing, so a quote in its output is just text.
    csv: Option<csv_core::Reader>,
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Splitter {
    fn new(delimiter: u8, header: &str) -> Self {
        let is_quoted = delimiter != b'|' || header.contains('"');
        let csv = is_quoted.then(|| ReaderBuilder::new().delimiter(delimiter).build());
        Self { delimiter, csv, text: Vec::new(), ends: Vec::new() }
    }

    fn split<'a>(&'a mut self, line: &'a str) -> Cells<'a> {
        let mut from = 0;
        let Some(csv) = self.csv.as_mut().filter(|_| line.contains('"')) else {
            let ends = memchr::memchr_iter(self.delimiter, line.as_bytes()).chain([line.len()]);
            return ends
                .map(|end| line[std::mem::replace(&mut from, end + 1)..end].trim_ascii())
                .collect();
        };
        self.text.resize(line.len() + 1, 0);
        self.ends.resize(line.len() + 2, 0);
        csv.reset();
        let (result, _, written, mut count) =
            csv.read_record(line.as_bytes(), &mut self.text, &mut self.ends);
        if result == ReadRecordResult::InputEmpty {
            count += csv.read_record(&[], &mut self.text[written..], &mut self.ends[count..]).3;
        }
        let cell = |&end: &usize| {
            let bytes = &self.text[std::mem::replace(&mut from, end)..end];
            std::str::from_utf8(bytes).unwrap_or_default().trim_ascii()
        };
        self.ends[..count].iter().map(cell).collect()
    }
}

#[expect(clippy::large_enum_variant, reason = "most lines are jobs, and none is kept")]
enum Line<'a> {
    Job(Row<'a>),
    Step { job: u64, is_batch: bool },
    LeftOut(&'static str),
}

pub struct Reader {
    header: String,
    splitter: Splitter,
    columns: Columns,
}

impl Reader {
    /// `None` if the line is no header.
    pub fn for_header(line: &str, builder: &mut Builder) -> Result<Option<Self>, Fault> {
        for delimiter in *b"|,;\t" {
            let mut splitter = Splitter::new(delimiter, line);
            let Some(columns) = Columns::of(&splitter.split(line)) else { continue };
            // A title may quote the command that made the file.
            if line.contains("sacct ") {
                return Ok(None);
            }
            columns.check()?;
            builder.knows(columns.facts());
            return Ok(Some(Self { header: line.to_owned(), splitter, columns }));
        }
        match Columns::of(&line.split_whitespace().collect::<Cells>()) {
            Some(_) => Err(format!(
                "this is sacct's table for people, which cuts values short; use `{SACCT_COMMAND}`"
            )),
            None => Ok(None),
        }
    }

    pub fn read(&mut self, line: &str, builder: &mut Builder) -> Result<(), Fault> {
        // Exports that were joined repeat it.
        if line == self.header {
            return Ok(());
        }
        let (columns, delimiter) = (&self.columns, self.splitter.delimiter);
        let cells = self.splitter.split(line);
        let values = match cells.len() == columns.count {
            true => pick(columns, &cells, 0),
            false => realign(columns, &cells, delimiter, &builder.zone)?,
        };
        builder.note_cluster(values[Cluster as usize], "export one with `sacct -M`")?;
        match parse(columns, &values, &builder.zone)? {
            Line::Job(row) => builder.add(row)?,
            Line::LeftOut(cause) => builder.leave_out(cause),
            Line::Step { job, is_batch } => {
                builder.note_step(job, is_batch);
                builder.leave_out(STEP);
            }
        }
        Ok(())
    }
}

/// The column at `wide` takes any cells that there are too many.
fn pick<'a>(columns: &Columns, cells: &[&'a str], wide: usize) -> Values<'a> {
    let surplus = cells.len() - columns.count;
    columns.positions.map(|at| at.map_or("", |at| cells[if at > wide { at + surplus } else { at }]))
}

/// For a line with the delimiter in a job's name, or in other free text.
fn realign<'a>(
    columns: &Columns,
    cells: &[&'a str],
    delimiter: u8,
    zone: &TimeZone,
) -> Result<Values<'a>, Fault> {
    let counts =
        format!("the line has {} fields and the header has {}", cells.len(), columns.count);
    if cells.len() < columns.count {
        return Err(format!(
            "{counts}; it is cut short, or a job's name or comment has a line break, and a replay needs neither column"
        ));
    } else if delimiter == b',' && (columns.has(Tres) || columns.has(NodeList)) {
        return Err(format!(
            "{counts}; a value with a comma in it needs quotes, or keep the `|` of `sacct -P`"
        ));
    }
    let mut readings: Vec<_> =
        columns.free_text.iter().map(|&wide| pick(columns, cells, wide)).collect();
    readings.dedup();
    if readings.len() > 1 {
        readings.retain(|values| parse(columns, values, zone).is_ok());
    }
    let is_job = |values: &Values| !values[JobId as usize].contains('.');
    match readings.as_slice() {
        [only, others @ ..] if others.is_empty() || !is_job(only) => Ok(*only),
        _ => Err(format!(
            "{counts}, and it is unclear which has a `{}` in it; `{SACCT_COMMAND}` leaves free text out",
            char::from(delimiter).escape_default()
        )),
    }
}

/// `12`, `12_3`, `12+1` or `12_[4-9]`, and the step after a dot.
fn id(text: &str) -> Option<(Id, Option<&str>)> {
    let (text, step) = text.split_once('.').map_or((text, None), |(job, step)| (job, Some(step)));
    let (job, rest) = text.split_at(text.find(['_', '+']).unwrap_or(text.len()));
    let index = match rest.get(1..) {
        Some(index) if !index.starts_with('[') => index.parse().ok()?,
        _ => 0,
    };
    Some((Id { job: job.parse().ok()?, index, is_component: rest.starts_with('+') }, step))
}

fn parse<'a>(columns: &Columns, values: &Values<'a>, zone: &TimeZone) -> Result<Line<'a>, Fault> {
    let text = |column: Column| values[column as usize];
    let count = |column: Column| values::count(column.name(), text(column));
    let (id, step) = id(text(JobId)).ok_or_else(|| wrong("JobID", text(JobId), "a job id"))?;
    let either = |name, number| if text(name).is_empty() { text(number) } else { text(name) };
    let user = either(User, Uid);
    // A spreadsheet saves the step `12.0` as `12`.
    if step.is_some() || (user.is_empty() && text(Partition).is_empty()) {
        return Ok(Line::Step { job: id.job, is_batch: step == Some("batch") });
    } else if user.is_empty() {
        return Err("the job has no User".into());
    }

    let mut clock = Clock::new(zone);
    let mut time = |column: Column| clock.read(column.name(), text(column));
    let (submit, eligible, start, end) = (time(Submit)?, time(Eligible)?, time(Start)?, time(End)?);
    let mut tres = values::Tres::read(Tres.name(), text(Tres))?;
    let (cpus, nodes) =
        (count(Cpus)?, count(Nodes).or_else(|fault| node_range(text(Nodes), fault))?);
    (tres.cpus, tres.nodes) = match columns.has_requested_tres {
        true => (cpus.or(tres.cpus), nodes.or(tres.nodes)),
        false => (tres.cpus.or(cpus), tres.nodes.or(nodes)),
    };

    let state = text(State);
    let has_no_allocation = match () {
        () if columns.has(NodeList) => text(NodeList) == "None assigned",
        () if !columns.has_requested_tres => text(Tres).is_empty() && start == end,
        () => state.starts_with("CANCELLED") && start == end,
    };
    let is_over = !matches!(state, "" | "RUNNING" | "SUSPENDED" | "COMPLETING" | "CONFIGURING");
    let start = match start {
        _ if has_no_allocation || state == "PENDING" || tres.cpus == Some(0) => None,
        _ if text(Start) == "[masked]" => return Ok(Line::LeftOut(UNKNOWN_TIME)),
        Some(_) if end.is_none() && (is_over || text(End) == "[masked]") => {
            return Ok(Line::LeftOut(UNKNOWN_TIME));
        }
        start => start,
    };
    let Some(start) = start else { return Ok(Line::LeftOut(NEVER_STARTED)) };
    if tres.cpus.is_none() {
        return Err("the job ran, but has no count of CPUs in AllocCPUS or AllocTRES".into());
    } else if tres.memory.is_none() && !is_blank(text(Memory)) {
        tres.memory = Some(requested_memory(text(Memory), &tres)?);
    }
    let program = text(SubmitLine).split(' ').next().and_then(|path| path.rsplit('/').next());
    Ok(Line::Job(Row {
        id,
        user,
        uid: count(Uid)?,
        group: either(Group, Gid),
        gid: count(Gid)?,
        account: text(Account),
        is_verified: true,
        qos: text(Qos),
        reservation: text(Reservation),
        partition: text(Partition),
        interactive: matches!(program, Some("srun" | "salloc")),
        submit,
        eligible,
        start,
        end,
        tres,
        node_list: text(NodeList),
        time: values::time_limit(Timelimit.name(), text(Timelimit))?,
    }))
}

/// A job that has not started can show the range that it asks for.
fn node_range(text: &str, fault: Fault) -> Result<Option<u32>, Fault> {
    text.split_once('-').and_then(|(least, _)| least.parse().ok()).map(Some).ok_or(fault)
}

/// Before Slurm 21.08, `ReqMem` is for each CPU (`c`) or node (`n`).
fn requested_memory(text: &str, tres: &values::Tres) -> Result<u64, Fault> {
    let times = match text.as_bytes().last() {
        Some(b'c') => tres.cpus,
        Some(b'n') => tres.nodes,
        _ => None,
    };
    let each = values::mebibytes(Memory.name(), text.trim_end_matches(['c', 'n', '?']))?;
    Ok(each.saturating_mul(times.unwrap_or(1).into()).min(values::MOST_MEMORY))
}
