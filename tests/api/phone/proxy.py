"""A reverse proxy on loopback that records all it carries, as any tunnel's operator could."""

import http.client
import socket
import ssl
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.wsman import make_certificate

# The browser is told that this is 127.0.0.1. It is not a secure origin on plain HTTP, as a loopback name is.
HOST = "laptop.test"


class Proxy(ThreadingHTTPServer):
    def __init__(self, certificate_folder=None, path="", keeps_path=False):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream = None
        self.dropped_path = "" if keeps_path else path
        self.recording = []
        self.is_down = False
        self.spoil_next_poll = False
        self.links = set()
        self.url = f"{'https' if certificate_folder else 'http'}://{HOST}:{self.server_port}{path}"
        if certificate_folder:
            files = certificate_folder / "certificate.pem", certificate_folder / "key.pem"
            make_certificate(*files)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*files)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def go_down(self):
        self.is_down = True
        for link in list(self.links):
            with suppress(OSError):
                socket.socket.shutdown(link, socket.SHUT_RDWR)

    def handle_error(self, *_):
        """Links are dropped on purpose."""

    def __exit__(self, *_):
        self.shutdown()
        self.go_down()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        proxy = self.server
        if proxy.is_down:
            return
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        proxy.recording.append(f"{self.requestline}\n{self.headers}".encode() + body)
        with closing(http.client.HTTPConnection(proxy.upstream)) as upstream:
            upstream.request(
                self.command, self.path.removeprefix(proxy.dropped_path), body, dict(self.headers)
            )
            proxy.links |= {self.connection, upstream.sock}
            response = upstream.getresponse()
            reply = response.read()
        if "/poll" in self.path and proxy.spoil_next_poll and reply:
            proxy.spoil_next_poll = False
            reply = reply[:-1] + bytes([reply[-1] ^ 1])
        proxy.recording.append(str(response.headers).encode() + reply)
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = relay
