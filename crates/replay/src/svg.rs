//! Charts as SVG, with no style, script or id, so that a page with a strict policy can inline one.

use std::fmt::Write;

use crate::chart::Chart;

const WIDTH: f64 = 760.0;
const HEIGHT: f64 = 270.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = WIDTH - 92.0;
const TOP: f64 = 44.0;
const BOTTOM: f64 = HEIGHT - 32.0;

// Each has enough contrast on white and on near black.
const REAL: &str = "#8a8f98";
const REPLAYED: &str = "#2f7fd1";
const SOFT: &str = "#b8790a";
const HARD: &str = "#de4b45";

fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn frame(height: f64, label: &str, body: &str) -> String {
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\" width=\"{WIDTH}\" \
         height=\"{height}\" role=\"img\" aria-label=\"{label}\" font-family=\"sans-serif\" font-size=\"12\">\n{body}</svg>\n"
    )
}

/// A file of charts, one below the other, with a background of its own.
pub fn svg_file(charts: &[Chart]) -> String {
    let mut body = "<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n".to_owned();
    for (index, chart) in charts.iter().enumerate() {
        let (down, drawing) = (index as f64 * HEIGHT, chart.drawing());
        _ = writeln!(
            body,
            "<g color=\"#1f2328\" transform=\"translate(0 {down})\">\n{drawing}</g>"
        );
    }
    frame(charts.len() as f64 * HEIGHT, "Usage over time", &body)
}

impl Chart {
    /// Text and axes take the colour of the text around it.
    pub fn svg(&self) -> String {
        frame(HEIGHT, &escape(&format!("Usage over time: {}", self.title())), &self.drawing())
    }

    fn drawing(&self) -> String {
        let (mut svg, axis) = (String::new(), self.axis(5));
        let y = |amount: f64| BOTTOM - (BOTTOM - TOP) * amount / axis.top();
        let x = |fraction: f64| LEFT + (RIGHT - LEFT) * fraction;
        let text = |x: f64, y: f64, colour: &str, more: &str, text: &str| {
            format!(
                "<text x=\"{x:.1}\" y=\"{y:.1}\" fill=\"{colour}\"{more}>{}</text>\n",
                escape(text)
            )
        };
        let rule = |y: f64, colour: &str, more: &str| {
            format!("<path d=\"M{LEFT} {y:.1}H{RIGHT}\" stroke=\"{colour}\" {more}/>\n")
        };
        svg += &text(
            LEFT,
            24.0,
            "currentColor",
            " font-size=\"14\" font-weight=\"bold\"",
            &self.title(),
        );
        for amount in (0..=axis.steps).map(|step| axis.at(step)) {
            let opacity = if amount == 0.0 { 0.6 } else { 0.12 };
            svg += &rule(y(amount), "currentColor", &format!("stroke-opacity=\"{opacity}\""));
            svg += &text(
                LEFT - 8.0,
                y(amount) + 4.0,
                "currentColor",
                " text-anchor=\"end\"",
                &axis.label(amount),
            );
        }
        for fraction in [0.0, 0.25, 0.5, 0.75, 1.0] {
            _ = writeln!(
                svg,
                "<path d=\"M{:.1} {BOTTOM}v5\" stroke=\"currentColor\" stroke-opacity=\"0.6\"/>",
                x(fraction)
            );
            svg += &text(
                x(fraction),
                BOTTOM + 19.0,
                "currentColor",
                " text-anchor=\"middle\"",
                &self.time_label(fraction),
            );
        }

        let series =
            [(&self.real, REAL, 0.45, "as it was"), (&self.replayed, REPLAYED, 0.75, "replayed")];
        for (place, (peaks, colour, opacity, name)) in
            series.into_iter().filter(|it| !it.0.is_empty()).enumerate()
        {
            let fill = format!("fill=\"{colour}\" fill-opacity=\"{opacity}\"");
            _ = write!(svg, "<path {fill} d=\"M{LEFT} {BOTTOM}");
            for (index, peak) in peaks.iter().enumerate() {
                if peaks.get(index + 1) != Some(peak) {
                    _ = write!(
                        svg,
                        "V{:.1}H{:.1}",
                        y(*peak),
                        x((index + 1) as f64 / peaks.len() as f64)
                    );
                }
            }
            _ = writeln!(svg, "V{BOTTOM}Z\"/>");
            let top = 12.0 + 15.0 * place as f64;
            _ = writeln!(
                svg,
                "<rect x=\"{}\" y=\"{}\" width=\"10\" height=\"10\" {fill}/>",
                RIGHT + 8.0,
                top - 5.0
            );
            svg += &text(RIGHT + 22.0, top + 4.0, "currentColor", "", name);
        }

        let mut highest = 0.0;
        for (bound, colour, name, dashes) in
            [(self.hard, HARD, "hard", "none"), (self.soft, SOFT, "soft", "6 4")]
        {
            let Some(bound) = bound else { continue };
            if bound <= axis.top() {
                svg += &rule(
                    y(bound),
                    colour,
                    &format!("stroke-width=\"1.5\" stroke-dasharray=\"{dashes}\""),
                );
            }
            // The two labels stay apart, and that of a limit above the chart stays on it.
            let label = (y(bound).max(TOP + 2.0) + 4.0).max(highest);
            let arrow = if bound > axis.top() { "\u{2191} " } else { "" };
            svg += &text(
                RIGHT + 8.0,
                label,
                colour,
                "",
                &format!("{arrow}{name} {}", axis.label(bound)),
            );
            highest = label + 13.0;
        }
        svg
    }
}
