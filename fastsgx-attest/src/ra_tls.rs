//! Evidence in an X.509 certificate, in the interoperable RA-TLS format of the Confidential Computing
//! Consortium. Gramine and Intel's SDK use it too.
//!
//! The quote's data is the hash of some claims, and the claim `pubkey-hash` is the hash of the
//! certificate's key.

use minicbor::data::Tag;
use minicbor::decode::Error as CborError;
use minicbor::{Decoder, Encoder};
use ring::digest::{digest, SHA256, SHA384, SHA512};
use x509_cert::der::{Decode, Encode};
use x509_cert::Certificate;

use crate::collateral::{Collateral, Parts};
use crate::evidence::Evidence;
use crate::refusal::{malformed, Refusal};

/// `tcg-dice-conceptual-message-wrapper`, which holds the quote and the claims.
const EVIDENCE: &[u64] = &[2, 23, 133, 5, 4, 9];
/// `tcg-dice-endorsement-manifest`, which holds the collateral.
const ENDORSEMENTS: &[u64] = &[2, 23, 133, 5, 4, 2];
/// The CBOR tag of an Intel quote.
const QUOTE_TAG: Tag = Tag::new(60_000);
const ENDORSEMENTS_VERSION: u8 = 1;
const KEY_CLAIM: &str = "pubkey-hash";
/// The numbers of hashes in IANA's Named Information registry.
const SHA256_ID: u8 = 1;
const SHA384_ID: u8 = 7;
const SHA512_ID: u8 = 8;

/// Returns the data whose quote binds `public_key`, which is a `SubjectPublicKeyInfo` in DER.
pub fn report_data(public_key: &[u8]) -> [u8; 64] {
    let mut data = [0; 64];
    data[..32].copy_from_slice(digest(&SHA256, &claims(public_key)).as_ref());
    data
}

/// Returns the identifier and the content of each extension that a certificate of `public_key`
/// needs to carry `evidence`. None is critical.
pub fn extensions(public_key: &[u8], evidence: &Evidence) -> Vec<(&'static [u64], Vec<u8>)> {
    let claims = claims(public_key);
    let quote = cbor(|it| it.tag(QUOTE_TAG)?.array(2)?.bytes(&evidence.quote)?.bytes(&claims));
    let endorsements = evidence.collateral.iter().map(|collateral| {
        cbor(|it| {
            let it = it.tag(QUOTE_TAG)?.array(8)?.u8(ENDORSEMENTS_VERSION)?;
            collateral.to_parts().iter().try_fold(it, |it, part| it.bytes(part))
        })
    });
    [(EVIDENCE, quote)].into_iter().chain(endorsements.map(|it| (ENDORSEMENTS, it))).collect()
}

fn claims(public_key: &[u8]) -> Vec<u8> {
    let hash = cbor(|it| it.array(2)?.u8(SHA256_ID)?.bytes(digest(&SHA256, public_key).as_ref()));
    cbor(|it| it.map(1)?.str(KEY_CLAIM)?.bytes(&hash))
}

type Written<'a> =
    Result<&'a mut Encoder<Vec<u8>>, minicbor::encode::Error<std::convert::Infallible>>;

fn cbor(write: impl FnOnce(&mut Encoder<Vec<u8>>) -> Written<'_>) -> Vec<u8> {
    let mut encoder = Encoder::new(Vec::new());
    write(&mut encoder).expect("a vector takes any bytes");
    encoder.into_writer()
}

/// A certificate that has been read, and not yet verified.
pub(crate) struct Attested {
    pub(crate) evidence: Evidence,
    claims: Vec<u8>,
    public_key: Vec<u8>,
}

impl Attested {
    pub(crate) fn read(der: &[u8]) -> Result<Self, Refusal> {
        let certificate = Certificate::from_der(der).map_err(malformed("the certificate"))?;
        let body = certificate.tbs_certificate();
        let find = |id: &[u64]| {
            let mut extensions = body.extensions().into_iter().flatten();
            let found =
                extensions.find(|it| it.extn_id.arcs().map(u64::from).eq(id.iter().copied()));
            found.map(|extension| Decoder::new(extension.extn_value.as_bytes()))
        };
        let (quote, claims) = read_evidence(find(EVIDENCE).ok_or(Refusal::NoQuote)?)
            .map_err(malformed("the certificate's evidence"))?;
        let parts = find(ENDORSEMENTS).map(read_endorsements).transpose();
        let parts = parts.map_err(malformed("the certificate's collateral"))?;
        let collateral = parts.map(Collateral::from_parts).transpose()?;
        Ok(Attested {
            evidence: Evidence { quote: quote.into(), collateral },
            claims: claims.into(),
            public_key: body.subject_public_key_info().to_der().map_err(malformed("the key"))?,
        })
    }

    /// Checks that a quote with this data vouches for the certificate's key.
    pub(crate) fn check_binding(&self, data: &[u8; 64]) -> Result<(), Refusal> {
        let (id, hash) = read_key_claim(&self.claims).map_err(malformed("the claim of the key"))?;
        let algorithm = match id {
            SHA256_ID => &SHA256,
            SHA384_ID => &SHA384,
            SHA512_ID => &SHA512,
            _ => return Err(malformed("the claim of the key")("its hash is of an unknown kind")),
        };
        let is_bound = data.starts_with(digest(&SHA256, &self.claims).as_ref())
            && hash == digest(algorithm, &self.public_key).as_ref();
        is_bound.then_some(()).ok_or(Refusal::UnboundKey)
    }
}

/// Reads the tag and the head of an array with at least `len` items.
fn enter(decoder: &mut Decoder<'_>, len: u64) -> Result<(), CborError> {
    let is_right = decoder.tag()? == QUOTE_TAG && decoder.array()? >= Some(len);
    is_right.then_some(()).ok_or(CborError::message("it is not that of an Intel quote"))
}

fn read_evidence(mut decoder: Decoder<'_>) -> Result<(&[u8], &[u8]), CborError> {
    enter(&mut decoder, 2)?;
    Ok((decoder.bytes()?, decoder.bytes()?))
}

fn read_endorsements(mut decoder: Decoder<'_>) -> Result<Parts<&[u8]>, CborError> {
    enter(&mut decoder, 8)?;
    decoder.skip()?;
    let mut parts = Parts::<&[u8]>::default();
    for part in &mut parts {
        *part = decoder.bytes()?;
    }
    Ok(parts)
}

/// Returns the number of the hash and its value. The format has a verifier ignore other claims.
fn read_key_claim(claims: &[u8]) -> Result<(u8, &[u8]), CborError> {
    let mut claims = Decoder::new(claims);
    for _ in 0..claims.map()?.unwrap_or(0) {
        if claims.str()? == KEY_CLAIM {
            let mut hash = Decoder::new(claims.bytes()?);
            hash.array()?;
            return Ok((hash.u8()?, hash.bytes()?));
        }
        claims.skip()?;
    }
    Err(CborError::message("there is none"))
}
