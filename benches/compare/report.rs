//! The tables, and each figure beside its target.

use std::fmt;

use crate::field::Outcome;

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

#[derive(Clone, Copy, Debug)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    Under(f64),
}

#[derive(Clone, Copy, Debug)]
pub enum Unit {
    Times,
    Percent,
    KiB,
    Count,
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Times => format!("{value:.2}x"),
            Self::Percent => format!("{value:.2}%"),
            Self::KiB => format!("{value:.0} KiB"),
            Self::Count => format!("{value:.0}"),
        }
    }
}

/// A measured figure that has a target.
pub struct Figure {
    what: String,
    value: f64,
    unit: Unit,
    target: Target,
}

impl Figure {
    pub fn new(what: impl fmt::Display, value: f64, unit: Unit, target: Target) -> Self {
        Self { what: what.to_string(), value, unit, target }
    }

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

/// Prints each figure beside its target, and whether it was met if `judge` is set.
pub fn print_figures(figures: &[Figure], judge: bool) {
    let width = figures.iter().map(|figure| figure.what.len()).max().unwrap_or(0);
    for Figure { what, value, unit, target } in figures {
        let (relation, bound, met) = match *target {
            Target::AtMost(bound) => ("at most", bound, *value <= bound),
            Target::AtLeast(bound) => ("at least", bound, *value >= bound),
            Target::Under(bound) => ("under", bound, *value < bound),
        };
        let verdict = match (judge, met) {
            (false, _) => "not judged",
            (true, true) => "met",
            (true, false) => "MISSED",
        };
        let (value, target) = (unit.show(*value), format!("{relation} {}", unit.show(bound)));
        println!("  {what:<width$}{value:>10}  {target:<17}{verdict}");
    }
}
