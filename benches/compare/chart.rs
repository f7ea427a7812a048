//! Draws results as an SVG bar chart.
//!
//! It has no background, and only mid-tones, so it can be read on a light page and on a dark one.

use std::fmt::{self, Display, Formatter};

use crate::field::{Outcome, Role};

const WIDTH: f64 = 760.0;
const MARGIN: f64 = 12.0;
/// Where the bars start, and how long the longest is.
const AXIS: f64 = 264.0;
const LONGEST: f64 = 430.0;
const HEADING: f64 = 34.0;
const ROW: f64 = 24.0;
const BAR: f64 = 16.0;
const GAP: f64 = 18.0;
const INK: &str = "#717b86";
const ACCENT: &str = "#2b7be9";

struct Bar {
    name: &'static str,
    role: Role,
    nanos: f64,
}

/// One comparison, fastest first.
pub struct Panel {
    title: &'static str,
    unit: &'static str,
    bars: Vec<Bar>,
}

impl Panel {
    /// A bar is the median time of `base` times its contender's median ratio to `base`, so the
    /// lengths keep the proportions that were measured round by round.
    pub fn new(
        title: &'static str,
        unit: &'static str,
        outcomes: &[Outcome],
        base: &Outcome,
    ) -> Self {
        let bar = |outcome: &Outcome| Bar {
            name: outcome.name,
            role: outcome.role,
            nanos: base.series.nanos() * outcome.over(base),
        };
        let mut bars = Vec::from_iter(outcomes.iter().map(bar));
        bars.sort_by(|a, b| a.nanos.total_cmp(&b.nanos));
        Self { title, unit, bars }
    }

    fn height(&self) -> f64 {
        HEADING + ROW * self.bars.len() as f64 + GAP
    }

    fn draw(&self, f: &mut Formatter<'_>, top: f64) -> fmt::Result {
        let (Panel { title, unit, .. }, y) = (self, top + 18.0);
        let title = format!(r#"<tspan font-size="17" font-weight="700">{title}</tspan>"#);
        let unit = format!(r#"<tspan dx="10">{unit}; native; shorter is better</tspan>"#);
        writeln!(f, r#"<text x="{MARGIN}" y="{y}">{title}{unit}</text>"#)?;
        let slowest = self.bars.iter().map(|bar| bar.nanos).fold(0.0, f64::max);
        for (row, bar) in self.bars.iter().enumerate() {
            bar.draw(f, top + HEADING + ROW * row as f64, LONGEST * bar.nanos / slowest)?;
        }
        Ok(())
    }
}

impl Bar {
    fn draw(&self, f: &mut Formatter<'_>, top: f64, length: f64) -> fmt::Result {
        let (text, paint) = match self.role {
            Role::FastSgx => (format!(r#" fill="{ACCENT}" font-weight="700""#), String::new()),
            Role::Floor => (String::new(), format!(r#" fill="none" stroke="{INK}""#)),
            Role::Peer | Role::Paper => (String::new(), r#" fill-opacity="0.6""#.into()),
        };
        let (baseline, decimals) = (top + BAR - 3.0, usize::from(self.nanos < 100.0));
        let (name, nanos) = (escape(self.name), self.nanos);
        let (left, right) = (AXIS - 10.0, AXIS + length + 8.0);
        writeln!(
            f,
            r#"<g{text}>
  <text x="{left}" y="{baseline}" text-anchor="end">{name}</text>
  <rect x="{AXIS}" y="{top}" width="{length:.1}" height="{BAR}" rx="2"{paint}/>
  <text x="{right:.1}" y="{baseline}">{nanos:.decimals$}</text>
</g>"#
        )
    }
}

/// Displays as an SVG document.
pub struct Chart<'a> {
    pub panels: &'a [Panel],
    /// Lines of small print.
    pub notes: &'a [String],
}

impl Display for Chart<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let panels: f64 = self.panels.iter().map(Panel::height).sum();
        let height = 2.0 * MARGIN + panels + GAP * self.notes.len() as f64;
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="14" fill="{INK}">"#,
        )?;
        writeln!(f, "<title>FastSGX and its peers, measured natively</title>")?;
        let mut top = MARGIN;
        for panel in self.panels {
            panel.draw(f, top)?;
            top += panel.height();
        }
        for note in self.notes {
            let (y, note) = (top + 12.0, escape(note));
            writeln!(f, r#"<text x="{MARGIN}" y="{y}" font-size="12">{note}</text>"#)?;
            top += GAP;
        }
        writeln!(f, "</svg>")
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
