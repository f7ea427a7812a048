//! PINs, the delay after a wrong one, and who has logged in.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastsgx_keystore_protocol::{LoginId, Refusal, Role, Secret, PIN_LEN};
use fastsgx_trusted::Eid;
use ring::digest::{digest, SHA256};
use serde::{Deserialize, Serialize};

use crate::random::random;

const MAX_LOGINS: usize = 4096;

/// The delay after a first wrong PIN. Each further one doubles it, up to eight seconds.
const FIRST_DELAY: Duration = Duration::from_millis(250);
const MAX_DOUBLINGS: u32 = 5;
/// After this long with no wrong PIN, the delay starts again from `FIRST_DELAY`. A right PIN does not
/// reset it, or a busy server would keep doing that for an attacker.
const RESET_AFTER: Duration = Duration::from_secs(60);
/// This many users can have a delay of their own. All others then share one, so that someone with many
/// user ids cannot guess much faster.
const MAX_DELAYED_USERS: usize = 4;

fn hash(bytes: &[u8]) -> [u8; 32] {
    digest(&SHA256, bytes).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

/// A salted hash of a PIN. It is only ever stored sealed, so a fast hash is enough.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pin {
    salt: [u8; 16],
    hash: [u8; 32],
}

impl Pin {
    pub(crate) fn new(pin: &[u8]) -> Result<Self, Refusal> {
        if !PIN_LEN.contains(&pin.len()) {
            return Err(Refusal::PinLength);
        }
        Ok(Pin::salted(random()?, pin))
    }

    fn salted(salt: [u8; 16], pin: &[u8]) -> Self {
        Pin { salt, hash: hash(&Secret::new([&salt, pin].concat())) }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Login {
    pub(crate) role: Role,
    pub(crate) client: Eid,
}

struct Delay {
    doublings: u32,
    /// When the next PIN may be tried.
    until: Instant,
    was_last_wrong: bool,
}

/// The delays for one role's PIN, by user id. `None` stands for the users that share one.
#[derive(Default)]
struct RateLimiter(BTreeMap<Option<u32>, Delay>);

impl RateLimiter {
    fn check(
        &mut self,
        uid: u32,
        now: Instant,
        is_right: impl FnOnce() -> bool,
    ) -> Result<(), Refusal> {
        self.0.retain(|_, delay| now.duration_since(delay.until) <= RESET_AFTER);
        let is_alone = self.0.contains_key(&Some(uid)) || self.0.len() < MAX_DELAYED_USERS;
        let user = is_alone.then_some(uid);
        let delay = self.0.get(&user);
        if let Some(left) = delay.and_then(|delay| delay.until.checked_duration_since(now)) {
            return Err(Refusal::Wait(left.as_millis().min(10_000) as u16 + 1));
        } else if is_right() {
            self.0.entry(user).and_modify(|delay| delay.was_last_wrong = false);
            return Ok(());
        }
        let doublings = delay.map_or(0, |delay| MAX_DOUBLINGS.min(delay.doublings + 1));
        let until = now + FIRST_DELAY * (1 << doublings);
        self.0.insert(user, Delay { doublings, until, was_last_wrong: true });
        Err(Refusal::WrongPin)
    }
}

#[derive(Default)]
pub(crate) struct Logins {
    /// Keyed by the hash of the login id, so that the time of a lookup reveals nothing about the id.
    open: BTreeMap<[u8; 32], Login>,
    /// One for each role.
    limiters: [RateLimiter; 2],
}

impl Logins {
    pub(crate) fn check(
        &mut self,
        role: Role,
        uid: u32,
        right: &Pin,
        tried: &[u8],
    ) -> Result<(), Refusal> {
        let is_right = || Pin::salted(right.salt, tried) == *right;
        self.limiters[role as usize].check(uid, Instant::now(), is_right)
    }

    /// Returns for each role whether this user's latest PIN was wrong.
    pub(crate) fn were_wrong(&self, uid: u32) -> [bool; 2] {
        self.limiters.each_ref().map(|it| it.0.get(&Some(uid)).is_some_and(|it| it.was_last_wrong))
    }

    pub(crate) fn begin(&mut self, login: Login) -> Result<LoginId, Refusal> {
        if self.open.len() == MAX_LOGINS {
            return Err(Refusal::Full);
        }
        let login_id: LoginId = random()?;
        self.open.insert(hash(&login_id), login);
        Ok(login_id)
    }

    pub(crate) fn role(&self, login_id: &LoginId) -> Result<Role, Refusal> {
        self.open.get(&hash(login_id)).map(|login| login.role).ok_or(Refusal::StaleLogin)
    }

    pub(crate) fn end_one(&mut self, login_id: &LoginId) {
        self.open.remove(&hash(login_id));
    }

    pub(crate) fn end(&mut self, picks: impl Fn(&Login) -> bool) {
        self.open.retain(|_, login| !picks(login));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wrong_pin_doubles_the_users_delay_until_a_quiet_minute() {
        let (mut limiter, mut now) = (RateLimiter::default(), Instant::now());
        let mut guess = |pause: u64| {
            now += Duration::from_secs(pause);
            assert_eq!(limiter.check(33, now, || false), Err(Refusal::WrongPin));
            assert_eq!(limiter.check(0, now, || true), Ok(()), "another user does not wait");
            let Err(Refusal::Wait(millis)) =
                limiter.check(33, now, || panic!("a PIN was judged too soon"))
            else {
                panic!()
            };
            now += Duration::from_millis(millis.into());
            assert_eq!(limiter.check(33, now, || true), Ok(()));
            millis - 1
        };
        let delays: Vec<_> = [0, 0, 0, 0, 0, 0, 59, 61].into_iter().map(&mut guess).collect();
        assert_eq!(delays, [250, 500, 1000, 2000, 4000, 8000, 8000, 250]);
    }

    #[test]
    fn many_user_ids_give_only_a_few_more_guesses() {
        let (mut limiter, now) = (RateLimiter::default(), Instant::now());
        let is_judged = |&uid: &u32| limiter.check(uid, now, || false) == Err(Refusal::WrongPin);
        assert_eq!((0..1000).filter(is_judged).count(), MAX_DELAYED_USERS + 1);
    }
}
