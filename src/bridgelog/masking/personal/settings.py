"""Builds the settings for personal data from a home's configuration and vault."""

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from bridgelog.core.errors import BridgelogError
from bridgelog.masking.personal.scanner import PersonalData
from bridgelog.masking.pseudonyms import Pseudonyms

if TYPE_CHECKING:
    from bridgelog.config.model import Config

_KEY_PURPOSE = "pseudonyms"
_LOGIN = re.compile(r"[\w.+-]+@[\w.-]+")


def keyed_pseudonyms(derive_key: Callable[[str], bytes]) -> Pseudonyms:
    """Returns pseudonyms whose key comes from the vault, so that a tag outlives a restart."""

    def key() -> bytes:
        try:
            return derive_key(_KEY_PURPOSE)
        except (BridgelogError, OSError):
            # With a locked keychain the data is still masked, though its tags last only as long as this process.
            return os.urandom(32)

    return Pseudonyms(key)


def personal_data(config: "Config", pseudonyms: Pseudonyms) -> PersonalData:
    logins = (login for each in config.connections.values() for login in _LOGIN.findall(each.target))
    return PersonalData(pseudonyms, config.masking.compiled(), frozenset(logins))
