"""Quotes a value for the place where it stands in YAML or JSON, and encodes it where Kubernetes wants base64."""

import base64
import json
import re
from collections.abc import Iterator, Mapping

import yaml

from bridgelog.connectors.placeholders import Unquotable, only_inert, slots_in, write

_KEPT_IN_BASE64 = {"Secret": "data", "ConfigMap": "binaryData"}
# What YAML would fold or refuse, though JSON takes it unescaped.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def in_yaml(text: str, values: Mapping[str, str], *, kind: str = "") -> Mapping[str, str]:
    """A `Quoting`. A slot that stands by itself becomes a string. `kind` is that of a document which names none."""
    # JSON may be indented with tabs, and YAML may not.
    text = text.replace("\t", " ") if text.lstrip().startswith(("{", "[")) else text
    try:
        documents = list(yaml.compose_all(text, yaml.SafeLoader))
    except (yaml.YAMLError, RecursionError):
        return only_inert(text, values)
    written: dict[str, str] = {}
    for node, is_base64 in _scalars(documents, kind):
        for slot, value in slots_in(node.value, values).items():
            if is_base64 and node.value.strip() != slot:
                raise Unquotable(
                    slot, "Under `data` it must be the whole value. Put the text under `stringData`."
                )
            encoded = base64.b64encode(value.encode()).decode() if is_base64 else value
            written[slot] = _in_scalar(text, node, slot, encoded)
    # The others are in comments.
    return {**only_inert(text, {slot: values[slot] for slot in values.keys() - written.keys()}), **written}


def _in_scalar(text: str, node: yaml.ScalarNode, slot: str, value: str) -> str:
    quoted = _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))
    if node.style == '"':
        return quoted[1:-1]
    if not node.style and node.value == slot:
        return quoted
    if node.style in ("|", ">"):
        line = text[text.rfind("\n", 0, text.index(slot)) + 1 :]
        indent = line[: len(line) - len(line.lstrip(" "))]
        # The block adds the last line break itself.
        body = value.removesuffix("\n") if f"{slot}\n" in node.value else value
        starts_line = line.startswith(indent + slot)
        # A folded block would turn line breaks into spaces.
        is_kept = (body.replace("\n", "") if node.style == "|" else body).isprintable()
        if is_kept and not (starts_line and body[:1].isspace()):
            return body.replace("\n", "\n" + indent)
    elif value.isprintable():
        if node.style == "'":
            return value.replace("'", "''")
        # In a flow collection, which is where most characters end a plain scalar.
        whole = write(node.value, {slot: value})
        if _reads_as(f"[{whole}]", [whole]):
            return value
    raise Unquotable(slot, "Put the YAML value that holds it in double quotes.")


def _reads_as(text: str, expected: object) -> bool:
    try:
        return bool(yaml.safe_load(text) == expected)
    except (yaml.YAMLError, ValueError):
        return False


def _scalars(documents: list[yaml.Node], kind: str) -> Iterator[tuple[yaml.ScalarNode, bool]]:
    """Yields each scalar once, with whether it is a value that Kubernetes keeps in base64."""
    waiting, seen = [(document, kind, False) for document in documents], set()
    while waiting:
        node, kind, is_base64 = waiting.pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, yaml.ScalarNode):
            yield node, is_base64
        elif isinstance(node, yaml.SequenceNode):
            waiting += [(item, kind, False) for item in node.value]
        else:
            fields = {
                str(key.value): str(value.value)
                for key, value in node.value
                if isinstance(value, yaml.ScalarNode) and isinstance(key, yaml.ScalarNode)
            }
            kind = fields.get("kind", kind)
            field = _KEPT_IN_BASE64.get(kind)
            # An operation of a JSON patch names its field in `path`.
            is_patched = fields.get("path", "").split("/")[1:2] == [field]
            for key, value in node.value:
                holds_base64 = is_base64 or key.value == field or (is_patched and key.value == "value")
                waiting += [(key, "", False), (value, "", holds_base64)]
