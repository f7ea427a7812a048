//! Turning a template into an object's attributes. Each attribute is either kept or refused.

use fastsgx_keystore_crypto::PublicKey;
use fastsgx_keystore_protocol::attribute::*;
use fastsgx_keystore_protocol::{Attributes, KeyType, Refusal, MIN_STORED_RSA_BITS};
use ring::digest::{digest, SHA1_FOR_LEGACY_USE_ONLY};

use crate::schema::{self, Access};
use crate::table::size_of_attributes;

/// What a template may give. The defaults and a key's own numbers can add 4 KiB to it.
const MAX_TEMPLATE: usize = 16 << 10;
const MAX_ATTRIBUTES: usize = MAX_TEMPLATE + (4 << 10);

/// Values of `KEY_TYPE` for a secret key.
const GENERIC_SECRET: u64 = 0x10;
const AES: u64 = 0x1f;

/// How a key has come to be.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    Imported,
    Generated(KeyType),
    /// From the key with these attributes.
    Derived(&'a Attributes),
}

/// Returns the attributes of data, a certificate or a public key.
pub(crate) fn object(mut template: Attributes) -> Result<Attributes, Refusal> {
    match template.number(CLASS).ok_or(Refusal::Incomplete)? {
        DATA => complete(DATA, template, Attributes::default()),
        CERTIFICATE if template.get(CERTIFICATE_TYPE).is_none() => Err(Refusal::Incomplete),
        CERTIFICATE => {
            let facts = check_value(&template);
            complete(CERTIFICATE, template, facts)
        }
        PUBLIC_KEY => {
            let public = PublicKey::from_attributes(&template)?;
            // It may be compressed, and is kept in one form.
            if public.attributes().get(EC_POINT).is_some() {
                template.0.remove(&EC_POINT);
            }
            key(PUBLIC_KEY, template, &public, Origin::Imported)
        }
        _ => Err(Refusal::BadAttribute),
    }
}

fn check_value(certificate: &Attributes) -> Attributes {
    let hash = digest(&SHA1_FOR_LEGACY_USE_ONLY, certificate.get(VALUE).unwrap_or_default());
    Attributes::default().with(CHECK_VALUE, &hash.as_ref()[..3])
}

/// Returns the attributes of one half of a key pair.
pub(crate) fn key(
    class: u64,
    mut template: Attributes,
    public: &PublicKey,
    origin: Origin<'_>,
) -> Result<Attributes, Refusal> {
    let mut facts = public.attributes().clone();
    let key_type = facts.key_type()?;
    // A program finds its key by the name that it gave the curve.
    if let Some(name) = template.get(EC_PARAMS).filter(|it| key_type.curve_names().contains(it)) {
        facts.set(EC_PARAMS, name);
    }
    let use_of_rsa = if class == PRIVATE_KEY { DECRYPT } else { ENCRYPT };
    if key_type == KeyType::Rsa && template.get(use_of_rsa).is_none() {
        template.set_flag(use_of_rsa, true);
    }
    complete(class, template, facts).map(|attributes| with_history(attributes, origin))
}

/// Returns the attributes of a secret key, which takes the last bytes of `secret`.
pub(crate) fn secret_key(
    mut template: Attributes,
    secret: &[u8],
    origin: Origin<'_>,
) -> Result<Attributes, Refusal> {
    let key_type = template.number(KEY_TYPE).unwrap_or(GENERIC_SECRET);
    if template.number(VALUE_LEN) == Some(0) {
        template.0.remove(&VALUE_LEN);
    }
    let len = template.number(VALUE_LEN).map_or(secret.len(), |len| len as usize);
    let value = match (key_type, len, secret.len().checked_sub(len)) {
        _ if template.get(VALUE).is_some() => return Err(Refusal::Inconsistent(VALUE)),
        (GENERIC_SECRET, _, Some(unused)) | (AES, 16 | 24 | 32, Some(unused)) => &secret[unused..],
        _ => return Err(Refusal::BadAttribute),
    };
    let mut facts = Attributes::default().with(VALUE, value);
    facts.set_number(KEY_TYPE, key_type);
    facts.set_number(VALUE_LEN, len as u64);
    complete(SECRET_KEY, template, facts).map(|attributes| with_history(attributes, origin))
}

/// Adds the defaults to a template, and the `facts` that it may only repeat.
fn complete(
    class: u64,
    template: Attributes,
    mut facts: Attributes,
) -> Result<Attributes, Refusal> {
    if size_of_attributes(&template) > MAX_TEMPLATE {
        return Err(Refusal::BadAttribute);
    }
    facts.set_number(CLASS, class);
    let mut all = schema::defaults(class);
    for (&kind, bytes) in &template.0 {
        match (facts.get(kind), schema::rule(class, kind)) {
            (Some(fact), _) if is_same(kind, fact, bytes) => {}
            (Some(_), _) => return Err(Refusal::Inconsistent(kind)),
            (None, None) => return Err(Refusal::UnknownAttribute(kind)),
            (None, Some(rule)) if rule.3 == Access::Never => return Err(Refusal::ReadOnly(kind)),
            (None, Some(rule)) => all.set(kind, rule.check(bytes)?),
        }
    }
    let all = facts.or(all);
    if !schema::is_complete(class, &all) {
        return Err(Refusal::Incomplete);
    }
    check_protection(class, &all).map(|()| all)
}

