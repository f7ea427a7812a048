//! The contenders of one comparison, and how they did.

use bench_support::rounds::{self, Contender, Series};
use bench_support::stats::Distribution;
use bench_support::tuning::{self, Setting};
use fastsgx_untrusted::{Config, Idle, Worker};

use crate::pair::{End, Pair, Work};
use crate::{contenders, Bench};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// What the hardware allows.
    Floor,
    FastSgx,
    /// Another library.
    Peer,
    /// A peer that follows the paper's design.
    Paper,
}

/// A contender at its best setting.
pub struct Entrant {
    name: &'static str,
    role: Role,
    setting: Setting,
}

impl Bench {
    /// Enters a contender with the best of these settings.
    pub fn enter(
        &self,
        name: &'static str,
        role: Role,
        settings: impl IntoIterator<Item = Setting>,
    ) -> Entrant {
        Entrant { name, role, setting: tuning::best(&self.plan, settings) }
    }

    /// A setting in which two threads do `work` over the ends that `link` makes.
    pub fn linked<E: End + Send + 'static>(
        &self,
        label: impl ToString,
        work: impl Work<E>,
        link: impl Fn() -> [E; 2],
    ) -> Setting {
        Setting::new(&self.plan, label, || {
            let [leader, follower] = link();
            Pair::on_thread(self.cpus.follower, work, leader, || follower)
        })
    }

    /// Enters FastSGX doing `work`, with this idle policy or else the default one.
    pub fn fastsgx(
        &self,
        name: &'static str,
        idle: Option<Idle>,
        work: impl Work<Worker>,
    ) -> Entrant {
        let label = idle.map_or("default".into(), |idle| format!("Idle::{idle:?}"));
        let setting = Setting::new(&self.plan, label, || {
            let config = idle.map_or_else(Config::default, |idle| Config::default().idle(idle));
            contenders::fastsgx::pair(self.cpus.follower, config, work)
        });
        self.enter(name, Role::FastSgx, [setting])
    }

    /// Alternates the entrants, and returns their results in the same order.
    pub fn compare(&self, entrants: &mut [Entrant]) -> Vec<Outcome> {
        let all = rounds::alternate(&self.plan, &mut contenders_of(entrants));
        let outcome = |(entrant, series): (&Entrant, _)| Outcome {
            name: entrant.name,
            role: entrant.role,
            setting: entrant.setting.label.clone(),
            series,
            samples: None,
        };
        entrants.iter().zip(all).map(outcome).collect()
    }

    /// Like [`Self::compare`], with a second pass that times each operation by itself.
    pub fn compare_and_sample(&self, entrants: &mut [Entrant]) -> Vec<Outcome> {
        let mut outcomes = self.compare(entrants);
        let earlier = Vec::from_iter(outcomes.iter().map(|outcome| outcome.series.clone()));
        let all = rounds::sample(&self.plan, &mut contenders_of(entrants), &earlier);
        for (outcome, samples) in outcomes.iter_mut().zip(all) {
            outcome.samples = Some(samples);
        }
        outcomes
    }
}

fn contenders_of(entrants: &mut [Entrant]) -> Vec<&mut dyn Contender> {
    let settings = entrants.iter_mut().map(|entrant| &mut entrant.setting);
    settings.map(|setting| setting as &mut dyn Contender).collect()
}

pub struct Outcome {
    pub name: &'static str,
    pub role: Role,
    pub setting: String,
    pub series: Series,
    /// The nanoseconds of single operations.
    pub samples: Option<Distribution>,
}

impl Outcome {
    /// The median over the rounds of this one's time divided by the other's.
    pub fn over(&self, other: &Self) -> f64 {
        self.series.over(&other.series).median()
    }

    /// The rival that does best against this one.
    pub fn closest<'a>(&self, rivals: impl IntoIterator<Item = &'a Self>) -> &'a Self {
        let by_ratio = |a: &&Self, b: &&Self| a.over(self).total_cmp(&b.over(self));
        rivals.into_iter().min_by(by_ratio).expect("no rival ran")
    }
}
