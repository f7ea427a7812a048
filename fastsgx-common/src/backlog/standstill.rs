//! Noticing that every worker waits for a message that can no longer arrive.

/// Names one count of stuck workers. A message that is passed over starts a new one, since it may
/// match a receive that was counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Round(u64);

#[derive(Debug, Default)]
pub(crate) struct Standstill {
    round: Round,
    stuck: usize,
    /// Whether the sleepers were woken to be counted in this round.
    is_called: bool,
    /// The last round that counted every worker, and the messages passed over then.
    verdict: Option<(Round, usize)>,
}

impl Standstill {
    pub(crate) fn new_round(&mut self) {
        self.round.0 = self.round.0.wrapping_add(1);
        (self.stuck, self.is_called) = (0, false);
    }

    /// Counts a worker that matches nothing while the quota is used up. `counted` is that worker's
    /// note of the round that it was last counted in. If it was the last, this gives the verdict.
    pub(crate) fn report(
        &mut self,
        counted: &mut Option<Round>,
        workers: usize,
        passed_over: usize,
    ) -> Option<usize> {
        self.stuck += usize::from(counted.replace(self.round) != Some(self.round));
        if self.stuck < workers {
            return None;
        }
        self.verdict = Some((self.round, passed_over));
        self.new_round();
        Some(passed_over)
    }

    /// Says whether this is the round's first call, and so has to wake the sleepers.
    pub(crate) fn call_roll(&mut self) -> bool {
        !core::mem::replace(&mut self.is_called, true)
    }

    /// The workers that were counted in this round.
    pub(crate) fn stuck(&self) -> usize {
        self.stuck
    }

    /// If that round ended in a standstill, the messages passed over then.
    pub(crate) fn verdict(&self, counted: Option<Round>) -> Option<usize> {
        self.verdict
            .filter(|&(round, _)| Some(round) == counted)
            .map(|(_, passed_over)| passed_over)
    }

    /// Stops counting a worker whose receive has ended.
    pub(crate) fn withdraw(&mut self, counted: Round) {
        self.stuck -= usize::from(counted == self.round);
    }
}
