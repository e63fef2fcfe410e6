"""Tells when a call involves Secrets, and takes their values out of objects, arguments and input."""

import base64
import re
import shlex
from contextlib import suppress
from typing import Any

from bridgelog.connectors.kube.invocation import Flag, KubectlInvocation
from bridgelog.core.calls import Facts
from bridgelog.masking.marker import marker
from bridgelog.vault.named import PLACEHOLDER

MASK = marker("kubernetes-secret")
PLAIN_FORMATS = ("", "wide", "name")

# It errs towards yes: the word anywhere but as a key, or a spelling that could hide it.
_MENTION = re.compile(
    r"\bsecret(list)?\b(?![\"']?\s*:)|secretGenerator|\\(x|u00|U0{6})[4-7]|!!binary|\w\\\r?\n|\x00",
    re.IGNORECASE,
)
_SAFE_ORDER = re.compile(r"\{?\.?(type|metadata\.(name|namespace|creationTimestamp))\}?")
_EMBEDDED_DATA = re.compile(r"\b(data|stringData)\\*\"?:")
# A placeholder while YAML is parsed, which would read its braces as a mapping.
_PLAIN_PLACEHOLDER = re.compile(r"named-secret/([\w.-]+)/")
_CREDENTIAL_FLAGS = ("token", "password", "docker-password")
# Shorter values would blot out ordinary words. They are still masked wherever their place gives them away.
_SHORTEST_SOUGHT = 6
_MOST_REMEMBERED = 1000
# Parsing is slow, and input is parsed before the call is admitted.
_LONGEST_PARSED = 128 * 1024


def names_secrets(call: KubectlInvocation) -> bool:
    if call.command.startswith("create secret"):
        return True
    if call.verb in ("exec", "cp", "logs", "explain", "auth", "help", "create", "run"):
        return False
    # kubectl joins `cm, secret` into one list.
    operands = ",".join(map(str.strip, " ".join(call.operands).split(","))).casefold().split()
    kinds = [each.partition("/")[0] for each in operands if "/" in each] + operands[:1]
    return any(kind.partition(".")[0] in ("secret", "secrets") for each in kinds for kind in each.split(","))


def may_hold_secret(manifest: str) -> bool:
    return bool(_MENTION.search(manifest))


def unmaskable(call: KubectlInvocation) -> str | None:
    """Why the output could not be masked, if the call involves Secrets."""
    if (
        call.format not in (*PLAIN_FORMATS, "json", "yaml")
        or call.values("template")
        or any("jsonpath" in condition.lower() for condition in call.values("for"))
        or not all(map(_SAFE_ORDER.fullmatch, call.values("sort-by")))
    ):
        return (
            "A Secret's values cannot be masked in that format or expression. Use `-o yaml`, `-o json` or "
            "`describe`, which show names and keys."
        )
    return None


def _masked(value: object) -> object:
    return value if isinstance(value, str) and _PLAIN_PLACEHOLDER.fullmatch(value) else MASK


