//! Which enclaves a channel or a verifier of quotes accepts.

use alloc::vec::Vec;

use crate::{Identity, Objection, SgxIdentity};

#[derive(Clone, Copy, Debug)]
enum Rule {
    Any,
    /// No `mr_signer` stands for any.
    Enclave {
        mr_enclave: [u8; 32],
        mr_signer: Option<[u8; 32]>,
    },
    /// No `mr_signer` stands for this enclave's own.
    Signer {
        mr_signer: Option<[u8; 32]>,
        product: u16,
        min_version: u16,
    },
}

/// Whom a channel or a verifier of quotes accepts: any enclave that one of its rules names.
///
/// No rule accepts an enclave that lacks the attributes `INIT` and `MODE64BIT`, or that has
/// `PROVISIONKEY` or `EINITTOKEN_KEY`.
///
/// ```
/// # use fastsgx_trusted::report::Policy;
/// # const AUDITOR: [u8; 32] = [0; 32];
/// let policy = Policy::new().own_signer(7, 2).enclave(AUDITOR);
/// ```
///
/// Write it in the enclave's code. A policy that the host supplies protects nothing from the host.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Policy {
    rules: Vec<Rule>,
    allows_debug: bool,
    allows_native: bool,
}

impl Policy {
    /// Accepts nobody.
    pub const fn new() -> Self {
        Policy { rules: Vec::new(), allows_debug: false, allows_native: false }
    }

    fn with(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    /// Also accepts the enclave with this `MRENCLAVE`, whoever signed it.
    ///
    /// The host can sign that build itself. Such a peer's signer, product and version then mean
    /// nothing, and its own [`own_signer`](Self::own_signer) rules accept the host's enclaves.
    pub fn enclave(self, mr_enclave: [u8; 32]) -> Self {
        self.with(Rule::Enclave { mr_enclave, mr_signer: None })
    }

    /// Also accepts the enclave with this `MRENCLAVE`, if it has this `MRSIGNER`.
    ///
    /// Prefer it to [`enclave`](Self::enclave) for a peer that seals data for its signer. A copy that
    /// the host has signed would seal that data for the host's own enclaves.
    pub fn build(self, mr_enclave: [u8; 32], mr_signer: [u8; 32]) -> Self {
        self.with(Rule::Enclave { mr_enclave, mr_signer: Some(mr_signer) })
    }

    /// Also accepts a product of this `MRSIGNER`, from a security version on.
    pub fn signer(self, mr_signer: [u8; 32], product: u16, min_version: u16) -> Self {
        self.with(Rule::Signer { mr_signer: Some(mr_signer), product, min_version })
    }

    /// Like [`signer`](Self::signer), for whoever signed this enclave.
    ///
    /// Anyone can sign a copy of an image with a key of their own, and that copy then trusts them.
    /// It has none of the original's sealed data, and a peer that checks the signer refuses it.
    /// **A peer that names it by [`enclave`](Self::enclave) does not**, so such an enclave must use `signer`.
    pub fn own_signer(self, product: u16, min_version: u16) -> Self {
        self.with(Rule::Signer { mr_signer: None, product, min_version })
    }

    /// Also accepts every other enclave, **the host's own included**. It is for a service that is open
    /// to all, and decides what each peer may do by its [`Identity`].
    pub fn any_enclave(self) -> Self {
        self.with(Rule::Any)
    }

    /// Lets the rules match debug enclaves, **whose memory the host can read and change**.
    pub fn allow_debug(mut self) -> Self {
        self.allows_debug = true;
        self
    }

    /// Also accepts [`Identity::InsecureNative`], **which anyone can claim, the host included**.
    ///
    /// If either side is native, each is that to the other.
    pub fn allow_insecure_native(mut self) -> Self {
        self.allows_native = true;
        self
    }

    /// Checks an identity that has been verified. `own_signer` returns the signer that
    /// [`own_signer`](Self::own_signer) means, if the caller is an SGX enclave.
    ///
    /// # Errors
    ///
    /// Why no rule accepts `peer`.
    pub fn check(
        &self,
        peer: &Identity,
        own_signer: impl Fn() -> Option<[u8; 32]>,
    ) -> Result<(), Objection> {
        let Identity::Sgx(peer) = peer else {
            return self.allows_native.then_some(()).ok_or(Objection::NotAttested);
        };
        let SgxIdentity { mr_enclave, mr_signer: signer, version, is_debug, .. } = *peer;
        let lowest_version = self.rules.iter().filter_map(|rule| match *rule {
            Rule::Any => Some(0),
            Rule::Enclave { mr_enclave: named, mr_signer } => {
                (named == mr_enclave && mr_signer.unwrap_or(signer) == signer).then_some(0)
            }
            Rule::Signer { mr_signer, product, min_version } => (product == peer.product
                && mr_signer.or_else(&own_signer) == Some(signer))
            .then_some(min_version),
        });
        match lowest_version.min() {
            None => Err(Objection::UnknownEnclave),
            Some(lowest) if version < lowest => Err(Objection::OldVersion),
            Some(_) if is_debug && !self.allows_debug => Err(Objection::DebugEnclave),
            Some(_) => Ok(()),
        }
    }
}
