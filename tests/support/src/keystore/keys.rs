//! The kinds of key. A key's files are `LABEL.key`, `LABEL.pub` and `LABEL.crt`.

use std::fmt;

use super::{Token, PIN, TOKEN_URI};

/// It is displayed as its label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Rsa(u16),
    P256,
    P384,
    Ed25519,
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Key::Rsa(bits) => write!(formatter, "rsa-{bits}"),
            Key::P256 => formatter.write_str("p-256"),
            Key::P384 => formatter.write_str("p-384"),
            Key::Ed25519 => formatter.write_str("ed25519"),
        }
    }
}

impl Key {
    pub const RSA: Key = Key::Rsa(2048);
    pub const BOTH: [Key; 2] = [Key::RSA, Key::P256];
    pub const ALL: [Key; 4] = [Key::RSA, Key::P256, Key::P384, Key::Ed25519];
    pub const WITHOUT_ED25519: [Key; 3] = [Key::RSA, Key::P256, Key::P384];
    /// Those that do ECDSA and ECDH.
    pub const NIST: [Key; 2] = [Key::P256, Key::P384];

    /// Its `CKA_ID`, in hexadecimal.
    pub fn id(self) -> String {
        match self {
            Key::Rsa(bits) => bits.to_string(),
            Key::P256 => "0256".into(),
            Key::P384 => "0384".into(),
            Key::Ed25519 => "025519".into(),
        }
    }

    pub fn uri(self) -> String {
        format!("pkcs11:token=test;object={self};type=private;pin-value={PIN}")
    }

    /// Its algorithm for `openssl genpkey -algorithm` and `openssl req -newkey`, with the options.
    pub fn algorithm(self) -> String {
        match self {
            Key::Rsa(bits) => format!("RSA -pkeyopt rsa_keygen_bits:{bits}"),
            Key::P256 => "EC -pkeyopt ec_paramgen_curve:P-256".into(),
            Key::P384 => "EC -pkeyopt ec_paramgen_curve:P-384".into(),
            Key::Ed25519 => "ED25519".into(),
        }
    }

    /// Has OpenSSL make the key, and a certificate for loopback.
    pub fn make_files(self, token: &Token) {
        let kind = self.algorithm();
        token.openssl(&format!(
            "req -x509 -newkey {kind} -noenc -keyout {self}.key -out {self}.crt -subj /CN=127.0.0.1
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        ));
        token.openssl(&format!("pkey -in {self}.key -pubout -out {self}.pub"));
    }

    /// OpenSC 0.23 cannot write an Ed25519 key, so that one needs p11tool.
    pub fn write_to(self, token: &Token) {
        if self == Key::Ed25519 {
            return self.write_with_p11tool(token);
        }
        let names = format!("--id {} --label {self}", self.id());
        let derives = if Key::NIST.contains(&self) { "--usage-derive" } else { "" };
        token.user(&format!("--write-object {self}.key --type privkey {names} {derives}"));
        token.user(&format!("--write-object {self}.pub --type pubkey {names}"));
    }

    pub fn write_with_p11tool(self, token: &Token) {
        let write = format!("--login --write --id {} --label {self}", self.id());
        token.p11tool(&format!("{write} --load-privkey {self}.key {TOKEN_URI}"));
        token.p11tool(&format!("{write} --load-pubkey {self}.pub {TOKEN_URI}"));
    }

    /// Has the token generate the key, and reads the public one from it.
    pub fn generate_in(self, token: &Token) {
        let kind = match self {
            Key::Rsa(bits) => format!("rsa:{bits}"),
            Key::P256 => "EC:prime256v1".into(),
            Key::P384 => "EC:secp384r1".into(),
            Key::Ed25519 => "EC:edwards25519".into(),
        };
        token.user(&format!("--keypairgen --key-type {kind} --id {} --label {self}", self.id()));
        token.write(&format!("{self}.pub"), self.read_from(token));
    }

    /// The public key as the token has it, in PEM. It takes no login.
    pub fn read_from(self, token: &Token) -> String {
        if self == Key::P384 {
            self.encode_listed_point(token);
        } else {
            token.tool(&format!("--read-object --type pubkey --id {} -o read", self.id()));
        }
        let form = if self == Key::Ed25519 { "PEM" } else { "DER" };
        token.openssl(&format!("pkey -pubin -inform {form} -in read"))
    }

    /// OpenSC 0.23 fails to export a P-384 key, but it lists the point, in an octet string.
    fn encode_listed_point(self, token: &Token) {
        let listing = token.tool("--list-objects --type pubkey");
        let id = format!(" {}\n", self.id());
        let object = listing.split("Public Key Object").find(|object| object.contains(&id));
        let point =
            object.and_then(|object| object.split_once("EC_POINT:   0461")?.1.lines().next());
        let point = point.unwrap_or_else(|| panic!("{self} is not in:\n{listing}"));
        let fields = format!(
            "asn1 = SEQUENCE:key
             [key]\nalgorithm = SEQUENCE:algorithm\npoint = FORMAT:HEX,BITSTRING:{point}
             [algorithm]\nkind = OID:id-ecPublicKey\ncurve = OID:secp384r1\n"
        );
        token.write("fields", fields);
        token.openssl("asn1parse -genconf fields -out read");
    }
}
