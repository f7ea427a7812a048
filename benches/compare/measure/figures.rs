//! Each figure beside its target.

use std::fmt;

#[derive(Clone, Copy, Debug)]
#[allow(dead_code, reason = "no one benchmark has every kind")]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    Under(f64),
    Over(f64),
    /// The figure only has to be shown.
    Reported,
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
}

/// Prints each figure beside its target, and whether it was met if `judge` is set.
pub fn print_figures(figures: &[Figure], judge: bool) {
    let width = figures.iter().map(|figure| figure.what.len()).max().unwrap_or(0);
    for Figure { what, value, unit, target } in figures {
        let (relation, bound, met) = match *target {
            Target::AtMost(bound) => ("at most", bound, *value <= bound),
            Target::AtLeast(bound) => ("at least", bound, *value >= bound),
            Target::Under(bound) => ("under", bound, *value < bound),
            Target::Over(bound) => ("over", bound, *value > bound),
            Target::Reported => {
                println!("  {what:<width$}{:>10}  reported", unit.show(*value));
                continue;
            }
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
