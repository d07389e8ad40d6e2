//! The comparison with peers as an SVG: a panel for each era, with bars that start at nginx on a log scale.

use crate::workloads::Workload;

pub const MISSING: &str = "no figure";

/// Told apart with any colour vision, on both backgrounds.
const COLOURS: [&str; 6] = ["#2a7fdb", "#e08a00", "#8c8c96", "#009e73", "#cc79a7", "#d55e00"];
/// It paints its own background, since the page's theme may not be the system's.
const STYLE: &str = "text{font:13px system-ui,sans-serif;fill:#1f2328} .page{fill:#fff} .grid{stroke:#d8dee4} \
    .axis{stroke:#59636e} .soft{fill:#59636e;font-size:12px} .strong{font-weight:600} \
    .end{text-anchor:end} .middle{text-anchor:middle} \
    @media(prefers-color-scheme:dark){text{fill:#e6edf3} .page{fill:#0d1117} .grid{stroke:#30363d} \
    .axis{stroke:#9198a1} .soft{fill:#9198a1}}";
const MARGIN: f64 = 16.0;
const LABELS: f64 = 104.0;
const PLOT: f64 = 270.0;
/// Leaves room for the figure after the longest bar.
const PANEL: f64 = LABELS + PLOT + 46.0;
const TOP: f64 = 100.0;
const BAR: f64 = 16.0;
const GAP: f64 = 14.0;

pub struct Row<'a> {
    pub workload: &'a Workload,
    /// One for each gateway, unless it cannot do the work.
    pub ratios: Vec<Option<f64>>,
}

pub fn draw(names: &[String], rows: &[Row]) -> String {
    let panels: Vec<_> = rows.chunk_by(|a, b| a.workload.client == b.workload.client).collect();
    let powers = || rows.iter().flat_map(|row| &row.ratios).flatten().map(|ratio| ratio.log10());
    let scale = Scale { least: powers().fold(-0.5, f64::min) - 0.1, most: powers().fold(1.0, f64::max) };
    let tallest = panels.iter().map(|rows| rows.len()).max().unwrap_or_default();
    let bottom = TOP + tallest as f64 * (names.len() as f64 * BAR + GAP);

    let title =
        "CPU for one request, as a multiple of nginx relaying the same bytes. Log scale; less is better.";
    let (mut body, mut x) = (text(MARGIN, 26.0, "strong", title), MARGIN);
    for (name, colour) in names.iter().zip(COLOURS.iter().cycle()) {
        body += &(bar(x, x + 12.0, 41.0, colour) + &text(x + 18.0, 52.0, "", name));
        x += 44.0 + 7.0 * name.chars().count() as f64;
    }
    for (number, rows) in panels.iter().enumerate() {
        body += &panel(rows, &scale, MARGIN + number as f64 * PANEL, bottom);
    }
    let (width, height) = (x.max(2.0 * (MARGIN + PANEL)), bottom + 32.0);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img">
<title>{title}</title>
<style>{STYLE}</style>
<rect class="page" width="100%" height="100%" rx="6"/>
{body}</svg>
"#
    )
}

/// To about three digits.
pub fn rounded(ratio: f64) -> String {
    let decimals = [10.0, 100.0].into_iter().filter(|&bound| ratio < bound).count();
    format!("{ratio:.decimals$}")
}

/// The ends of the axis, as powers of ten.
struct Scale {
    least: f64,
    most: f64,
}

fn panel(rows: &[Row], &Scale { least, most }: &Scale, left: f64, bottom: f64) -> String {
    let place = |power: f64| left + LABELS + PLOT * (power - least) / (most - least);
    let (nginx, era) = (place(0.0), rows[0].workload.client);
    let mut svg = text(left + LABELS, TOP - 14.0, "strong", &format!("A {era} client ({})", era.revision()));
    for power in 0..=most as i32 {
        let (class, label) = if power == 0 {
            ("axis", "nginx".into())
        } else {
            ("grid", format!("{}×", 10_u64.pow(power as u32)))
        };
        let x = place(power.into());
        svg += &format!("<path class=\"{class}\" d=\"M{x:.1} {}V{bottom}\"/>\n", TOP - 4.0);
        svg += &text(x, bottom + 16.0, "soft middle", &label);
    }
    let mut y = TOP;
    for Row { workload, ratios } in rows {
        svg += &text(left + LABELS - 8.0, y + ratios.len() as f64 * BAR / 2.0 + 4.0, "end", &workload.title);
        for (ratio, colour) in ratios.iter().zip(COLOURS.iter().cycle()) {
            let end = ratio.map_or(nginx, |ratio| place(ratio.log10()));
            let figure = ratio.map_or(MISSING.to_owned(), |ratio| rounded(ratio) + "×");
            svg += &bar(nginx.min(end), nginx.max(end), y + 2.0, colour);
            svg += &text(nginx.max(end) + 5.0, y + 12.0, "soft", &figure);
            y += BAR;
        }
        y += GAP;
    }
    svg
}

fn bar(from: f64, to: f64, y: f64, colour: &str) -> String {
    format!("<rect x=\"{from:.1}\" y=\"{y}\" width=\"{:.1}\" height=\"12\" fill=\"{colour}\"/>\n", to - from)
}

fn text(x: f64, y: f64, class: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x=\"{x:.1}\" y=\"{y}\" class=\"{class}\">{words}</text>\n")
}
