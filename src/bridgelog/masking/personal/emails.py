"""Finds email addresses, and tells them from logins, Git remotes, unit names and other text with an `@`."""

import re
from collections.abc import Container, Iterator
from functools import lru_cache

from bridgelog.masking.names import words_of
from bridgelog.masking.scanner import Span

CUE = r"(?:@|%40|\\u0040)[\w?-]+\.[\w?]"

# Each starts with a literal, which makes the search many times quicker.
_DOMAIN = r"((?:[\w-]{1,63}+\.){1,8}(?:xn--[a-z0-9-]{2,59}|[^\W\d_]{2,24}+))(?!\w|@\w)"
_AT_DOMAIN = [re.compile(at + _DOMAIN) for at in ("@", "%40", r"\\u0040")]
# Matched against the reversed text. An address starts with a letter or digit, so it can never be read as a flag.
_LOCAL_PART = re.compile(r"[\w+-]*+(?:(?:[.%]|(?<=\w)''?(?=\w))[\w+-]++)*+")
_LONGEST_LOCAL_PART = 128
_ESCAPE = re.compile(r"[nrt]|u00[0-9a-fA-F]{2}|x[0-9a-f]{2}")
_ENCODED_PUNCTUATION = re.compile(r".*%(?:25)?(?:2[0267CFcf]|3[A-Fa-f]|0[9ADad]|5[BbDd])")

_NOT_TOP_LEVEL = words_of(
    """automount device mount path scope service slice socket swap target timer
    avif bak bz cfg class conf crt css csv db deb dll dylib exe gif gz htm html ico ini jar jpeg jpg js json jsx key
    lock log mjs old patch pem php pid png rb rpm sock sql svg tar tgz tmp toml ts tsx txt wants webp whl xml xz yaml
    yml zst"""
)
_PRIVATE_TOP_LEVEL = words_of("arpa cluster consul internal lan local localdomain localhost svc")
_NOT_PEOPLE = re.compile(
    r"(?:^|\.)(?:openssh\.com|libssh\.org|lysator\.liu\.se|gserviceaccount\.com|noreply\.github\.com"
    r"|(?:compute(?:-1)?|rds)\.amazonaws\.com|ingest\.(?:\w+\.)?sentry\.io)$"
)
_SERVER = re.compile(
    r"(?:(?:web|app|api|db|node|host|srv|server|worker|ip|vm|prod|staging)[a-z-]*\d[\w-]*|bastion|jump)\.[\w-]+\."
)
_ACCOUNTS = words_of(
    """ansible azureuser centos core debian deploy deployer ec2-user git hg jenkins mysql nobody opc postgres rabbit
    root ubuntu vagrant www-data"""
)