fn is_same(kind: u64, fact: &[u8], given: &[u8]) -> bool {
    match kind {
        MODULUS | PUBLIC_EXPONENT => fact == trimmed(given),
        // The point may lack its OCTET STRING.
        EC_POINT => fact == given || fact[2..] == *given,
        // An empty value asks for none in particular.
        CHECK_VALUE | PUBLIC_KEY_INFO => fact == given || given.is_empty(),
        _ => fact == given,
    }
}

fn with_history(mut key: Attributes, origin: Origin<'_>) -> Attributes {
    let (was_sensitive, was_inside) = match origin {
        Origin::Imported => return key,
        Origin::Derived(base) => (base.is(ALWAYS_SENSITIVE), base.is(NEVER_EXTRACTABLE)),
        Origin::Generated(key_type) => {
            key.set_flag(LOCAL, true);
            key.set_number(KEY_GEN_MECHANISM, key_type.generation());
            (true, true)
        }
    };
    if key.number(CLASS) != Some(PUBLIC_KEY) {
        key.set_flag(ALWAYS_SENSITIVE, was_sensitive && key.is(SENSITIVE));
        key.set_flag(NEVER_EXTRACTABLE, was_inside && !key.is(EXTRACTABLE));
    }
    key
}

/// No private key can be read, and one that is stored needs the PIN and has a safe size.
pub(crate) fn check_protection(class: u64, all: &Attributes) -> Result<(), Refusal> {
    let is_short = all.number(MODULUS_BITS).is_some_and(|bits| bits < MIN_STORED_RSA_BITS);
    match (class, all.is(TOKEN)) {
        (PRIVATE_KEY, _) if all.is(EXTRACTABLE) && !all.is(SENSITIVE) => Err(Refusal::Unprotected),
        (PRIVATE_KEY, true) if !all.is(PRIVATE) => Err(Refusal::Unprotected),
        (PRIVATE_KEY, true) if is_short => Err(Refusal::KeySize),
        (SECRET_KEY, true) => Err(Refusal::Unprotected),
        _ => Ok(()),
    }
}

/// Returns the attributes that an object has after a change, or that its copy has.
pub(crate) fn changed(
    old: &Attributes,
    template: &Attributes,
    is_copy: bool,
) -> Result<Attributes, Refusal> {
    let (class, mut all) = (old.number(CLASS).unwrap_or(DATA), old.clone());
    if !old.is(if is_copy { COPYABLE } else { MODIFIABLE }) {
        return Err(Refusal::NotPermitted);
    }
    for (&kind, bytes) in &template.0 {
        let Some(rule) = schema::rule(class, kind) else {
            let is_fact = old.get(kind).is_some();
            return Err(if is_fact { Refusal::ReadOnly } else { Refusal::UnknownAttribute }(kind));
        };
        let bytes = rule.check(bytes)?;
        let is_allowed = match rule.3 {
            _ if old.get(kind) == Some(bytes) => true,
            Access::Never | Access::AtCreation => false,
            Access::InCopies => is_copy,
            Access::OneWay(value) => bytes == [u8::from(value)],
            Access::Always => old.is(MODIFIABLE),
        };
        if !is_allowed {
            return Err(Refusal::ReadOnly(kind));
        }
        all.set(kind, bytes);
    }
    if size_of_attributes(&all) > MAX_ATTRIBUTES {
        return Err(Refusal::BadAttribute);
    }
    check_protection(class, &all).map(|()| all)
}

/// Returns a stored object's attributes, with those that the release which wrote it did not have.
pub(crate) fn loaded(stored: Attributes, private: Option<&PublicKey>) -> Attributes {
    let class = stored.number(CLASS).unwrap_or(DATA);
    let mut missing = match (class, private) {
        (_, Some(public)) => public.attributes().clone(),
        (CERTIFICATE, _) => check_value(&stored),
        (PUBLIC_KEY, _) => PublicKey::from_attributes(&stored)
            .map_or_else(|_| Attributes::default(), |public| public.attributes().clone()),
        _ => Attributes::default(),
    };
    if let (true, Ok(key_type)) = (stored.is(LOCAL), stored.key_type()) {
        missing.set_number(KEY_GEN_MECHANISM, key_type.generation());
    }
    stored.or(missing).or(schema::defaults(class))
}
