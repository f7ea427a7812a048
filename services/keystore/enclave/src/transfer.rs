//! Copying the store to an empty one on another machine.
//!
//! Each enclave makes an X25519 key, and sends it with a quote. The receiver's quote covers its own key,
//! and the sender's covers both. The sender then encrypts each object file, and last the token. The
//! receiver writes nothing before it has the token.

use std::time::SystemTime;

use fastsgx_attest::{collateral, quote, Evidence, Verifier, Versions};
use fastsgx_keystore_protocol::{decode, encode, Answer, OwnerSecret, Refusal, Role, Secret};
use fastsgx_trusted::Worker;
use ring::aead::{Aad, LessSafeKey, Nonce, AES_256_GCM};
use ring::agreement::{agree_ephemeral, EphemeralPrivateKey, UnparsedPublicKey, X25519};
use ring::digest::{digest, SHA512};
use ring::hkdf::{Salt, HKDF_SHA256};
use ring::rand::SystemRandom;
use serde::{Deserialize, Serialize};

use crate::state::{lock, Caller, Service};
use crate::store::{by_file, from_records, to_records, Record};
use crate::table::{Contents, Objects, Token, MAX_STORED};

/// It holds the version of this protocol.
const LABEL: &str = "FastSGX key store copy 1";

type PublicKey = [u8; 32];

/// The first message of each side.
#[derive(Serialize, Deserialize)]
struct Offer {
    key: PublicKey,
    evidence: Evidence,
}

#[derive(Serialize, Deserialize)]
enum Part {
    /// It keeps its name, so that a backup of either store replaces it in the other.
    File(String, Vec<Record>),
    Token(Token),
}

pub(crate) enum Transfer {
    /// With the files and the token that are still to send.
    Sending(Cipher, Vec<(String, Objects)>, Option<Token>),
    AwaitingSender(EphemeralPrivateKey, PublicKey),
    Receiving(Cipher, Objects),
}

/// The key of one copy, and the number of its next part.
pub(crate) struct Cipher(Box<LessSafeKey>, u64);

fn fail(cause: impl ToString) -> Refusal {
    Refusal::Transfer(cause.to_string())
}

fn replaced() -> Refusal {
    fail("the server has restarted, or another copy has begun")
}

fn new_key() -> Result<(EphemeralPrivateKey, PublicKey), Refusal> {
    let private = EphemeralPrivateKey::generate(&X25519, &SystemRandom::new());
    let private = private.map_err(|_| Refusal::Unavailable)?;
    let public = private.compute_public_key().ok().and_then(|it| it.as_ref().try_into().ok());
    Ok((private, public.ok_or(Refusal::Unavailable)?))
}

/// Returns the data of a quote. The receiver's has no key of a sender.
fn transcript(receiver: PublicKey, sender: Option<PublicKey>) -> [u8; 64] {
    let hash = digest(&SHA512, &encode(&(LABEL, receiver, sender)));
    hash.as_ref().try_into().expect("SHA-512 has 64 bytes")
}

fn offer(worker: &mut Worker, key: PublicKey, data: &[u8; 64]) -> Result<Answer, Refusal> {
    let quote = quote(worker, data).map_err(fail)?;
    let collateral = Some(collateral(worker, &quote).map_err(fail)?);
    Ok(Answer::Bytes(encode(&Offer { key, evidence: Evidence { quote, collateral } })))
}

/// Verifies the other side's offer, and returns its key.
fn accept(
    worker: &Worker,
    offer: &[u8],
    versions: Versions,
    expected: impl FnOnce(PublicKey) -> [u8; 64],
) -> Result<PublicKey, Refusal> {
    let Offer { key, evidence } =
        decode(offer).map_err(|_| fail("the other side sent no quote"))?;
    let verifier = Verifier::own_product(worker, versions).map_err(fail)?;
    let verified = verifier.verify(&evidence, SystemTime::now());
    let verified =
        verified.map_err(|cause| fail(format!("the other enclave is refused: {cause}")))?;
    match verified.data == expected(key) {
        true => Ok(key),
        false => Err(fail("the other enclave's quote is not of this copy")),
    }
}

impl Cipher {
    fn agree(own: EphemeralPrivateKey, peer: PublicKey, salt: &[u8]) -> Result<Self, Refusal> {
        let key = agree_ephemeral(own, &UnparsedPublicKey::new(&X25519, peer), |secret| {
            let secret = Salt::new(HKDF_SHA256, salt).extract(secret);
            secret.expand(&[], &AES_256_GCM).map(|key| LessSafeKey::new(key.into()))
        });
        Ok(Cipher(key.flatten().map_err(|_| Refusal::Malformed)?.into(), 0))
    }

    fn next_nonce(&mut self) -> Nonce {
        let mut nonce = [0; 12];
        nonce[..8].copy_from_slice(&self.1.to_le_bytes());
        self.1 += 1;
        Nonce::assume_unique_for_key(nonce)
    }

    fn seal(&mut self, part: &Part) -> Result<Secret, Refusal> {
        let (nonce, mut bytes) = (self.next_nonce(), encode(part));
        let tag = self.0.seal_in_place_separate_tag(nonce, Aad::empty(), &mut bytes);
        bytes.extend(tag.map_err(|_| Refusal::Unavailable)?.as_ref());
        Ok(bytes)
    }

    fn open(&mut self, bytes: &[u8]) -> Result<Part, Refusal> {
        let (nonce, mut bytes) = (self.next_nonce(), Secret::new(bytes.into()));
        let part = self.0.open_in_place(nonce, Aad::empty(), &mut bytes);
        decode(part.map_err(|_| fail("a part of the copy was changed or lost on its way"))?)
    }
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
