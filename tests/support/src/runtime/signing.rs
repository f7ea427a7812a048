//! One compiled enclave, signed in several ways with the SDK's own tool.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use fastsgx_untrusted::internal::Sdk;
use fastsgx_untrusted::Identity;

use crate::{scratch, succeed, Build, Enclave, Mode};

/// How an image is signed and launched.
#[derive(Clone, Copy, Debug)]
pub struct Signing {
    pub build: Build,
    /// The name of a key, which is made on first use.
    pub key: &'static str,
    pub product: u16,
    pub version: u16,
    /// It is part of the measurement.
    pub heap: usize,
    pub is_debug: bool,
    pub has_provision_key: bool,
}

/// What the image's `SIGSTRUCT` says, and the way to launch it.
pub struct Signed {
    pub enclave: Enclave,
    pub mr_enclave: [u8; 32],
    pub mr_signer: [u8; 32],
    product: u16,
    version: u16,
    is_debug: bool,
}

impl Signing {
    pub fn sign(self) -> Signed {
        let (compiled, sdk) = (self.build.image(), Sdk::find().unwrap());
        // Each test has a folder, so that none rewrites an image that another loads.
        let test = std::thread::current().name().unwrap().replace(':', "_");
        let Signing { key, product, version, heap, is_debug, has_provision_key, .. } = self;
        let provision_key = u8::from(has_provision_key);
        let name = format!("{key}-{product}-{version}-{heap}-{provision_key}");
        let folder = scratch(Path::new("signings").join(test).join(name));
        let [config, image, sigstruct, modulus] =
            ["config.xml", "signed.so", "sigstruct", "modulus"].map(|file| folder.join(file));
        let settings = format!(
            "<EnclaveConfiguration><ProdID>{product}</ProdID><ISVSVN>{version}</ISVSVN>\
             <TCSNum>2</TCSNum><HeapMaxSize>{heap}</HeapMaxSize>\
             <ProvisionKey>{provision_key}</ProvisionKey></EnclaveConfiguration>"
        );
        fs::write(&config, settings).unwrap();

        let mut signer = Command::new(sdk.root.join("bin/x64/sgx_sign"));
        signer.args(["sign", "-resign", "-key"]).arg(key_file(key)).arg("-config").arg(config);
        signer.arg("-enclave").arg(compiled).arg("-out").arg(&image);
        succeed(signer.arg("-cssfile").arg(&sigstruct));

        // The offsets are those of the architecture's SIGSTRUCT. MRSIGNER is the modulus's hash.
        let sigstruct = fs::read(sigstruct).unwrap();
        fs::write(&modulus, &sigstruct[128..512]).unwrap();
        let hex = succeed(Command::new("openssl").args(["dgst", "-sha256", "-r"]).arg(modulus));
        let byte = |at: usize| u8::from_str_radix(&hex[2 * at..][..2], 16).unwrap();
        let number = |at: usize| u16::from_le_bytes([sigstruct[at], sigstruct[at + 1]]);
        assert_eq!((number(1024), number(1026)), (product, version));
        Signed {
            enclave: Enclave::signed(image).mode(Mode::Simulation).debug(is_debug),
            mr_enclave: sigstruct[960..992].try_into().unwrap(),
            mr_signer: std::array::from_fn(byte),
            product,
            version,
            is_debug,
        }
    }
}

fn key_file(name: &str) -> PathBuf {
    let path = scratch("signing-keys").join(name).with_extension("pem");
    let lock = File::create(path.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !path.exists() {
        fs::write(&path, succeed(Command::new("openssl").args(["genrsa", "-3", "3072"]))).unwrap();
    }
    path
}

impl Signed {
    /// Checks that an identity, as its bytes, is this enclave's.
    #[track_caller]
    pub fn assert_is(&self, identity: &[u8]) {
        let identity = Identity::from_bytes(identity.try_into().unwrap());
        let Some(Identity::Sgx(seen)) = identity else { panic!("it is {identity:?}") };
        assert_eq!((seen.mr_enclave, seen.mr_signer), (self.mr_enclave, self.mr_signer));
        assert_eq!((seen.product, seen.version), (self.product, self.version));
        assert_eq!(seen.is_debug, self.is_debug);
    }
}
