//! A chart in characters.

use anstyle::{AnsiColor, Style};
use quota_replay::Chart;

use crate::show::BOLD;

const COLUMNS: usize = 60;
const MOST_ROWS: u32 = 12;

pub fn plot(chart: &Chart) -> String {
    let axis = chart.axis(MOST_ROWS);
    let half = axis.at(1) / 2.0;
    // With no limit there is only what really was, which then takes the solid mark.
    let (solid, faint) = if chart.replayed.is_empty() {
        (&chart.real, &chart.replayed)
    } else {
        (&chart.replayed, &chart.real)
    };
    let key = if faint.is_empty() { "" } else { "  (# replayed, : as it was)" };
    let mut text = format!("{BOLD}{}{BOLD:#}{key}\n", chart.title());
    let [solid, faint] = [solid, faint].map(|peaks| columns(peaks));
    for step in (1..=axis.steps).rev() {
        let level = axis.at(step);
        let reaches = |amount: f64| amount >= level - half || (step == 1 && amount > 0.0);
        let bounds = [
            (chart.hard, '=', "hard", AnsiColor::Red),
            (chart.soft, '-', "soft", AnsiColor::Yellow),
        ];
        let here: Vec<_> = (bounds.into_iter())
            .filter_map(|(bound, mark, name, colour)| {
                Some((bound?, mark, name, colour.on_default()))
            })
            .filter(|it| {
                (reaches(it.0) || step == 1) && (it.0 < level + half || step == axis.steps)
            })
            .collect();
        let line = here.iter().find(|it| it.0 <= axis.top());
        let (gap, style) = line.map_or((' ', Style::new()), |it| (it.1, it.3));
        let cell = |(&solid, &faint): (&f64, &f64)| match (reaches(solid), reaches(faint)) {
            (true, _) => "#".to_owned(),
            (_, true) => ":".to_owned(),
            _ => format!("{style}{gap}{style:#}"),
        };
        let cells: String = solid.iter().zip(&faint).map(cell).collect();
        let names = here.iter().map(|(bound, _, name, style)| {
            format!(" {style}{name} {}{style:#}", axis.label(*bound))
        });
        text +=
            format!("{:>7} |{cells}{}", axis.label(level), names.collect::<String>()).trim_end();
        text += "\n";
    }
    let (first, last) = (chart.time_label(0.0), chart.time_label(1.0));
    text + &format!(
        "{:>7} +{}\n{:9}{first}{last:>rest$}\n",
        0,
        "-".repeat(COLUMNS),
        "",
        rest = COLUMNS - first.len()
    )
}

/// The peak of the intervals under each column.
fn columns(peaks: &[f64]) -> [f64; COLUMNS] {
    std::array::from_fn(|column| {
        let (from, to) =
            (column * peaks.len() / COLUMNS, ((column + 1) * peaks.len()).div_ceil(COLUMNS));
        peaks[from..to].iter().copied().fold(0.0, f64::max)
    })
}
