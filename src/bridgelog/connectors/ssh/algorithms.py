"""Turns the ssh config's lists of algorithms into arguments of asyncssh."""

from functools import lru_cache
from typing import Any

import asyncssh

from bridgelog.connectors.ssh.settings import Settings

_ARGUMENTS = {
    "Ciphers": "encryption_algs",
    "MACs": "mac_algs",
    "KexAlgorithms": "kex_algs",
    "HostKeyAlgorithms": "server_host_key_algs",
    "PubkeyAcceptedAlgorithms": "pubkey_signature_algs",
    "CASignatureAlgorithms": "ca_signature_algs",
}


def algorithm_arguments(settings: Settings) -> dict[str, str]:
    """Leaves out the names that asyncssh would refuse. Raises `ValueError` if a list has no others."""
    arguments = {}
    for keyword, argument in _ARGUMENTS.items():
        if listed := settings.get(keyword):
            # A list with a prefix changes the defaults, and one without replaces them.
            names = listed.lstrip("+-^")
            prefix = listed.removesuffix(names)
            if supported := [name for name in names.split(",") if _is_supported(argument, name)]:
                arguments[argument] = prefix + ",".join(supported)
            elif not prefix:
                raise ValueError(f"Bridgelog supports none of its {keyword} ({listed})")
    return arguments


@lru_cache(256)
def _is_supported(argument: str, pattern: str) -> bool:
    # asyncssh documents no list of its algorithms.
    asked: dict[str, Any] = {argument: pattern}
    try:
        asyncssh.SSHClientConnectionOptions(
            config=None, username="-", client_keys=None, gss_host=None, x509_trusted_certs=None, **asked
        )
    except ValueError:
        return False
    return True
