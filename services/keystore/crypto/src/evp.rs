//! The calls of AWS-LC's `EVP` interface. Each returns `None` if AWS-LC refuses.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};

use aws_lc_sys::*;
use fastsgx_keystore_protocol::{Hash, KeyType, Padding, Secret, Signing};

/// More than any key's DER, and any result. A private key of 4096 bits has about 2,400 bytes.
pub(crate) const MAX_DER: usize = 4096;

fn check(status: c_int) -> Option<()> {
    (status == 1).then_some(())
}

/// An object of AWS-LC, which is not null, with the function that frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    ///
    /// `object` is null, or a new object that `free` frees.
    unsafe fn new(object: *mut T, free: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        (!object.is_null()).then(|| Owned(object, free))
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` was promised that. AWS-LC wipes what it frees.
        unsafe { (self.1)(self.0) }
    }
}

/// A private or a public key.
pub(crate) struct Key(Owned<EVP_PKEY>);

// SAFETY: AWS-LC's keys belong to no thread.
unsafe impl Send for Key {}
// SAFETY: `evp.h` lets any number of threads use a key that none changes.
unsafe impl Sync for Key {}

#[derive(Clone, Copy)]
pub(crate) enum Der {
    Pkcs8,
    SubjectPublicKeyInfo,
}

/// The operations that turn bytes into bytes.
#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    Sign(Signing),
    Encrypt(&'a Padding),
    Decrypt(&'a Padding),
}

impl Key {
    fn own(key: *mut EVP_PKEY) -> Option<Self> {
        // SAFETY: each caller in this file passes null or a new key.
        unsafe { Owned::new(key, EVP_PKEY_free) }.map(Key)
    }

    /// It also checks that the key's numbers fit together.
    pub(crate) fn parse(form: Der, der: &[u8]) -> Option<Self> {
        init();
        let parse = match form {
            Der::Pkcs8 => EVP_parse_private_key,
            Der::SubjectPublicKeyInfo => EVP_parse_public_key,
        };
        let mut reader = CBS { data: der.as_ptr(), len: der.len() };
        // SAFETY: the reader covers `der`, and the key keeps no pointer into it.
        Key::own(unsafe { parse(&mut reader) })
    }

    pub(crate) fn encode(&self, form: Der) -> Option<Secret> {
        let encode = match form {
            Der::Pkcs8 => EVP_marshal_private_key,
            Der::SubjectPublicKeyInfo => EVP_marshal_public_key,
        };
        let (mut der, mut writer) = (Secret::new(vec![0; MAX_DER]), MaybeUninit::uninit());
        // SAFETY: it initializes the writer, which then owns nothing and writes only to `der`.
        check(unsafe { CBB_init_fixed(writer.as_mut_ptr(), der.as_mut_ptr(), der.len()) })?;
        // SAFETY: the writer is initialized, and the key is live.
        check(unsafe { encode(writer.as_mut_ptr(), self.0 .0) })?;
        // SAFETY: the writer is initialized, and the encoding has flushed it.
        der.truncate(unsafe { CBB_len(writer.as_ptr()) });
        Some(der)
    }

    /// Only RSA looks at `bits`, which it rounds down to a multiple of 128. Its exponent is 65537.
    pub(crate) fn generate(key_type: KeyType, bits: u16) -> Option<Self> {
        init();
        let (id, setting): (_, Option<(Setter, _)>) = match key_type {
            KeyType::Rsa => (EVP_PKEY_RSA, Some((EVP_PKEY_CTX_set_rsa_keygen_bits, bits.into()))),
            KeyType::P256 => (EVP_PKEY_EC, Some((SET_CURVE, NID_X9_62_prime256v1))),
            KeyType::P384 => (EVP_PKEY_EC, Some((SET_CURVE, NID_secp384r1))),
            KeyType::Ed25519 => (EVP_PKEY_ED25519, None),
        };
        // SAFETY: it takes a number, and no engine.
        let context = unsafe { EVP_PKEY_CTX_new_id(id, null_mut()) };
        let (context, mut key) = (Context::start(context, EVP_PKEY_keygen_init)?, null_mut());
        setting.map_or(Some(()), |(setter, value)| context.set(setter, value))?;
        // SAFETY: the context is live, and it writes a new key or null to `key`.
        check(unsafe { EVP_PKEY_keygen(context.0 .0, &mut key) })?;
        Key::own(key)
    }

    fn context(&self, begin: Begin) -> Option<Context> {
        // SAFETY: the key is live, and the context counts as a reference to it.
        Context::start(unsafe { EVP_PKEY_CTX_new(self.0 .0, null_mut()) }, begin)
    }

    /// The result has up to `room` bytes. An ECDSA signature is in DER.
    pub(crate) fn run(&self, operation: Operation<'_>, data: &[u8], room: usize) -> Option<Secret> {
        let (context, run): (_, Run) = match operation {
            Operation::Sign(how) => {
                (self.context(EVP_PKEY_sign_init)?.signing(how)?, EVP_PKEY_sign)
            }
            Operation::Encrypt(how) => {
                (self.context(EVP_PKEY_encrypt_init)?.padding(how)?, EVP_PKEY_encrypt)
            }
            Operation::Decrypt(how) => {
                (self.context(EVP_PKEY_decrypt_init)?.padding(how)?, EVP_PKEY_decrypt)
            }
        };
        // SAFETY: the context is live, and each buffer comes with its length.
        output(room, |out, len| unsafe { run(context.0 .0, out, len, data.as_ptr(), data.len()) })
    }

    pub(crate) fn verify(&self, how: Signing, data: &[u8], signature: &[u8]) -> Option<()> {
        let context = self.context(EVP_PKEY_verify_init)?.signing(how)?;
        let (bytes, len) = (signature.as_ptr(), signature.len());
        // SAFETY: the context is live, and each buffer comes with its length.
        check(unsafe { EVP_PKEY_verify(context.0 .0, bytes, len, data.as_ptr(), data.len()) })
    }

    /// Ed25519 takes a whole message, and so has a context of another kind.
    fn message_context(&self, begin: BeginMessage) -> Option<Owned<EVP_MD_CTX>> {
        // SAFETY: it takes no arguments.
        let context = unsafe { EVP_MD_CTX_new() };
        // SAFETY: it is null or new.
        let context = unsafe { Owned::new(context, EVP_MD_CTX_free) }?;
        // SAFETY: the context and the key are live, and the other arguments are optional.
        check(unsafe { begin(context.0, null_mut(), null(), null_mut(), self.0 .0) })?;
        Some(context)
    }

    pub(crate) fn sign_message(&self, message: &[u8], room: usize) -> Option<Secret> {
        let context = self.message_context(EVP_DigestSignInit)?;
        // SAFETY: the context is live, and each buffer comes with its length.
        output(room, |out, len| unsafe {
            EVP_DigestSign(context.0, out, len, message.as_ptr(), message.len())
        })
    }

    pub(crate) fn verify_message(&self, message: &[u8], signature: &[u8]) -> Option<()> {
        let context = self.message_context(EVP_DigestVerifyInit)?;
        let (bytes, len) = (signature.as_ptr(), signature.len());
        // SAFETY: the context is live, and each buffer comes with its length.
        check(unsafe { EVP_DigestVerify(context.0, bytes, len, message.as_ptr(), message.len()) })
    }

    pub(crate) fn agree(&self, peer: &Key, room: usize) -> Option<Secret> {
        let context = self.context(EVP_PKEY_derive_init)?;
        // SAFETY: the context and the key are live, and the context counts as a reference to it.
        check(unsafe { EVP_PKEY_derive_set_peer(context.0 .0, peer.0 .0) })?;
        // SAFETY: the context is live, and the buffer comes with its length.
        output(room, |out, len| unsafe { EVP_PKEY_derive(context.0 .0, out, len) })
    }
}

/// Gives `write` a buffer and its length, which `write` lowers to what it has used.
fn output(mut len: usize, write: impl FnOnce(*mut u8, &mut usize) -> c_int) -> Option<Secret> {
    let mut bytes = Secret::new(vec![0; len]);
    check(write(bytes.as_mut_ptr(), &mut len))?;
    bytes.truncate(len);
    Some(bytes)
}

type Begin = unsafe extern "C" fn(*mut EVP_PKEY_CTX) -> c_int;
type Setter = unsafe extern "C" fn(*mut EVP_PKEY_CTX, c_int) -> c_int;
type HashSetter = unsafe extern "C" fn(*mut EVP_PKEY_CTX, *const EVP_MD) -> c_int;
type Run = unsafe extern "C" fn(*mut EVP_PKEY_CTX, *mut u8, *mut usize, *const u8, usize) -> c_int;
type BeginMessage = unsafe extern "C" fn(
    *mut EVP_MD_CTX,
    *mut *mut EVP_PKEY_CTX,
    *const EVP_MD,
    *mut ENGINE,
    *mut EVP_PKEY,
) -> c_int;

const SET_CURVE: Setter = EVP_PKEY_CTX_set_ec_paramgen_curve_nid;
const SET_PADDING: Setter = EVP_PKEY_CTX_set_rsa_padding;

/// One operation, and its parameters.
struct Context(Owned<EVP_PKEY_CTX>);

impl Context {
    fn start(context: *mut EVP_PKEY_CTX, begin: Begin) -> Option<Self> {
        // SAFETY: each caller in this file passes null or a new context.
        let context = unsafe { Owned::new(context, EVP_PKEY_CTX_free) }?;
        // SAFETY: the context is live.
        check(unsafe { begin(context.0) }).map(|()| Context(context))
    }

    fn set(&self, setter: Setter, value: c_int) -> Option<()> {
        // SAFETY: the context is live.
        check(unsafe { setter(self.0 .0, value) })
    }

    fn set_hash(&self, setter: HashSetter, hash: Hash) -> Option<()> {
        let find = match hash {
            Hash::Sha1 => EVP_sha1,
            Hash::Sha224 => EVP_sha224,
            Hash::Sha256 => EVP_sha256,
            Hash::Sha384 => EVP_sha384,
            Hash::Sha512 => EVP_sha512,
        };
        // SAFETY: it takes no arguments.
        let hash = unsafe { find() };
        // SAFETY: the context is live, and the hash is static.
        check(unsafe { setter(self.0 .0, hash) })
    }

    fn signing(self, how: Signing) -> Option<Self> {
        match how {
            Signing::Ecdsa | Signing::EdDsa | Signing::Pkcs1(None) => {}
            Signing::Pkcs1(Some(hash)) => self.set_hash(EVP_PKEY_CTX_set_signature_md, hash)?,
            Signing::RawRsa => self.set(SET_PADDING, RSA_NO_PADDING)?,
            Signing::Pss { hash, mask, salt_len } => {
                self.set(SET_PADDING, RSA_PKCS1_PSS_PADDING)?;
                self.set_hash(EVP_PKEY_CTX_set_signature_md, hash)?;
                self.set_hash(EVP_PKEY_CTX_set_rsa_mgf1_md, mask)?;
                self.set(EVP_PKEY_CTX_set_rsa_pss_saltlen, salt_len.into())?;
            }
        }
        Some(self)
    }

    fn padding(self, how: &Padding) -> Option<Self> {
        match how {
            Padding::Pkcs1 => {}
            Padding::None => self.set(SET_PADDING, RSA_NO_PADDING)?,
            Padding::Oaep { hash, mask, label } => {
                self.set(SET_PADDING, RSA_PKCS1_OAEP_PADDING)?;
                self.set_hash(EVP_PKEY_CTX_set_rsa_oaep_md, *hash)?;
                self.set_hash(EVP_PKEY_CTX_set_rsa_mgf1_md, *mask)?;
                if !label.is_empty() {
                    self.set_label(label)?;
                }
            }
        }
        Some(self)
    }

    fn set_label(&self, label: &[u8]) -> Option<()> {
        // SAFETY: the buffer comes with its length.
        let copy = unsafe { OPENSSL_memdup(label.as_ptr().cast(), label.len()) };
        // SAFETY: it is null or new.
        let copy = unsafe { Owned::new(copy, OPENSSL_free) }?;
        // SAFETY: the context is live, and it takes over the copy if it succeeds.
        check(unsafe { EVP_PKEY_CTX_set0_rsa_oaep_label(self.0 .0, copy.0.cast(), label.len()) })?;
        std::mem::forget(copy);
        Some(())
    }
}
