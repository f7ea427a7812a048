//! What goes to the audit log.

use fastsgx_keystore_protocol::host::Entry;
use fastsgx_keystore_protocol::{Answer, Handle, Refusal, Request, Role, Source};
use fastsgx_trusted::Worker;

use crate::lock::lock;
use crate::state::{Caller, Service};

/// The most of a label that the audit log gets.
const LOGGED_LABEL: usize = 256;

/// Which objects a request's entry names. A change that concerns only session objects has no entry, but a
/// copy of a private key always has, so that each use can be traced to its key.
enum Subject {
    None,
    Used(Handle),
    Changed(Handle),
    Made,
    Copied(Handle),
}

/// Returns a request's name in the audit log. Requests that only read have none.
fn action(request: &Request<'_>) -> Option<(&'static str, Subject)> {
    Some(match *request {
        Request::Token
        | Request::Random(_)
        | Request::Logout
        | Request::CloseSession
        | Request::Find(_)
        | Request::Attributes(_)
        | Request::BeginReceive(_)
        | Request::Send => return None,
        Request::InitToken { .. } => ("init-token", Subject::None),
        Request::InitPin(_) => ("init-pin", Subject::None),
        Request::SetPin { .. } => ("set-pin", Subject::None),
        Request::Login(Role::User, _) => ("login", Subject::None),
        Request::Login(Role::Officer, _) => ("officer-login", Subject::None),
        Request::BeginSend(_) => ("send", Subject::None),
        Request::Receive(..) => ("receive", Subject::None),
        Request::Create(_) => ("create", Subject::Made),
        Request::AddKey { source: Source::Pkcs8(_), .. } => ("import", Subject::Made),
        Request::AddKey { .. } => ("generate", Subject::Made),
        Request::Copy(alias, _) => ("copy", Subject::Copied(alias)),
        Request::SetAttributes(alias, _) => ("change", Subject::Changed(alias)),
        Request::Destroy(alias) => ("destroy", Subject::Changed(alias)),
        Request::Sign(alias, ..) => ("sign", Subject::Used(alias)),
        Request::Decrypt(alias, ..) => ("decrypt", Subject::Used(alias)),
        Request::Derive(alias, ..) => ("derive", Subject::Used(alias)),
    })
}

/// An object as the log names it.
struct Named {
    handle: Handle,
    label: Vec<u8>,
    is_in_session: bool,
    is_private_key: bool,
}

impl Service {
    /// Serves a request. Its entry is sent to the host before the answer is returned.
    pub(crate) fn serve_audited(
        &self,
        worker: &mut Worker,
        caller: &Caller,
        request: Request<'_>,
    ) -> Result<Answer, Refusal> {
        let Some((action, subject)) = action(&request) else {
            return self.serve(worker, caller, request);
        };
        let is_part = matches!(request, Request::Receive(..));
        let named = match subject {
            Subject::Used(alias) | Subject::Changed(alias) | Subject::Copied(alias) => {
                Some(self.name(caller, alias))
            }
            Subject::None | Subject::Made => None,
        };
        let answer = self.serve(worker, caller, request);
        let mut original = None;
        let object = match (&answer, subject) {
            // Its client asks again at once.
            (Err(Refusal::Wait(_) | Refusal::StaleLogin), _) => return answer,
            (Ok(Answer::Done), _) if is_part => return answer,
            (_, Subject::Changed(_)) if named.as_ref().is_some_and(|it| it.is_in_session) => {
                return answer
            }
            (Ok(Answer::Handles(made)), Subject::Made | Subject::Copied(_)) => {
                original = named.as_ref().map(|it| it.handle);
                let is_key_copy = named.is_some_and(|it| it.is_private_key);
                let mut made = made.iter().map(|&alias| self.name(caller, alias));
                let Some(new) = made.find(|it| is_key_copy || !it.is_in_session) else {
                    return answer;
                };
                Some(new)
            }
            _ => named,
        };
        let object = object.as_ref().map(|it| (it.handle, &it.label[..]));
        let refusal = answer.as_ref().err().cloned();
        self.host
            .audit(worker, &Entry { process: caller.process, action, object, original, refusal })?;
        answer
    }

    fn name(&self, caller: &Caller, alias: Handle) -> Named {
        match lock(&self.table).resolve(&caller.anonymous(), alias) {
            Some((handle, object)) => Named {
                handle,
                label: object.attributes.label().iter().copied().take(LOGGED_LABEL).collect(),
                is_in_session: object.file().is_none(),
                is_private_key: object.key.is_some(),
            },
            None => Named {
                handle: alias,
                label: Vec::new(),
                is_in_session: false,
                is_private_key: false,
            },
        }
    }
}
