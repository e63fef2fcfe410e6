"""Formats an approval card as text, in full and with invisible characters spelled out."""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from bridgelog.agents.registry import running_agent
from bridgelog.cli.client import Client
from bridgelog.core.errors import BridgelogError

# Letters and marks that draw nothing, although Unicode calls them printable.
_BLANK_NAMES = ("VARIATION SELECTOR", "FILLER", "GRAPHEME JOINER", "BRAILLE PATTERN BLANK", "VOWEL INHERENT")


def visible(text: str) -> str:
    # A space at the end draws nothing, yet after a backslash it splits one command into two.
    body = text.rstrip(" ")
    ending = _code_point(" ") * (len(text) - len(body))
    if body.isascii() and body.isprintable():
        return body + ending
    return "".join(char if _is_visible(char) else _code_point(char) for char in body) + ending


def _code_point(character: str) -> str:
    return f"⟨U+{ord(character):04X}⟩"


def _is_visible(character: str) -> bool:
    return character.isprintable() and not any(
        word in unicodedata.name(character, "") for word in _BLANK_NAMES
    )


def card_lines(card: dict[str, Any]) -> Iterator[str]:
    expires = datetime.fromisoformat(card["expires_at"]).astimezone().strftime("%H:%M")
    yield f"┌ Approval needed · {card['id']} · expires at {expires}"
    rows = [
        *effect_rows(card["effect"]),
        ("undo", f"It {'can' if card['undo'] else 'cannot'} be undone. {card['undo_reason']}".strip()),
        *([("agent says", card["intent"])] if card["intent"] else []),
        ("agent", f"{card['agent']} in {card['project']}"),
        ("connection", f"{card['connection']} ({card['target']})"),
        ("rule", card["rule"]),
        *(("why", reason) for reason in card["reasons"]),
        *card["details"].items(),
        ("tool", card["tool"]),
        *((name, value) for name, value in card["arguments"].items() if name not in ("connection", "wait")),
    ]
    for file in card["files"]:
        rows.append(("file", f"{file['path']} · {file['size']:,} bytes · SHA-256 {file['sha256']}"))
        if file["content"]:
            rows.append(("", file["content"]))
    rows += [("WARNING", warning) for warning in card["warnings"]]
    yield from framed_rows(rows)


def effect_rows(effect: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    yield "effect", effect["summary"]
    for unit in ("rows", "files", "bytes"):
        if unit in effect:
            yield unit, f"{effect[unit]:,}{'' if effect['exact'] else ', not exact'}"
    if "diff" in effect:
        yield "diff", effect["diff"].removesuffix("\n")
    for row in effect.get("sample", ()):
        yield from ((side, row[side]) for side in ("before", "after") if row[side] is not None)
    yield from effect.get("details", {}).items()


def framed_rows(rows: Sequence[tuple[str, Any]]) -> Iterator[str]:
    width = max(len(label) for label, _ in rows)
    for label, value in rows:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for number, line in enumerate(text.split("\n")):
            # The second bar keeps a line of an argument from passing for a row of the card.
            yield f"│ {visible('' if number else label):{width}} {'┆' if number else ' '} {visible(line)}"


def describe_hold(client: Client, call: dict[str, Any]) -> Iterator[str]:
    """What `watch` and `journal` show under a held call."""
    if call["hold"]["kind"] == "pause":
        yield "Paused. `bridgelog resume` sends it through the guard."
    elif call["hold"]["kind"] == "queue":
        yield call["hold"]["why"]
    elif not running_agent():
        # It may be answered before its card is fetched.
        with suppress(BridgelogError):
            yield from card_lines(client.request("GET", f"/api/approvals/{call['id']}"))
            yield f"└ bridgelog approve {call['id']}   or   bridgelog deny {call['id']} --reason '…'"
