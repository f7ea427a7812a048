"""Uses a token through python-pkcs11, and leaves its results in files for OpenSSL to check.

Usage: client.py session|stored PIN
"""

import hashlib
import os
import sys
from pathlib import Path

import pkcs11
from asn1crypto import core, pem
from asn1crypto.keys import PublicKeyInfo, RSAPublicKey
from pkcs11 import KDF, MGF, Attribute, KeyType, Mechanism, ObjectClass
from pkcs11.util import ec, rsa

MESSAGE = Path("message").read_bytes()
CURVES = {"p-256": "secp256r1", "p-384": "secp384r1"}
ED25519 = core.ObjectIdentifier("1.3.101.112").dump()


def write_public_key(label: str, key: pkcs11.PublicKey) -> None:
    if key.key_type == KeyType.RSA:
        der = PublicKeyInfo.wrap(RSAPublicKey.load(rsa.encode_rsa_public_key(key)), "rsa").dump()
    elif key.key_type == KeyType.EC:
        der = ec.encode_ec_public_key(key)
    else:
        point = core.OctetString.load(key[Attribute.EC_POINT]).native
        der = PublicKeyInfo({"algorithm": {"algorithm": "ed25519"}, "public_key": point}).dump()
    Path(f"{label}.pub").write_bytes(pem.armor("PUBLIC KEY", der))


def sign(label: str, public: pkcs11.PublicKey, private: pkcs11.PrivateKey) -> None:
    """Makes the usual signature for the kind of key, and has the token verify it."""
    data, mechanism = {
        "rsa-2048": (MESSAGE, Mechanism.SHA256_RSA_PKCS),
        "p-256": (hashlib.sha256(MESSAGE).digest(), Mechanism.ECDSA),
        "p-384": (hashlib.sha384(MESSAGE).digest(), Mechanism.ECDSA),
        "ed25519": (MESSAGE, Mechanism.EDDSA),
    }[label]
    signature = private.sign(data, mechanism=mechanism)
    assert public.verify(data, signature, mechanism=mechanism), label
    assert not public.verify(data[::-1], signature, mechanism=mechanism), label
    if mechanism == Mechanism.ECDSA:
        signature = ec.encode_ecdsa_signature(signature)
    Path(f"{label}.signature").write_bytes(signature)


def derive(label: str, private: pkcs11.PrivateKey) -> None:
    peer = Path(f"{label}.peer.der").read_bytes()
    point = ec.decode_ec_public_key(peer, encode_ec_point=False)[Attribute.EC_POINT]
    secret = private.derive_key(
        KeyType.GENERIC_SECRET,
        len(point) // 2 * 8,
        capabilities=pkcs11.MechanismFlag(0),
        mechanism_param=(KDF.NULL, None, point),
        template={Attribute.SENSITIVE: False, Attribute.EXTRACTABLE: True},
    )
    Path(f"{label}.shared").write_bytes(secret[Attribute.VALUE])


def use_session_keys(token: pkcs11.Token, pin: str) -> None:
    """Generates keys with the library's defaults, in a session that may not write."""
    with token.open(user_pin=pin) as session:
        pairs = {"rsa-2048": session.generate_keypair(KeyType.RSA, 2048)}
        for label, curve in CURVES.items():
            domain = {Attribute.EC_PARAMS: ec.encode_named_curve_parameters(curve)}
            parameters = session.create_domain_parameters(KeyType.EC, domain, local=True)
            pairs[label] = parameters.generate_keypair()
            derive(label, pairs[label][1])
        domain = {Attribute.EC_PARAMS: ED25519}
        parameters = session.create_domain_parameters(KeyType.EC_EDWARDS, domain, local=True)
        pairs["ed25519"] = parameters.generate_keypair()

        for label, (public, private) in pairs.items():
            assert not private[Attribute.TOKEN] and private[Attribute.SENSITIVE], label
            write_public_key(label, public)
            sign(label, public, private)

        public, private = pairs["rsa-2048"]
        assert private.decrypt(public.encrypt(MESSAGE)) == MESSAGE
        Path("default.signature").write_bytes(private.sign(MESSAGE))
        pss = (Mechanism.SHA256, MGF.SHA256, 32)
        signature = private.sign(
            MESSAGE, mechanism=Mechanism.SHA256_RSA_PKCS_PSS, mechanism_param=pss
        )
        Path("pss.signature").write_bytes(signature)
        assert len(list(session.get_objects())) == 2 * len(pairs) + len(CURVES)

    with token.open(user_pin=pin) as session:
        assert not list(session.get_objects())


def use_stored_keys(token: pkcs11.Token, pin: str) -> None:
    """Uses the keys that the token has, and replaces each private one with a copy."""
    with token.open(rw=True, user_pin=pin) as session:
        public = session.get_key(ObjectClass.PUBLIC_KEY, KeyType.RSA)
        private = session.get_key(ObjectClass.PRIVATE_KEY, KeyType.RSA)
        for name, mechanism in ("pkcs1", Mechanism.RSA_PKCS), ("oaep", Mechanism.RSA_PKCS_OAEP):
            secret = Path(f"{name}.secret").read_bytes()
            Path(f"{name}.plain").write_bytes(private.decrypt(secret, mechanism=mechanism))
            Path(f"{name}.encrypted").write_bytes(public.encrypt(MESSAGE, mechanism=mechanism))

        for label in "rsa-2048", "p-256":
            public = session.get_key(ObjectClass.PUBLIC_KEY, label=label)
            private = session.get_key(ObjectClass.PRIVATE_KEY, label=label)
            private.copy({Attribute.LABEL: f"copy of {label}"})
            in_session = private.copy({Attribute.TOKEN: False})
            private.destroy()
            sign(label, public, in_session)


def main(part: str, pin: str) -> None:
    token = pkcs11.lib(os.environ["PKCS11_MODULE_PATH"]).get_token(token_label="test")
    {"session": use_session_keys, "stored": use_stored_keys}[part](token, pin)


if __name__ == "__main__":
    main(*sys.argv[1:])
