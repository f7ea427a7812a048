//! Noticing that every worker waits for a message that can no longer arrive.

/// Names one count of stuck workers. A message that is passed over starts a new one, since it may
/// match a receive that was counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Round(u64);

/// What a worker learns when it reports that it is stuck.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    /// It is the first of its round: it must wake the others, so that they report too.
    First,
    /// Some worker may still receive.
    Undecided,
    /// It is the last: it must wake the others, and they all give `Backlog`.
    Standstill,
}

#[derive(Debug, Default)]
pub(crate) struct Standstill {
    round: Round,
    stuck: usize,
    /// The last round that counted every worker, and the messages passed over then.
    verdict: Option<(Round, usize)>,
}

impl Standstill {
    pub(super) fn new_round(&mut self) {
        self.round.0 = self.round.0.wrapping_add(1);
        self.stuck = 0;
    }

    /// Counts a worker that matches nothing while the quota is used up. `counted` is that worker's
    /// note of the round that it was last counted in.
    pub(crate) fn report(
        &mut self,
        counted: &mut Option<Round>,
        workers: usize,
        passed_over: usize,
    ) -> Finding {
        let is_new = counted.replace(self.round) != Some(self.round);
        self.stuck += usize::from(is_new);
        if self.stuck >= workers {
            self.verdict = Some((self.round, passed_over));
            self.new_round();
            Finding::Standstill
        } else if is_new && self.stuck == 1 {
            Finding::First
        } else {
            Finding::Undecided
        }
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
