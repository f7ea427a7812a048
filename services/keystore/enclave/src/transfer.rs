//! The protocol that copies the store to another machine.
//!
//! Each enclave makes an X25519 key, and sends it with a quote. The receiver's quote covers its own key,
//! and the sender's covers both. The sender then encrypts each object file, and last the token. The
//! receiver writes nothing before it has the token.

use std::time::SystemTime;

use fastsgx_attest::{collateral, quote, Evidence, Verifier, Versions};
use fastsgx_keystore_protocol::{decode, encode, Answer, Refusal, Secret};
use fastsgx_trusted::Worker;
use ring::aead::{Aad, LessSafeKey, Nonce, AES_256_GCM};
use ring::agreement::{agree_ephemeral, EphemeralPrivateKey, UnparsedPublicKey, X25519};
use ring::digest::{digest, SHA512};
use ring::hkdf::{Salt, HKDF_SHA256};
use ring::rand::SystemRandom;
use serde::{Deserialize, Serialize};

use crate::store::Record;
use crate::table::{Objects, Token};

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
pub(crate) enum Part {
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

pub(crate) fn fail(cause: impl ToString) -> Refusal {
    Refusal::Transfer(cause.to_string())
}

pub(crate) fn new_key() -> Result<(EphemeralPrivateKey, PublicKey), Refusal> {
    let private = EphemeralPrivateKey::generate(&X25519, &SystemRandom::new());
    let private = private.map_err(|_| Refusal::Unavailable)?;
    let public = private.compute_public_key().ok().and_then(|it| it.as_ref().try_into().ok());
    Ok((private, public.ok_or(Refusal::Unavailable)?))
}

/// Returns the data of a quote. The receiver's has no key of a sender.
pub(crate) fn transcript(receiver: PublicKey, sender: Option<PublicKey>) -> [u8; 64] {
    let hash = digest(&SHA512, &encode(&(LABEL, receiver, sender)));
    hash.as_ref().try_into().expect("SHA-512 has 64 bytes")
}

pub(crate) fn offer(
    worker: &mut Worker,
    key: PublicKey,
    data: &[u8; 64],
) -> Result<Answer, Refusal> {
    let quote = quote(worker, data).map_err(fail)?;
    let collateral = Some(collateral(worker, &quote).map_err(fail)?);
    Ok(Answer::Bytes(encode(&Offer { key, evidence: Evidence { quote, collateral } })))
}

/// Verifies the other side's offer, and returns its key.
pub(crate) fn accept(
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
    pub(crate) fn agree(
        own: EphemeralPrivateKey,
        peer: PublicKey,
        salt: &[u8],
    ) -> Result<Self, Refusal> {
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

    pub(crate) fn seal(&mut self, part: &Part) -> Result<Secret, Refusal> {
        let (nonce, mut bytes) = (self.next_nonce(), encode(part));
        let tag = self.0.seal_in_place_separate_tag(nonce, Aad::empty(), &mut bytes);
        bytes.extend(tag.map_err(|_| Refusal::Unavailable)?.as_ref());
        Ok(bytes)
    }

    pub(crate) fn open(&mut self, bytes: &[u8]) -> Result<Part, Refusal> {
        let (nonce, mut bytes) = (self.next_nonce(), Secret::new(bytes.into()));
        let part = self.0.open_in_place(nonce, Aad::empty(), &mut bytes);
        decode(part.map_err(|_| fail("a part of the copy was changed or lost on its way"))?)
    }
}
