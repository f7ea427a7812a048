//! The tables, and the figures that compare two contenders.

use crate::field::Outcome;
pub use crate::measure::figures::{print_figures, Figure, Target, Unit};

/// Prints one comparison. Ratios are to `base`.
pub fn print_table(unit: &str, outcomes: &[Outcome], base: &Outcome) {
    let percentiles = base.samples.as_ref().map(|_| format!("{:>8}{:>8}", "p50", "p99"));
    println!(
        "  {:<34}{unit:>13}{:>8}  {:<13}{}  setting",
        "",
        "ratio",
        "quartiles",
        percentiles.unwrap_or_default(),
    );
    for outcome in outcomes {
        let ratios = outcome.series.over(&base.series);
        let quartiles = format!("{:.2}-{:.2}", ratios.quantile(0.25), ratios.quantile(0.75));
        let percentiles = outcome
            .samples
            .as_ref()
            .map(|samples| format!("{:>8.0}{:>8.0}", samples.median(), samples.quantile(0.99)));
        println!(
            "  {:<34}{:>13.1}{:>7.2}x  {quartiles:<13}{}  {}",
            outcome.name,
            outcome.series.nanos(),
            ratios.median(),
            percentiles.unwrap_or_default(),
            outcome.setting,
        );
    }
}

impl Figure {
    /// How many times as long `subject` takes as `base`.
    pub fn cost(what: &str, subject: &Outcome, base: &Outcome, at_most: f64) -> Self {
        Self::new(what, subject.over(base), Unit::Times, Target::AtMost(at_most))
    }

    /// How many times as fast `subject` is as the best of `rivals`.
    pub fn lead<'a>(
        what: &str,
        subject: &Outcome,
        rivals: impl IntoIterator<Item = &'a Outcome>,
        at_least: f64,
    ) -> Self {
        let rival = subject.closest(rivals);
        let what = format!("{what}: speed over {}", rival.name);
        Self::new(what, rival.over(subject), Unit::Times, Target::AtLeast(at_least))
    }
}
