"""A second decoder of `kamus1.` values, written from docs/format.md alone to test it.

Reads {"keyFile": "<text>", "values": ["kamus1.…", …]} from standard input, and prints
a JSON list that holds, for each value, its plaintext and claims or {"refused": "<why>"}.

It unwraps only with the `file` provider. It doesn't check the reader's scope, nor refuse
the default key of Kamus's chart, which the page names but doesn't give.
"""

import base64
import hashlib
import hmac
import json
import re
import sys
from dataclasses import dataclass
from datetime import date, timedelta

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.mlkem import MLKEM768PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import (
    X25519PrivateKey,
    X25519PublicKey,
)
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

FILE = 1
X25519, XWING = b"\x00\x20", b"\x64\x7a"
ENC_LENGTH = {X25519: 32, XWING: 1120}
XWING_LABEL = b"\\.//^\\"
NAME = rb"[a-z0-9]([-a-z0-9]*[a-z0-9])?"

Keys = dict[bytes, bytes]  # By reference, in the file's order.
Result = dict[str, object]


class Refused(Exception):
    """The value, or the key file, breaks a rule."""


def require(condition: object, why: str) -> None:
    if not condition:
        raise Refused(why)


@dataclass
class Reader:
    data: bytes
    at: int = 0

    def take(self, n: int) -> bytes:
        require(self.at + n <= len(self.data), "a field runs past the end")
        self.at += n
        return self.data[self.at - n : self.at]

    def number(self, n: int) -> int:
        return int.from_bytes(self.take(n), "big")

    def field(self) -> bytes:
        return self.take(self.number(2))

    def since(self, start: int) -> bytes:
        return self.data[start : self.at]


def field(x: bytes) -> bytes:
    return len(x).to_bytes(2, "big") + x


# Symmetric primitives


def extract(salt: bytes, ikm: bytes) -> bytes:
    return hmac.digest(salt, ikm, "sha256")


def hkdf(ikm: bytes, salt: bytes, info: bytes, n: int) -> bytes:
    return HKDFExpand(SHA256(), n, info).derive(extract(salt, ikm))


def gcm_open(key: bytes, nonce: bytes, aad: bytes, sealed: bytes) -> bytes:
    try:
        return AESGCM(key).decrypt(nonce, sealed, aad)
    except InvalidTag:
        raise Refused("a tag doesn't verify") from None


def open_(ikm: bytes, salt: bytes, info: bytes, aad: bytes, sealed: bytes) -> bytes:
    okm = hkdf(ikm, salt, info, 44)
    return gcm_open(okm[:32], okm[32:], aad, sealed)


# HPKE (RFC 9180). The public API of `cryptography` has no aad and no DeriveKeyPair.


def labeled_extract(suite: bytes, salt: bytes, label: bytes, ikm: bytes) -> bytes:
    return extract(salt, b"HPKE-v1" + suite + label + ikm)


def labeled_expand(suite: bytes, prk: bytes, label: bytes, x: bytes, n: int) -> bytes:
    info = n.to_bytes(2, "big") + b"HPKE-v1" + suite + label + x
    return HKDFExpand(SHA256(), n, info).derive(prk)


def x25519(private: bytes, peer: bytes) -> tuple[bytes, bytes]:
    """Return the shared secret, and the public key of `private`."""
    key = X25519PrivateKey.from_private_bytes(private)
    try:
        shared = key.exchange(X25519PublicKey.from_public_bytes(peer))
    except ValueError:
        raise Refused("the X25519 result is all zeros") from None
    return shared, key.public_key().public_bytes_raw()


def decapsulate(kem: bytes, seed: bytes, enc: bytes) -> bytes:
    """Run DeriveKeyPair and then Decap."""
    suite = b"KEM" + kem
    if kem == X25519:
        prk = labeled_extract(suite, b"", b"dkp_prk", seed)
        shared, public = x25519(labeled_expand(suite, prk, b"sk", b"", 32), enc)
        prk = labeled_extract(suite, b"", b"eae_prk", shared)
        return labeled_expand(suite, prk, b"shared_secret", enc + public, 32)
    labeled = seed + b"HPKE-v1" + suite + field(b"DeriveKeyPair") + b"\x00\x20"
    private = hashlib.shake_256(labeled).digest(32)
    expanded = hashlib.shake_256(private).digest(96)
    ct_m, ct_x = enc[:1088], enc[1088:]
    ss_m = MLKEM768PrivateKey.from_seed_bytes(expanded[:64]).decapsulate(ct_m)
    ss_x, pk_x = x25519(expanded[64:], ct_x)
    return hashlib.sha3_256(ss_m + ss_x + ct_x + pk_x + XWING_LABEL).digest()


