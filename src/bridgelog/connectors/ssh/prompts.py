"""Answers what a server asks during a login."""

import re
from collections.abc import Callable, Sequence

import asyncssh

from bridgelog.connectors.ssh.host_keys import HostKeys
from bridgelog.vault.secret import Secret

_ACCOUNT = re.compile(r"\S+@\S+")
# A server prompts in its locale's encoding, and does not say which that is.
_ENCODINGS = (
    "utf-8",
    "cp1252",
    "iso8859-2",
    "koi8-r",
    "cp1251",
    "gbk",
    "big5",
    "euc-jp",
    "shift-jis",
    "euc-kr",
)
_PASSWORD = re.compile(
    r"passwor[dt]|passord|kennwort|mot de passe|contraseña|senha|palavra.passe|wachtwoord|lösenord|salasana|hasło"
    r"|heslo|jelszó|parol[aă]|парол[ья]|密码|密碼|口令|パスワード|암호|비밀번호",
    re.IGNORECASE,
)
_CODE = re.compile(
    r"one.?time|otp|oath|code|token|verif|factor|[2m]fa|authenticator|yubi|\bpin\b|einmal|unique|[uú]nic[oa]|solo uso"
    r"|eenmalig|engång|engang|kertak|jednor[aá]z|egyszer|одноразов|код|动态|動態|一次|验证码|驗證碼|ワンタイム|일회",
    re.IGNORECASE,
)


class LoginClient(asyncssh.SSHClient):
    """Checks the host key and answers prompts. It records what happened, to explain a failed login."""

    def __init__(self, host_keys: HostKeys, password: Secret | None) -> None:
        self._host_keys = host_keys
        self._password = password
        self._used: set[str] = set()
        self.login_began = False
        self.untrusted_key: asyncssh.SSHKey | None = None
        self.unknown_authority = False
        self.code_prompt: str | None = None
        self.password_wanted = False
        self.password_expired = False
        # Closes what the connection went through, once it has ended.
        self.on_close: Callable[[], None] = lambda: None

    def connection_lost(self, exc: Exception | None) -> None:
        self.on_close()

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        if key not in self._host_keys.trusted:
            self.untrusted_key = key
        return self.untrusted_key is None

    def validate_host_ca_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        self.unknown_authority = True
        return False

    def begin_auth(self, username: str) -> None:
        self.login_began = True

    def password_auth_requested(self) -> str | None:
        return self._password_once("password")

    def password_change_requested(self, prompt: str, lang: str) -> tuple[str, str]:
        self.password_expired = True
        return NotImplemented  # type: ignore[no-any-return]

    def kbdint_auth_requested(self) -> str | None:
        return "" if self._first("keyboard-interactive") else None

    def kbdint_challenge_received(
        self, name: str, instructions: str, lang: str, prompts: Sequence[tuple[str, bool]]
    ) -> list[str] | None:
        for prompt, echoed in prompts:
            sent = prompt.encode("latin-1")
            words = _ACCOUNT.sub("", "\n".join(sent.decode(each, "replace") for each in _ENCODINGS))
            if echoed or _CODE.search(words) or not _PASSWORD.search(words):
                self.code_prompt = sent.decode(errors="replace").strip()[:80]
                return None
        answers = [self._password_once("prompt") for _ in prompts]
        return None if None in answers else [answer for answer in answers if answer is not None]

    def _password_once(self, method: str) -> str | None:
        self.password_wanted = True
        return self._password.reveal() if self._password and self._first(method) else None

    def _first(self, method: str) -> bool:
        """Whether this is the method's first use. Repeating a refused answer could lock the account."""
        first = method not in self._used
        self._used.add(method)
        return first
