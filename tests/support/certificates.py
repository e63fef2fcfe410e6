"""Certificates for the tests' servers."""

import subprocess


def make_certificate(folder, name="DNS:localhost,DNS:127.1"):
    """The files of a self-signed certificate and its key. It is good for `name` alone."""
    certificate, key = folder / "server.crt", folder / "server.key"
    request = (
        f"openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost -addext subjectAltName={name}"
    )
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    key.chmod(0o600)
    return certificate, key