def hpke_open(
    kem: bytes, seed: bytes, enc: bytes, info: bytes, aad: bytes, sealed: bytes
) -> bytes:
    """Open the first message in base mode, with HKDF-SHA256 and AES-256-GCM."""
    suite = b"HPKE" + kem + b"\x00\x01\x00\x02"
    context = b"\x00" + labeled_extract(suite, b"", b"psk_id_hash", b"")
    context += labeled_extract(suite, b"", b"info_hash", info)
    secret = labeled_extract(suite, decapsulate(kem, seed, enc), b"secret", b"")
    key = labeled_expand(suite, secret, b"key", context, 32)
    nonce = labeled_expand(suite, secret, b"base_nonce", context, 12)
    return gcm_open(key, nonce, aad, sealed)


# The `file` provider


def read_keys(text: str) -> Keys:
    keys: Keys = {}
    for line in re.split(r"\r?\n", text.removeprefix("\ufeff")):
        if encoded := re.sub(r"#.*|[ \t]", "", line):
            valid = re.fullmatch(r"[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=", encoded)
            require(valid, "the key file has a bad line")
            key = base64.b64decode(encoded)
            keys[hkdf(key, b"", b"kamus1.file.fingerprint", 8).hex().encode()] = key
    require(keys, "the key file has no key")
    return keys


def unwrap(key: bytes, wrapped: bytes, context: bytes) -> bytes:
    require(len(wrapped) == 80, "the wrapped key doesn't unwrap to 32 bytes")
    return open_(key, wrapped[:32], b"kamus1.file.wrap", context, wrapped[32:])


# Fields and their rules


def read_provider(r: Reader) -> int:
    provider = r.number(1)
    require(1 <= provider <= 5, "unknown provider")
    return provider


def read_reference(r: Reader) -> bytes:
    reference = r.field()
    require(re.fullmatch(rb"[\x21-\x7e]{1,512}", reference), "bad key reference")
    return reference


def read_wrapped(r: Reader) -> bytes:
    wrapped = r.field()
    require(1 <= len(wrapped) <= 6144, "bad length of wrapped key")
    return wrapped


def read_body(r: Reader) -> bytes:
    body = r.data[r.at :]
    require(len(body) > 16 and len(body) % 32 == 16, "bad length of body")
    return body


def namespace(x: bytes) -> str:
    valid = len(x) <= 63 and re.fullmatch(NAME + rb"|[a-z0-9][-a-z0-9]*[*]", x)
    require(valid, "bad namespace")
    return x.decode()


def dotted(x: bytes) -> str:
    valid = len(x) <= 253 and all(re.fullmatch(NAME, p) for p in x.split(b"."))
    require(valid, "bad name of an account or a Secret")
    return x.decode()


def account(x: bytes) -> str:
    require(x != b"default", "the account is `default`")
    return dotted(x)


def day(x: bytes) -> str:
    days = int.from_bytes(x, "big")
    require(len(x) == 4 and days <= 2_932_896, "bad day")
    return (date(1970, 1, 1) + timedelta(days)).isoformat()


SINGLE_CLAIMS = {
    2: ("account", account),
    3: ("secret", dotted),
    4: ("sealedOn", day),
    5: ("expiresOn", day),
}


def parse_claims(data: bytes) -> Result:
    r, last = Reader(data), (0, b"")
    namespaces: list[str] = []
    claims: Result = {"namespaces": namespaces}
    while r.at < len(data):
        tag, content = r.number(1), r.field()
        require(tag == 1 or tag in SINGLE_CLAIMS, "unknown claim")
        require((tag, content) > last, "the claims are out of order")
        last = (tag, content)
        if tag == 1:
            namespaces.append(namespace(content))
        else:
            name, parse = SINGLE_CLAIMS[tag]
            require(name not in claims, "a claim repeats")
            claims[name] = parse(content)
    require(1 <= len(namespaces) <= 16, "bad count of namespaces")
    return claims


@dataclass
class Recipient:
    checksum: bytes
    kem: bytes
    provider: int
    reference: bytes
    wrapped: bytes
    identity: bytes
    enc: bytes
    sealed: bytes


def read_recipient(r: Reader) -> Recipient:
    start = r.at
    checksum, kem = r.take(16), r.take(2)
    require(kem in ENC_LENGTH, "unknown KEM")
    provider, reference, wrapped = read_provider(r), read_reference(r), read_wrapped(r)
    identity, enc, sealed = r.since(start), r.take(ENC_LENGTH[kem]), r.take(48)
    return Recipient(checksum, kem, provider, reference, wrapped, identity, enc, sealed)