# A whole hash, or a short one with a letter in it.
_COMMIT = "|".join(["[0-9a-f]{40}", *(rf"\d{{{at}}}[a-f][0-9a-f]{{{6 - at}}}" for at in range(7))])
# For RE2: the text that leads up to an address that stays.
KEPT_CUE = "(?m:{})[\\w.+-]+@".format(
    "|".join(
        (
            # The target of a remote login, and a URL's user.
            r"""(?:^|[\s;&|("'`/=])(?:ssh|autossh|mosh|sftp|ssh-copy-id)(?: +-\w+(?: +[^\s-]\S*)?)* +["']?""",
            r"""://(?:[^\s/@:"',]*:[^\s/@"',]*)?|\bProxyJump[ =]|\bLinux version \S+ \(""",
            # A key's comment.
            r"""(?: AAAA[A-Za-z0-9+/]+=*|\bSHA256:[A-Za-z0-9+/]+)(?: \w+){0,3} +<?|\bssh-keygen .*-C ["']?""",
            # The author of a commit or a package.
            r"^[ \t*#/|]*(?:Author|Commit|Committer|Tagger|[A-Z][\w-]+-[Bb]y|(?:Original-)?Maintainer|Packager)"
            r" *: [^<>@\n]*<",
            r"(?:^(?:author|committer|tagger)(?:-mail)? |--author[= ]|\bCopyright )[^<>@\n]*<",
            rf"^[*| ^]*(?:{_COMMIT})(?: |[0-9a-f]{{0,5}}[ |][^<>@=:\n]*<)|^  +\d+\t[^<>@\t\n]+<",
            # The id of a message, and a Kerberos principal.
            r"""(?i:message-?_?id|msgid|in-reply-to|references)["']?[:=] ?["']?<?""",
            r"Default principal: |\bkinit |\b(?:krbtgt|HTTP|cifs|ldap|nfs)/",
        )
    )
)
# A remote path, a port, a shell's prompt, and what `ssh` prints after its target.
_KEPT_BEFORE = re.compile(
    r":(?:[/~]|[\w.-]+/|[\w.-]+\.git\b|2{2,4}\b| Permission denied \()|'s password| \S{1,18}\][$#]"
)
_COPIES = re.compile(r"\b(?:scp|rsync) .*\Z")
_FILE_OF_ADDRESS = re.compile(r".+\.(?:com|org|net|edu|gov|io|uk|de|test|example)(?=\.(?!service$)\w+$)")
_LABELLED = re.compile(r"(?i)(?:mail\w*|\b(?:to|from|cc|rcpt|recipient|sender|customer))\W{0,2}[:=]\W{0,3}\Z")


def find(
    text: str, start: int, kept_ends: Container[int], logins: Container[str], *, is_command: bool
) -> Iterator[Span]:
    """Yields the addresses whose `@` is at or after `start`, except `logins` and where `KEPT_CUE` ends."""
    reverse, size = text[::-1], len(text)
    for pattern in _AT_DOMAIN:
        for match in pattern.finditer(text, start):
            at, end = match.span()
            if (is_server := _is_server(match[1])) is None:
                domain = _FILE_OF_ADDRESS.match(match[1])
                if not domain or (is_server := _is_server(domain[0])) is None:
                    continue
                end = match.start(1) + domain.end()
            backwards = _LOCAL_PART.match(reverse, size - at, size - at + _LONGEST_LOCAL_PART)
            assert backwards
            first = size - backwards.end()
            local = text[first:at]
            if not local.isalnum() or text[first - 1] == "\\":
                local = _trimmed(local, text[first - 1 : first], text[end : end + 1], is_command)
                first = at - len(local)
            if not local or at + 1 in kept_ends or text[first:end] in logins:
                continue
            is_login = (
                is_server
                or local in _ACCOUNTS
                or _KEPT_BEFORE.match(text, end)
                or (text.startswith(":", end) and _COPIES.search(text, max(0, first - 200), first))
            )
            if is_login and not _LABELLED.search(text, max(0, first - 24), first):
                continue
            yield first, end, "email"


@lru_cache(maxsize=4096)
def _is_server(domain: str) -> bool | None:
    """Whether a domain looks like a machine's name. None if it is no domain at which people have addresses."""
    top = domain.rpartition(".")[2]
    if top.lower() in _NOT_TOP_LEVEL or _NOT_PEOPLE.search(domain) or "_" in domain:
        return None
    # As in `Object@1f3a.toString`.
    if top.isascii() and not (top.islower() or top.isupper() or top.istitle()):
        return None
    return top in _PRIVATE_TOP_LEVEL or _SERVER.match(domain) is not None


def _trimmed(local: str, previous: str, following: str, is_command: bool) -> str:
    """Drops from the start of a local part what belongs to the text around it."""
    if previous == "\\" and (escape := _ESCAPE.match(local)):
        local = local[escape.end() :]
    if "%" in local and (encoded := _ENCODED_PUNCTUATION.match(local)):
        local = local[encoded.end() :]
    # The apostrophe opens a string, as in `b'bob@shop.test'`. In a command it may always be a quote.
    if "'" in local and (is_command or (following == "'" and previous != "'")):
        local = local.rpartition("'")[2]
    return local.lstrip("+-")
