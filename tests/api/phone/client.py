"""A phone without a browser. Its Noise is the `noiseprotocol` package's, which shares no code with Bridgelog's."""

import base64
import hashlib
import itertools
import json
import os

from noise.connection import Keypair, NoiseConnection

from bridgelog.api.models import PhoneEvents
from tests.support.http import http_client
from tests.surface.api_types import check_event, check_reply


class PhoneClient:
    """It goes straight to the listener, and says in `Origin` what a browser would."""

    def __init__(self, offer, origin=None):
        page, _, keys = offer["url"].partition("#pair=")
        keys = base64.urlsafe_b64decode(keys + "==")
        self.daemon_key, self.secret, self.key = keys[:32], keys[32:], os.urandom(32)
        self.http = http_client(
            base_url=f"http://{offer['listen']}",
            headers={"origin": origin or page.rstrip("/")},
            # It never speaks TLS, and loading the trust store is slow.
            verify=False,
        )
        self.heard = b""
        self._ids = itertools.count(1)

    def post(self, route, key, body=b""):
        return self.http.post(f"/{route}", params={"id": key}, content=bytes(body))

    def scan(self, name="Pixel", secret=None):
        """The status of the pairing handshake."""
        noise = self._initiate(b"IKpsk1", secret or self.secret)
        offer_id = hashlib.sha256(self.secret).hexdigest()[:32]
        response = self.post("pair", offer_id, noise.write_message(name.encode()))
        if response.is_success:
            self.id = noise.read_message(response.content).decode()
            self.code = f"{int.from_bytes(noise.get_handshake_hash()[:4]) % 10**6:06}"
        return response.status_code

    def connect(self):
        """The status of the handshake."""
        self.noise = self._initiate(b"IK")
        self.greeting = self.noise.write_message()
        response = self.post("connect", self.id, self.greeting)
        if response.is_success:
            self.channel, self._unread = response.content[:32].decode(), b""
            self.noise.read_message(response.content[32:])
            self.first_frame = self.seal({})
            assert self.send(self.first_frame) == 200
        return response.status_code

    def seal(self, message):
        return self.noise.encrypt(json.dumps(message).encode())

    def send(self, frame):
        return self.post("send", self.channel, frame).status_code

    def until(self, name, condition=lambda data: True):
        while True:
            while b"\n" not in self._unread:
                self._poll()
            line, _, self._unread = self._unread.partition(b"\n")
            message = json.loads(line)
            check_event(message["name"], message["data"], PhoneEvents)
            if message["name"] == name and condition(message["data"]):
                return message["data"]

    def ask(self, method, path, **body):
        """The status and the body of a request's reply."""
        ask_id = next(self._ids)
        self.last_frame = self.seal({"id": ask_id, "method": method, "path": path, "body": body})
        assert self.send(self.last_frame) == 200
        reply = self.until("reply", lambda reply: reply["id"] == ask_id)
        if method == "GET":
            check_reply(method, f"/api/{path.partition('?')[0]}", reply["status"], json.dumps(reply["body"]))
        return reply["status"], reply["body"]

    def _poll(self):
        frames = self.post("poll", self.channel).raise_for_status().content
        while frames:
            end = 2 + int.from_bytes(frames[:2])
            plain, frames = self.noise.decrypt(frames[2:end]), frames[end:]
            self._unread += plain
            self.heard += plain

    def _initiate(self, pattern, psk=None):
        noise = NoiseConnection.from_name(b"Noise_%s_25519_ChaChaPoly_SHA256" % pattern)
        noise.set_as_initiator()
        noise.set_prologue(b"bridgelog phone 1")
        noise.set_keypair_from_private_bytes(Keypair.STATIC, self.key)
        noise.set_keypair_from_public_bytes(Keypair.REMOTE_STATIC, self.daemon_key)
        if psk:
            noise.set_psks(psk)
        noise.start_handshake()
        return noise
