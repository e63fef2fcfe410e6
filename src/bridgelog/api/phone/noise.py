"""The responder's side of Noise_IK and Noise_IKpsk1, with 25519, ChaChaPoly and SHA256 (revision 34).

<- s                        the daemon's key, from the QR code
...
-> e, es, s, ss [, psk]     the psk is the QR code's secret, and is used only to pair
<- e, ee, se
"""

import hashlib
from dataclasses import dataclass

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

PROLOGUE = b"bridgelog phone 1"
KEY_BYTES = 32
TAG_BYTES = 16
LONGEST_MESSAGE = 65535


class NoiseError(Exception):
    """A message was altered, is out of turn, or was made with other keys."""


class Cipher:
    """One direction. The nonce is a count that is never sent, so only the very next message can be read."""

    def __init__(self, key: bytes) -> None:
        self._aead = ChaCha20Poly1305(key)
        self._count = 0

    def encrypt(self, plain: bytes, associated: bytes = b"") -> bytes:
        return self._aead.encrypt(self._next_nonce(), plain, associated)

    def decrypt(self, sealed: bytes, associated: bytes = b"") -> bytes:
        try:
            return self._aead.decrypt(self._next_nonce(), sealed, associated)
        except InvalidTag:
            raise NoiseError from None

    def _next_nonce(self) -> bytes:
        self._count += 1
        return bytes(4) + (self._count - 1).to_bytes(8, "little")


@dataclass(frozen=True, slots=True)
class Handshake:
    peer_key: bytes
    payload: bytes
    reply: bytes
    # The same at both ends only if both saw the same messages.
    hash: bytes
    receiving: Cipher
    sending: Cipher


def respond(
    own: X25519PrivateKey, message: bytes, payload: bytes = b"", psk: bytes | None = None
) -> Handshake:
    """Reads the phone's message, and makes the reply that carries `payload`."""
    state = _Transcript(has_psk=psk is not None)
    state.mix_hash(PROLOGUE)
    state.mix_hash(own.public_key().public_bytes_raw())

    key_end = 2 * KEY_BYTES + TAG_BYTES
    peer_ephemeral = message[:KEY_BYTES]
    state.mix_ephemeral(peer_ephemeral)
    state.mix_key(_exchange(own, peer_ephemeral))
    peer_key = state.decrypt(message[KEY_BYTES:key_end])
    state.mix_key(_exchange(own, peer_key))
    if psk is not None:
        state.mix_psk(psk)
    received = state.decrypt(message[key_end:])

    ephemeral = X25519PrivateKey.generate()
    public = ephemeral.public_key().public_bytes_raw()
    state.mix_ephemeral(public)
    state.mix_key(_exchange(ephemeral, peer_ephemeral))
    state.mix_key(_exchange(ephemeral, peer_key))
    reply = public + state.encrypt(payload)
    return Handshake(peer_key, received, reply, state.hash, *state.split())


def _exchange(own: X25519PrivateKey, peer: bytes) -> bytes:
    try:
        return own.exchange(X25519PublicKey.from_public_bytes(peer))
    except ValueError:
        raise NoiseError from None


class _Transcript:
    """What the specification calls the SymmetricState."""

    _cipher: Cipher

    def __init__(self, *, has_psk: bool) -> None:
        self._has_psk = has_psk
        name = b"Noise_IK%s_25519_ChaChaPoly_SHA256" % (b"psk1" if has_psk else b"")
        self.hash = self._chain = name if len(name) == KEY_BYTES else hashlib.sha256(name).digest()

    def mix_hash(self, data: bytes) -> None:
        self.hash = hashlib.sha256(self.hash + data).digest()

    def mix_key(self, material: bytes) -> None:
        self._chain, key, _ = self._derive(material)
        self._cipher = Cipher(key)

    def mix_ephemeral(self, public: bytes) -> None:
        self.mix_hash(public)
        if self._has_psk:
            self.mix_key(public)

    def mix_psk(self, psk: bytes) -> None:
        self._chain, hashed, key = self._derive(psk)
        self.mix_hash(hashed)
        self._cipher = Cipher(key)

    def encrypt(self, plain: bytes) -> bytes:
        sealed = self._cipher.encrypt(plain, self.hash)
        self.mix_hash(sealed)
        return sealed

    def decrypt(self, sealed: bytes) -> bytes:
        plain = self._cipher.decrypt(sealed, self.hash)
        self.mix_hash(sealed)
        return plain

    def split(self) -> tuple[Cipher, Cipher]:
        from_initiator, to_initiator, _ = self._derive(b"")
        return Cipher(from_initiator), Cipher(to_initiator)

    def _derive(self, material: bytes) -> tuple[bytes, bytes, bytes]:
        keys = HKDF(SHA256(), 3 * KEY_BYTES, self._chain, b"").derive(material)
        return keys[:KEY_BYTES], keys[KEY_BYTES:-KEY_BYTES], keys[-KEY_BYTES:]
