//! The replay's chart: a grid of small bar charts, a bar for each cluster.

use crate::report::number;

const COLOURS: [&str; 4] = ["#9aa0a6", "#e69f00", "#56b4e9", "#0072b2"];
const LABELS_WIDTH: usize = 190;
const PANEL_WIDTH: usize = 300;
const LONGEST_BAR: f64 = 235.0;
const ROW_HEIGHT: usize = 135;
const BAR_PITCH: usize = 23;
const TOP: usize = 84;

pub struct Panel {
    pub title: &'static str,
    pub values: Vec<f64>,
}

fn text(x: usize, y: usize, style: &str, text: &str) -> String {
    format!("<text x='{x}' y='{y}' {style}>{text}</text>\n")
}

/// Each panel has its own scale, from 0.
pub fn draw(subtitle: &str, series: &[String], rows: &[[Panel; 2]]) -> String {
    let (width, height) = (LABELS_WIDTH + 2 * PANEL_WIDTH, TOP + rows.len() * ROW_HEIGHT - 16);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         viewBox='0 0 {width} {height}' font-family='sans-serif' font-size='13' fill='#202124'>\n\
         <rect width='100%' height='100%' fill='white'/>\n"
    );
    svg += &text(
        16,
        28,
        "font-size='17' font-weight='bold'",
        "One workload under three kinds of limit",
    );
    svg += &text(16, 48, "fill='#5f6368'", subtitle);
    for (row, panels) in rows.iter().enumerate() {
        let top = TOP + row * ROW_HEIGHT;
        let bar_top = |bar: usize| top + 9 + bar * BAR_PITCH;
        for (bar, name) in series.iter().enumerate() {
            svg += &text(LABELS_WIDTH - 10, bar_top(bar) + 14, "text-anchor='end'", name);
        }
        for (column, panel) in panels.iter().enumerate() {
            let left = LABELS_WIDTH + column * PANEL_WIDTH;
            let largest = panel.values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
            svg += &text(left, top, "font-weight='bold'", panel.title);
            for (bar, (&value, colour)) in panel.values.iter().zip(COLOURS).enumerate() {
                let (y, length) = (bar_top(bar), (value / largest * LONGEST_BAR) as usize);
                svg += &format!(
                    "<rect x='{left}' y='{y}' width='{length}' height='19' fill='{colour}'/>\n"
                );
                svg += &text(left + length + 6, y + 14, "", &number(value));
            }
        }
    }
    svg + "</svg>\n"
}
