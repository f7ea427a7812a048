//! Whom a daemon admits, and the log of its clients.

use std::time::{Duration, Instant};

use fastsgx_untrusted::{ClientEvent, Credentials};

use crate::sys;

/// Returns an observer that logs refusals, and all events if `verbose`. Anyone may be able to
/// connect, so after the first few refusals in a second the rest are only counted.
pub fn event_log(verbose: bool) -> impl FnMut(&ClientEvent<'_>) + Send {
    const REFUSALS: u32 = 5;
    let (mut second, mut refusals) = (Instant::now(), 0);
    let name = |who: &Credentials| format!("process {} of user {}", who.pid, who.uid);
    move |event| match event {
        ClientEvent::Refused { credentials, fault, .. } => {
            if second.elapsed() >= Duration::from_secs(1) {
                if refusals > REFUSALS {
                    log!("refused {} more", refusals - REFUSALS);
                }
                (second, refusals) = (Instant::now(), 0);
            }
            refusals += 1;
            if refusals <= REFUSALS {
                log!("refused {}: {fault}", name(credentials));
            }
        }
        ClientEvent::Attached { eid, credentials, .. } if verbose => {
            log!("{} is {eid}", name(credentials))
        }
        ClientEvent::Left { eid, .. } if verbose => log!("{eid} has left"),
        _ => {}
    }
}

// The options that admit others beside a server's own user.
#[derive(clap::Args)]
pub struct Admission {
    /// Also admit this user, by name or number; may be repeated
    #[arg(long, value_name = "USER", value_parser = sys::user_id)]
    admit_user: Vec<u32>,
    /// Also admit the members of this group, by name or number; may be repeated
    #[arg(long, value_name = "GROUP", value_parser = sys::group_id)]
    admit_group: Vec<u32>,
    /// Admit every process that can reach the socket
    #[arg(long)]
    admit_anyone: bool,
}

impl Admission {
    /// Returns the filter for `Listener::admit`, or `None` if no option admits anyone.
    pub fn filter(&self) -> Option<impl Fn(&Credentials) -> bool + Send + 'static> {
        let (anyone, users, groups) =
            (self.admit_anyone, self.admit_user.clone(), self.admit_group.clone());
        (anyone || !users.is_empty() || !groups.is_empty()).then_some(move |who: &Credentials| {
            anyone
                || users.contains(&who.uid)
                || who.groups.iter().chain([&who.gid]).any(|gid| groups.contains(gid))
        })
    }
}
