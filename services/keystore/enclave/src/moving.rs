//! The requests that [copy](crate::transfer) the store to an empty one on another machine.

use fastsgx_attest::Versions;
use fastsgx_keystore_protocol::{Answer, OwnerSecret, Refusal, Role};
use fastsgx_trusted::Worker;

use crate::lock::lock;
use crate::state::{Caller, Service};
use crate::store::{by_file, from_records, to_records};
use crate::table::{Contents, Objects, MAX_STORED};
use crate::transfer::{accept, fail, new_key, offer, transcript, Cipher, Part, Transfer};

fn replaced() -> Refusal {
    fail("the server has restarted, or another copy has begun")
}

impl Service {
    fn check_officer(&self, caller: &Caller) -> Result<(), Refusal> {
        (self.role(caller)? == Some(Role::Officer)).then_some(()).ok_or(Refusal::NotLoggedIn)
    }

    fn check_empty(&self) -> Result<(), Refusal> {
        match self.token() {
            Ok(_) => Err(fail("the receiving store has a token; only an empty one takes a copy")),
            Err(_) => Ok(()),
        }
    }

    pub(crate) fn begin_receive(
        &self,
        worker: &mut Worker,
        caller: &Caller,
        owner: OwnerSecret,
    ) -> Result<Answer, Refusal> {
        self.check_empty().and(self.check_owner(Some(owner)))?;
        let (private, public) = new_key()?;
        let answer = offer(worker, public, &transcript(public, None))?;
        *lock(&self.transfer) = Some((caller.client, Transfer::AwaitingSender(private, public)));
        Ok(answer)
    }

    pub(crate) fn begin_send(
        &self,
        worker: &mut Worker,
        caller: &Caller,
        their_offer: &[u8],
    ) -> Result<Answer, Refusal> {
        // The lock keeps the token from being initialized again between the check and the copy.
        let store = lock(&self.store);
        self.check_officer(caller)?;
        let Contents { token, objects } = lock(&self.table).stored.clone();
        drop(store);

        let receiver =
            accept(worker, their_offer, Versions::SameOrLater, |key| transcript(key, None))?;
        let (private, public) = new_key()?;
        let data = transcript(receiver, Some(public));
        let (answer, cipher) =
            (offer(worker, public, &data)?, Cipher::agree(private, receiver, &data)?);
        let files = by_file(&objects).into_iter().map(|(name, all)| (name.into(), all)).collect();
        *lock(&self.transfer) = Some((caller.client, Transfer::Sending(cipher, files, token)));
        Ok(answer)
    }

    pub(crate) fn send_part(&self, caller: &Caller) -> Result<Answer, Refusal> {
        self.check_officer(caller)?;
        let mut transfer = lock(&self.transfer);
        let own = transfer.as_mut().filter(|(client, _)| *client == caller.client);
        let Some((_, Transfer::Sending(cipher, files, token))) = own else {
            return Err(replaced());
        };
        let file = files.pop().map(|(name, objects)| Part::File(name, to_records(&objects)));
        match file.or_else(|| token.take().map(Part::Token)) {
            Some(part) => cipher.seal(&part).map(Answer::Bytes),
            None => Ok(Answer::Done),
        }
    }

    /// A failure ends the copy.
    pub(crate) fn receive_part(
        &self,
        worker: &Worker,
        caller: &Caller,
        owner: OwnerSecret,
        part: &[u8],
    ) -> Result<Answer, Refusal> {
        self.check_owner(Some(owner))?;
        let mut transfer = lock(&self.transfer);
        let (_, state) = transfer.take_if(|(it, _)| *it == caller.client).ok_or_else(replaced)?;
        let next = match state {
            Transfer::Sending(..) => return Err(replaced()),
            Transfer::AwaitingSender(private, own) => {
                let sender = accept(worker, part, Versions::Any, |key| transcript(own, Some(key)))?;
                let cipher = Cipher::agree(private, sender, &transcript(own, Some(sender)))?;
                Transfer::Receiving(cipher, Objects::new())
            }
            Transfer::Receiving(mut cipher, mut objects) => match cipher.open(part)? {
                Part::File(_, records) if objects.len() + records.len() > MAX_STORED => {
                    return Err(Refusal::Full)
                }
                Part::File(name, records) => {
                    objects.extend(from_records(records, &name)?);
                    Transfer::Receiving(cipher, objects)
                }
                Part::Token(token) => {
                    self.save_copy(worker, Contents { token: Some(token), objects })?;
                    return Ok(self.token_info(caller));
                }
            },
        };
        *transfer = Some((caller.client, next));
        Ok(Answer::Done)
    }

    fn save_copy(&self, worker: &Worker, copy: Contents) -> Result<(), Refusal> {
        let mut store = lock(&self.store);
        self.check_empty()?;
        store.save_copy(worker, &copy)?;
        lock(&self.table).replace(copy);
        Ok(())
    }
}
