//! The identity that a signed image will have in its quotes.

use std::io;
use std::path::Path;

use fastsgx_trusted::SgxIdentity;
use fastsgx_untrusted::internal::Image;
use ring::digest::{digest, SHA256};
use sgx_isa::{Report, Sigstruct};

/// Reads the identity of a signed image, to name it in a [`Policy`](crate::Policy). `is_debug` is
/// `false`, since the host decides that when it loads the image.
///
/// # Errors
///
/// If the file cannot be read, or is not a signed image.
pub fn image_identity(image: impl AsRef<Path>) -> io::Result<SgxIdentity> {
    let path = image.as_ref();
    let signature = Image::signature(path).map_err(|cause| {
        io::Error::other(format!("cannot read the identity of {}: {cause}", path.display()))
    })?;
    let signature = Sigstruct::try_copy_from(&signature).expect("a SIGSTRUCT has 1,808 bytes");
    let signer = digest(&SHA256, &signature.modulus);
    let report = Report {
        mrenclave: signature.enclavehash,
        mrsigner: signer.as_ref().try_into().expect("SHA-256 has 32 bytes"),
        isvprodid: signature.isvprodid,
        isvsvn: signature.isvsvn,
        ..Report::default()
    };
    let report: &[u8] = report.as_ref();
    Ok(SgxIdentity::of_report(report.try_into().expect("a report has 432 bytes")))
}
