//! Keys that SGX cannot use. They are refused before the SDK is looked for.

use crate::support::{openssl, Outcome, Project};

#[test]
fn a_wrong_key_is_refused_with_its_cause() {
    let project = Project::new("wrong keys");
    for command in [
        "genrsa -3 -out short.pem 1024",
        "genrsa -out usual.pem 3072",
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out curve.pem",
        "pkey -in short.pem -pubout -out public.pem",
        "pkey -in short.pem -aes128 -passout pass:test -out locked.pem",
        "pkey -in short.pem -outform DER -out binary.der",
    ] {
        openssl(&project.root, command);
    }
    project.write("damaged.pem", "-----BEGIN PRIVATE KEY-----\n");
    for (key, cause) in [
        ("short.pem", "it has 1024 bits"),
        ("usual.pem", "its exponent is 65537"),
        ("curve.pem", "not an RSA key"),
        ("public.pem", "it is a public key"),
        ("locked.pem", "it is encrypted"),
        ("binary.der", "not a private key in PEM"),
        ("damaged.pem", "openssl cannot read it"),
        ("absent.pem", "No such file"),
    ] {
        project.tool(&["build", "--key", key]).without_sdk().fails_with(&[key, cause]);
    }
}
