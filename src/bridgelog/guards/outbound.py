"""Tells whether a call's commands would send a value to a host other than the one that they run on."""

import posixpath
import re
from collections.abc import Collection, Sequence

from bridgelog.core.actions import Action, Word

_WEB_CLIENTS = frozenset(
    {"curl", "wget", "http", "https", "invoke-webrequest", "invoke-restmethod", "iwr", "irm"}
)
# These stay on the machine unless they are given a host.
_DATABASE_CLIENTS = frozenset({"psql", "mysql", "mariadb", "redis-cli", "mongosh"})
_OTHER_CLIENTS = re.compile(
    "aws|az|dig|drill|s?ftp|gcloud|gh|host|ldapsearch|mailx?|mtr|nc|ncat|netcat|nslookup|ping6?|rsync|scp|sendmail"
    "|socat|ssh|swaks|telnet|tracepath|traceroute|whois|resolve-dnsname|send-mailmessage|test-(?:net)?connection"
)
_LOOPBACK = r"(?:localhost|127\.0\.0\.1|\[?::1\]?)"
_LOCAL_URL = re.compile(rf"(?:\w+://)?{_LOOPBACK}(?::\d+)?(?:[/?]|$)")
_LOCAL_HOST = re.compile(rf"{_LOOPBACK}(?::\d+)?$|/")
_URL = re.compile(r"\w+://|[\w-]+(?:\.[\w-]+)+(?::\d+)?(?:[/?]|$)")
_REROUTES = re.compile(r"-x|--(?:proxy|connect-to|resolve|socks\w*)\b")
_SENDS_INPUT = re.compile(r"@[-/\w.]+$|^(?:-T|--upload-file|--post-file|--body-file|-K|--config)")
_HOST = re.compile(r"(?:^| )(?:-h ?|--host[= ]|host=|\w+://(?:\S*@)?)([^\s/]+|/)")


def sender_of(values: Collection[str], actions: Sequence[Action]) -> str | None:
    """Returns the name of a program that may send one of the values to another host, if there is one."""
    for action in actions:
        # An alias may name a command inside this one. Later aliases of one program only respell its paths.
        commands: dict[str, Sequence[Word]] = {}
        for words in filter(None, (action.words, *action.aliases)):
            commands.setdefault(posixpath.basename(words[0] or "").lower().removesuffix(".exe"), words[1:])
        if action.rule.endswith(".unparsed"):
            commands = {program: [None] for program in commands}
        for program, arguments in commands.items():
            if _sends(program, arguments, values):
                return program
    return None


def _sends(program: str, words: Sequence[Word], values: Collection[str]) -> bool:
    known = [word for word in words if word is not None]
    if program in _DATABASE_CLIENTS:
        return not all(map(_LOCAL_HOST.match, _HOST.findall(" ".join(known))))
    if program not in _WEB_CLIENTS:
        return bool(_OTHER_CLIENTS.fullmatch(program)) or (program == "openssl" and "s_client" in known)
    if len(known) < len(words):
        return True
    has_value = any(value in word for word in known for value in values)
    elsewhere = [
        word for word in known if (_URL.match(word) or _REROUTES.match(word)) and not _LOCAL_URL.match(word)
    ]
    is_local = not elsewhere and any(map(_LOCAL_URL.match, known))
    return not is_local and (has_value or any(map(_SENDS_INPUT.search, known)))
