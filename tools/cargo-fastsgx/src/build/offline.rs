//! Signing in two steps, with a key that stays offline.
//!
//! `build --public-key` writes a folder with an image and the data to sign. `sign` takes that
//! folder and the data's signature, and writes the signed image.

use std::fs;
use std::ops::Range;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{ensure, Context, Error, Result};
use fastsgx_untrusted::internal::Image;
use fastsgx_untrusted::Mode;
use sha2::{Digest, Sha256};

use super::key::{examine_public, Key};
use super::{publish, Toolkit};
use crate::cli::Sign;
use crate::output::{print, status};
use crate::process::INSTALL_OPENSSL;
use crate::settings::Settings;
use crate::{check, files};

/// The folder's extension, and its files.
const UNSIGNED: &str = "unsigned";
const IMAGE: &str = "enclave.so";
const CONFIG: &str = "enclave.xml";
const PUBLIC_KEY: &str = "public-key.pem";
const DATA: &str = "to-sign.bin";

/// The data is the header and the body of a `SIGSTRUCT`, and these are places in it.
const DATA_LEN: usize = 256;
const DATE: Range<usize> = 20..24;
const FLAGS: usize = 156;
const FLAGS_MASK: usize = 172;
const MRENCLAVE: Range<usize> = 188..220;
const DEBUG_FLAG: u8 = 2;

const SIGNATURE_LEN: usize = 384;
/// What precedes a SHA-256 hash in an RSA signature (RFC 8017, section 9.2).
const SHA256_PREFIX: &[u8] =
    b"\x30\x31\x30\x0d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x01\x05\x00\x04\x20";
const HOW_TO_SIGN: &str =
    "`openssl dgst -sha256 -sign KEY -out SIGNATURE to-sign.bin` makes the right kind";

/// The first step. It writes the folder `out/NAME.unsigned`, and returns its path.
pub fn prepare(
    toolkit: &Toolkit,
    image: &Path,
    settings: &Settings,
    key: &Key,
    out: &Path,
    name: &str,
) -> Result<PathBuf> {
    let folder = out.join(format!("{name}.{UNSIGNED}"));
    publish(image, folder.join(IMAGE))?;
    publish(&key.path, folder.join(PUBLIC_KEY))?;
    files::write(&folder.join(CONFIG), settings.to_xml(key.is_production()))?;
    let data = data_to_sign(toolkit, &folder)?;
    // An image that has not changed keeps its date, so that a signature on its way stays good.
    if !fs::read(folder.join(DATA)).is_ok_and(|earlier| is_same_but_for_date(&earlier, &data)) {
        files::write(&folder.join(DATA), &data)?;
    }
    status("Prepared", format_args!("{name}, with MRENCLAVE {}", hex::encode(&data[MRENCLAVE])));
    status("Next", format_args!("sign its {DATA} offline, and run `cargo fastsgx sign`"));
    Ok(folder)
}

/// The second step.
pub fn sign(options: &Sign) -> Result<()> {
    let folder = path::absolute(&options.folder)?;
    let failed = || format!("cannot sign {}", folder.display());
    let is_prepared = folder.extension().is_some_and(|it| it == UNSIGNED)
        && [IMAGE, CONFIG, PUBLIC_KEY, DATA].iter().all(|file| folder.join(file).is_file());
    ensure!(
        is_prepared,
        "{}: it is not a whole PACKAGE.{UNSIGNED} folder; `cargo fastsgx build --public-key` \
         writes one, and prints its path",
        failed()
    );
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let signed = scratch.path().join("signed.so");
    attach(&folder, &path::absolute(&options.signature)?, &signed).with_context(failed)?;
    let mut path = folder.with_extension("signed.so");
    if let Some(out) = &options.out {
        path = path::absolute(out)?.join(path.file_name().expect("it has an extension"));
    }
    status("Signed", "for hardware, with the offline key and debug mode forbidden");
    print(publish(&signed, path)?.display())
}

/// Checks all that `sgx_sign` would refuse without a cause, and what `--key` refuses. Then writes
/// the image to `signed`.
fn attach(folder: &Path, signature: &Path, signed: &Path) -> Result<()> {
    const PREPARE_AGAIN: &str = "run `cargo fastsgx build --public-key` again, and sign its data";
    let (image, key) = (folder.join(IMAGE), folder.join(PUBLIC_KEY));
    let data = files::read(&folder.join(DATA))?;
    ensure!(data.len() == DATA_LEN, "{DATA} is damaged; {PREPARE_AGAIN}");
    ensure!(
        data[FLAGS] & DEBUG_FLAG == 0 && data[FLAGS_MASK] & DEBUG_FLAG != 0,
        "{DATA} allows debug mode, in which the host can read the enclave; {PREPARE_AGAIN}"
    );
    examine_public(&key).context(PUBLIC_KEY)?;
    verify(signature, &key, &data)?;
    ensure!(
        Image::read(&image).map_err(Error::msg).context(IMAGE)?.mode == Mode::Hardware,
        "{IMAGE} is for simulation, where the host controls an image's exits; {PREPARE_AGAIN}"
    );
    let toolkit = Toolkit::find(Mode::Hardware, None)?;
    ensure!(
        is_same_but_for_date(&data, &data_to_sign(&toolkit, folder)?),
        "{IMAGE}, {CONFIG} or the SDK has changed since {DATA} was written; {PREPARE_AGAIN}"
    );
    check::require_clean(&image)?;
    let inputs = [("-key", &*key), ("-sig", signature), ("-unsigned", &folder.join(DATA))];
    toolkit.run_signer("catsig", &image, &folder.join(CONFIG), &inputs, signed)
}

/// Measures the folder's image.
fn data_to_sign(toolkit: &Toolkit, folder: &Path) -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let path = scratch.path().join(DATA);
    toolkit.run_signer("gendata", &folder.join(IMAGE), &folder.join(CONFIG), &[], &path)?;
    let data = files::read(&path)?;
    ensure!(data.len() == DATA_LEN, "sgx_sign wrote {} bytes to sign, not {DATA_LEN}", data.len());
    Ok(data)
}

fn is_same_but_for_date(one: &[u8], other: &[u8]) -> bool {
    let mut pairs = one.iter().zip(other).enumerate();
    one.len() == other.len() && pairs.all(|(at, (a, b))| a == b || DATE.contains(&at))
}

/// Opens the signature with the public key, which tells a wrong key from wrong data.
fn verify(signature: &Path, key: &Path, data: &[u8]) -> Result<()> {
    let (len, name) = (files::read(signature).context("--signature")?.len(), signature.display());
    ensure!(
        len == SIGNATURE_LEN,
        "{name} has {len} bytes, and a signature has {SIGNATURE_LEN}, not encoded; {HOW_TO_SIGN}"
    );
    let mut open = Command::new("openssl");
    open.args(["pkeyutl", "-verifyrecover", "-pubin", "-inkey"]).arg(key).arg("-in").arg(signature);
    let opened =
        open.output().with_context(|| format!("cannot start openssl; {INSTALL_OPENSSL}"))?;
    ensure!(
        opened.status.success(),
        "{name} was made with another key than that of {PUBLIC_KEY}, is damaged, or lacks PKCS #1 \
         v1.5 padding; {HOW_TO_SIGN}"
    );
    let hash = (opened.stdout.strip_prefix(SHA256_PREFIX))
        .with_context(|| format!("{name} does not sign a SHA-256 hash; {HOW_TO_SIGN}"))?;
    ensure!(
        *hash == Sha256::digest(data)[..],
        "{name} is by the right key, but for other data, such as an earlier build's; sign the \
         present {DATA}"
    );
    Ok(())
}