class Redactor:
    """Masks values by their place. It remembers them, because kubectl's messages may quote them elsewhere."""

    def __init__(self) -> None:
        self.values: set[str] = set()

    def remember(self, value: str) -> None:
        forms = {value, value.strip(), base64.b64encode(value.encode(errors="replace")).decode()}
        with suppress(ValueError):
            forms.add(base64.b64decode(value, validate=True).decode().strip())
        if len(value) >= _SHORTEST_SOUGHT:
            self.values |= {form for form in forms if len(form) >= _SHORTEST_SOUGHT}

    def text(self, text: str) -> str:
        for value in sorted((value for value in self.values if value in text), key=len, reverse=True):
            text = text.replace(value, MASK)
        return text

    def objects(self, node: Any, *, is_secret: bool = False, seen: set[int] | None = None) -> bool:
        """Masks in place each Secret in an object, a list or a watch event. Says whether there was one."""
        seen = set() if seen is None else seen
        if not isinstance(node, dict | list) or id(node) in seen:
            return False
        seen.add(id(node))
        kind = str(node.get("kind")).lower() if isinstance(node, dict) else ""
        if isinstance(node, dict) and (is_secret or kind == "secret") and self._secret(node):
            return True
        inherited = kind == "secretlist" or (is_secret and isinstance(node, list))
        children = node.values() if isinstance(node, dict) else node
        return sum(self.objects(child, is_secret=inherited, seen=seen) for child in children) > 0

    def manifests(self, text: str) -> str:
        """YAML or JSON without its Secrets' values. What cannot be read is withheld whole."""
        if not may_hold_secret(text):
            return text
        if len(text) <= _LONGEST_PARSED:
            import yaml

            with suppress(yaml.YAMLError, RecursionError, ValueError):
                plain = PLACEHOLDER.sub(r"named-secret/\g<name>/", text)
                documents = [each for each in yaml.safe_load_all(plain) if each is not None]
                if self.objects(documents):
                    masked = yaml.safe_dump_all(documents, sort_keys=False, allow_unicode=True)
                    return _PLAIN_PLACEHOLDER.sub(r"{{secret:\1}}", masked)
                return text
        return MASK

    def _secret(self, secret: dict[Any, Any]) -> bool:
        own = Redactor()
        fields = [key for key in secret if str(key).lower() in ("data", "stringdata") and secret[key]]
        for field in fields:
            data = secret[field]
            for value in data.values() if isinstance(data, dict) else [data]:
                if isinstance(value, str | int):
                    own.remember(str(value))
            secret[field] = (
                {key: _masked(value) for key, value in data.items()} if isinstance(data, dict) else MASK
            )
        metadata = secret.get("metadata")
        annotations = metadata.get("annotations") if isinstance(metadata, dict) else None
        if len(self.values) < _MOST_REMEMBERED:
            self.values |= own.values
        if not isinstance(annotations, dict):
            return bool(fields)
        before = dict(annotations)
        for key, value in before.items():
            if isinstance(value, str):
                # kubectl, kapp and others keep a copy of the whole manifest in an annotation.
                annotations[key] = MASK if _EMBEDDED_DATA.search(value) else own.text(value)
        return bool(fields) or any(annotations[key] is not before[key] for key in before)

    def facts(self, call: KubectlInvocation, stdin: str | None) -> Facts:
        """The call as the journal shows it."""
        named = names_secrets(call) or "secrets" in call.value("raw")
        # Which kind a file holds is not known yet.
        patches_secret = named or bool(call.values("filename") or call.values("kustomize"))
        words = list(call.arguments)
        for flag in call.flags:
            if flag.value and (shown := self._flag_value(flag, flag.value, call, patches_secret)):
                words[flag.position] = words[flag.position].removesuffix(flag.value) + shown
        if stdin:
            is_value = (
                named and "-" not in call.values("filename") and not PLACEHOLDER.fullmatch(stdin.strip())
            )
            if is_value:
                self.remember(stdin)
            stdin = MASK if is_value else self.manifests(stdin)
        return Facts(shlex.join(["kubectl", *words]), input=stdin)

    def _flag_value(
        self, flag: Flag, value: str, call: KubectlInvocation, patches_secret: bool
    ) -> str | None:
        if flag.name == "from-literal" and call.command != "create configmap":
            key, equals, literal = value.partition("=")
            self.remember(literal)
            return f"{key}={MASK}" if equals else MASK
        if flag.name in _CREDENTIAL_FLAGS:
            self.remember(value)
            return MASK
        if flag.name == "patch" and patches_secret and re.search("(?i)(?<!meta)data", value):
            import yaml

            with suppress(yaml.YAMLError, RecursionError, ValueError):
                patch = yaml.safe_load(value)
                if isinstance(patch, dict) and self._secret(patch):
                    return yaml.safe_dump(patch, default_flow_style=True, width=_LONGEST_PARSED).strip()
            return MASK
        return None
