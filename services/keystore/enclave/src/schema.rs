//! The attributes that each class of object has, from the tables in chapter 4 of PKCS#11 2.40.
//!
//! A key's type and numbers are not here, since they come from the key.

use fastsgx_keystore_protocol::attribute::*;
use fastsgx_keystore_protocol::{Attributes, Refusal};

/// The type of an attribute, with its default.
#[derive(Clone, Copy)]
enum Type {
    Flag(bool),
    Number(u64),
    Bytes,
    /// Empty, or eight digits.
    Date,
    /// This token supports only these bytes.
    Only(&'static [u8]),
    /// Bytes that a template must give.
    Required,
}

/// When an attribute can be given a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// Only the token sets it.
    Never,
    AtCreation,
    /// At creation, and in a copy.
    InCopies,
    /// A flag that can later be changed only to this value.
    OneWay(bool),
    Always,
}

/// An attribute, the classes that have it, its type and its access.
#[derive(Clone, Copy)]
pub(crate) struct Rule(u64, &'static [u64], Type, pub(crate) Access);

const ALL: &[u64] = &[DATA, CERTIFICATE, PUBLIC_KEY, PRIVATE_KEY, SECRET_KEY];
const KEYS: &[u64] = &[PUBLIC_KEY, PRIVATE_KEY, SECRET_KEY];
const KEYS_AND_CERTIFICATES: &[u64] = &[CERTIFICATE, PUBLIC_KEY, PRIVATE_KEY, SECRET_KEY];
const HIDDEN_KEYS: &[u64] = &[PRIVATE_KEY, SECRET_KEY];
const CKM_SHA_1: u64 = 0x220;
const CK_UNAVAILABLE_INFORMATION: u64 = u64::MAX;

use Access::*;
use Type::*;

const RULES: &[Rule] = &[
    Rule(TOKEN, ALL, Flag(false), InCopies),
    Rule(PRIVATE, &[DATA, PRIVATE_KEY, SECRET_KEY], Flag(true), InCopies),
    Rule(PRIVATE, &[CERTIFICATE, PUBLIC_KEY], Flag(false), InCopies),
    Rule(MODIFIABLE, ALL, Flag(true), OneWay(false)),
    Rule(COPYABLE, ALL, Flag(true), OneWay(false)),
    Rule(DESTROYABLE, ALL, Flag(true), InCopies),
    Rule(LABEL, ALL, Bytes, Always),
    Rule(APPLICATION, &[DATA], Bytes, Always),
    Rule(OBJECT_ID, &[DATA], Bytes, Always),
    Rule(VALUE, &[DATA], Bytes, Always),
    Rule(ID, KEYS_AND_CERTIFICATES, Bytes, Always),
    Rule(START_DATE, KEYS_AND_CERTIFICATES, Date, Always),
    Rule(END_DATE, KEYS_AND_CERTIFICATES, Date, Always),
    Rule(TRUSTED, &[CERTIFICATE, PUBLIC_KEY, SECRET_KEY], Flag(false), Always),
    // Certificates
    Rule(CERTIFICATE_TYPE, &[CERTIFICATE], Only(X_509), AtCreation),
    Rule(VALUE, &[CERTIFICATE], Required, AtCreation),
    Rule(SUBJECT, &[CERTIFICATE], Required, Always),
    Rule(ISSUER, &[CERTIFICATE], Bytes, Always),
    Rule(SERIAL_NUMBER, &[CERTIFICATE], Bytes, Always),
    Rule(CERTIFICATE_CATEGORY, &[CERTIFICATE], Number(0), AtCreation),
    Rule(PUBLIC_KEY_INFO, &[CERTIFICATE], Bytes, AtCreation),
    Rule(URL, &[CERTIFICATE], Bytes, AtCreation),
    Rule(HASH_OF_SUBJECT_PUBLIC_KEY, &[CERTIFICATE], Bytes, AtCreation),
    Rule(HASH_OF_ISSUER_PUBLIC_KEY, &[CERTIFICATE], Bytes, AtCreation),
    Rule(NAME_HASH_ALGORITHM, &[CERTIFICATE], Number(CKM_SHA_1), AtCreation),
    Rule(JAVA_MIDP_SECURITY_DOMAIN, &[CERTIFICATE], Number(0), AtCreation),
    // Keys
    Rule(SUBJECT, &[PUBLIC_KEY, PRIVATE_KEY], Bytes, Always),
    Rule(LOCAL, KEYS, Flag(false), Never),
    Rule(KEY_GEN_MECHANISM, KEYS, Number(CK_UNAVAILABLE_INFORMATION), Never),
    Rule(ALLOWED_MECHANISMS, KEYS, Only(&[]), AtCreation),
    Rule(DERIVE, KEYS, Flag(false), Always),
    Rule(SIGN, &[PRIVATE_KEY], Flag(true), Always),
    Rule(SIGN, &[SECRET_KEY], Flag(false), Always),
    Rule(VERIFY, &[PUBLIC_KEY], Flag(true), Always),
    Rule(VERIFY, &[SECRET_KEY], Flag(false), Always),
    Rule(ENCRYPT, &[PUBLIC_KEY, SECRET_KEY], Flag(false), Always),
    Rule(DECRYPT, HIDDEN_KEYS, Flag(false), Always),
    Rule(SIGN_RECOVER, &[PRIVATE_KEY], Flag(false), Always),
    Rule(VERIFY_RECOVER, &[PUBLIC_KEY], Flag(false), Always),
    Rule(WRAP, &[PUBLIC_KEY, SECRET_KEY], Flag(false), Always),
    Rule(UNWRAP, HIDDEN_KEYS, Flag(false), Always),
    Rule(WRAP_TEMPLATE, &[PUBLIC_KEY, SECRET_KEY], Only(&[]), AtCreation),
    Rule(UNWRAP_TEMPLATE, HIDDEN_KEYS, Only(&[]), AtCreation),
    Rule(WRAP_WITH_TRUSTED, HIDDEN_KEYS, Flag(false), OneWay(true)),
    Rule(ALWAYS_AUTHENTICATE, &[PRIVATE_KEY], Only(&[0]), Always),
    Rule(SENSITIVE, &[PRIVATE_KEY], Flag(true), OneWay(true)),
    Rule(EXTRACTABLE, &[PRIVATE_KEY], Flag(false), OneWay(false)),
    // No mechanism takes a secret key, so it is of use only if it can be read.
    Rule(SENSITIVE, &[SECRET_KEY], Flag(false), OneWay(true)),
    Rule(EXTRACTABLE, &[SECRET_KEY], Flag(true), OneWay(false)),
    Rule(ALWAYS_SENSITIVE, HIDDEN_KEYS, Flag(false), Never),
    Rule(NEVER_EXTRACTABLE, HIDDEN_KEYS, Flag(false), Never),
];

fn rules(class: u64) -> impl Iterator<Item = Rule> {
    RULES.iter().copied().filter(move |Rule(_, classes, ..)| classes.contains(&class))
}

pub(crate) fn rule(class: u64, kind: u64) -> Option<Rule> {
    rules(class).find(|rule| rule.0 == kind)
}

/// Returns each attribute of the class that has a default.
pub(crate) fn defaults(class: u64) -> Attributes {
    let mut all = Attributes::default();
    for Rule(kind, _, of_type, _) in rules(class) {
        match of_type {
            Flag(value) => all.set_flag(kind, value),
            Number(value) => all.set_number(kind, value),
            Bytes | Date => all.set(kind, []),
            Only(bytes) => all.set(kind, bytes),
            Required => {}
        }
    }
    all
}

pub(crate) fn is_complete(class: u64, attributes: &Attributes) -> bool {
    rules(class).all(|rule| attributes.get(rule.0).is_some())
}

impl Rule {
    /// Returns `bytes` as they are kept, if they are of the attribute's type.
    pub(crate) fn check(self, bytes: &[u8]) -> Result<&[u8], Refusal> {
        match (self.2, bytes.len()) {
            (Flag(_), 1) => Ok(if bytes == [0] { &[0] } else { &[1] }),
            (Number(_), 8) | (Bytes | Required, _) => Ok(bytes),
            (Date, 0 | 8) if bytes.iter().all(u8::is_ascii_digit) => Ok(bytes),
            (Only(value), _) if bytes == value => Ok(bytes),
            _ => Err(Refusal::BadAttribute),
        }
    }
}