# The suites. Each returns the padded plaintext and what the value says about itself.


def read_length(r: Reader) -> None:
    require(r.number(4) == len(r.data), "the total length is wrong")


def suite_1_or_2(suite: int, r: Reader, keys: Keys) -> tuple[bytes, Result]:
    provider = read_provider(r)
    read_length(r)
    reference, ns, sa = read_reference(r), r.field(), r.field()
    claims: Result = {"namespaces": [namespace(ns)]}
    if sa:
        claims["account"] = account(sa)
    wrapped, salt = read_wrapped(r), r.take(32)
    aad, body = b"kamus1." + r.since(0), read_body(r)

    require(provider == FILE and reference in keys, "no reference matches a key")
    scope = field(ns) + field(sa)
    info = b"kamus1." + bytes([suite]) + scope
    if suite == 1:
        data_key = unwrap(keys[reference], wrapped, field(b"data-key") + scope)
        return open_(data_key, salt, info, aad, body), claims
    seed = unwrap(keys[reference], wrapped, field(b"public-key"))
    return hpke_open(X25519, seed, salt, info, aad, body), claims


def content_key(
    recipients: list[Recipient], keys: Keys, c: bytes, commitment: bytes
) -> bytes:
    failure = Refused("no reference matches a key")
    for reference, key in keys.items():
        for x in recipients:
            if (x.provider, x.reference) != (FILE, reference):
                continue
            try:
                seed = unwrap(key, x.wrapped, field(b"public-key"))
                aad = c + commitment + x.identity
                k = hpke_open(x.kem, seed, x.enc, b"kamus1.3.recipient", aad, x.sealed)
                expected = hkdf(k, b"", b"kamus1.3.commitment" + c, 32)
                require(hmac.compare_digest(commitment, expected), "wrong commitment")
                return k
            except Refused as refused:
                failure = refused
    raise failure


def suite_3(r: Reader, keys: Keys) -> tuple[bytes, Result]:
    require(r.number(1) == 0, "the reserved byte is not zero")
    read_length(r)
    start = r.at
    claims = parse_claims(r.field())
    c, count = r.since(start), r.number(1)
    require(1 <= count <= 16, "bad count of recipients")
    recipients = [read_recipient(r) for _ in range(count)]
    checksums = [x.checksum for x in recipients]
    require(checksums == sorted(set(checksums)), "the recipients are out of order")
    commitment = r.take(32)
    listed, list_tag, body = r.since(start), r.take(32), read_body(r)
    require(len(body) <= 1_048_624, "the body is too long")

    k = content_key(recipients, keys, c, commitment)
    expected = hmac.digest(hkdf(k, b"", b"kamus1.3.list", 32), listed, "sha256")
    require(hmac.compare_digest(list_tag, expected), "wrong list tag")
    fingerprint = hashlib.sha256(b"kamus1.3.fingerprint" + c + commitment + body)
    claims["fingerprint"] = fingerprint.hexdigest()
    return open_(k, b"", b"kamus1.3.body" + c, c, body), claims


# The text form


def from_text(text: str) -> bytes:
    text = re.sub(r"[ \t\n\f\r]", "", text)
    require(text.startswith("kamus1."), "the prefix is not `kamus1.`")
    rest = text.removeprefix("kamus1.")
    require(re.fullmatch(r"[A-Za-z0-9_-]*", rest), "a character is not base64url")
    require(len(rest) % 4 != 1, "a length that base64 cannot have")
    value = base64.urlsafe_b64decode(rest + "=" * (-len(rest) % 4))
    canonical = base64.urlsafe_b64encode(value).decode().rstrip("=")
    require(rest == canonical, "unused bits are not zero")
    return value


def unpad(padded: bytes) -> bytes:
    marked = padded.rstrip(b"\x00")
    require(marked.endswith(b"\x80") and len(padded) - len(marked) <= 31, "bad padding")
    return marked[:-1]


def decode(key_file: str, text: str) -> Result:
    try:
        keys, r = read_keys(key_file), Reader(from_text(text))
        suite = r.number(1)
        require(suite in (1, 2, 3), "unknown suite")
        padded, said = suite_3(r, keys) if suite == 3 else suite_1_or_2(suite, r, keys)
        plaintext = base64.b64encode(unpad(padded)).decode()
    except Refused as refused:
        return {"refused": str(refused)}
    optional = ("account", "secret", "sealedOn", "expiresOn", "fingerprint")
    return {"plaintextBase64": plaintext, **dict.fromkeys(optional), **said}


if __name__ == "__main__":
    request = json.load(sys.stdin.buffer)
    print(json.dumps([decode(request["keyFile"], text) for text in request["values"]]))
