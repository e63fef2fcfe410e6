"""Reads what lies between words: blanks, comments, line ends, redirections and here-documents."""

import re

from bridgelog.guards.shell.scanner import Scanner
from bridgelog.guards.shell.syntax import ParseError, Redirect, Text

WORD_END = r"(?=[ \t\n;&|<>()]|\Z)"
_BLANKS = re.compile(r"(?:[ \t]+|\\\n)*+(?:#[^\n]*)?")
_REDIRECT = re.compile(r"([0-9]*+)(<<<|<<-?|<>|<&|>&|>>|>\||[<>](?!\())|()(&>>?)")
_DELIMITER = re.compile(r"""(?:[\w.+:@%^=/!-]+|'[^'\n]*'|"[^"\\$`\n]*"|\\\w)++\r?""" + WORD_END)


class LineScanner(Scanner):
    def __init__(self, text: str, depth: int = 0) -> None:
        super().__init__(text, depth)
        # Here-documents whose bodies start after the next newline, with their delimiters as written.
        self._documents: list[tuple[Redirect, str]] = []

    def _blanks(self) -> None:
        self.take(_BLANKS)

    def _newlines(self) -> None:
        self._blanks()
        while self.at("\n"):
            self.position += 1
            for redirect, delimiter in self._documents:
                self._read_document(redirect, delimiter)
            self._documents.clear()
            self._blanks()

    def _read_document(self, redirect: Redirect, written: str) -> None:
        delimiter = re.sub(r"""'([^']*)'|"([^"]*)"|\\(.)""", r"\1\2\3", written)
        expands = delimiter == written
        lines: list[str] = []
        while self.position < len(self.text):
            line = self._line()
            pieces = []
            while expands and (len(line) - len(line.rstrip("\\"))) % 2:
                pieces.append(line[:-1])
                line = self._line()
            line = "".join([*pieces, line])
            if redirect.operator == "<<-":
                line = line.lstrip("\t")
            if line == delimiter:
                break
            if self.depth and line.startswith(delimiter) and ")" in line:
                raise ParseError("shells disagree about where this here-document ends")
            lines.append(line + "\n")
        body = "".join(lines)
        redirect.target = type(self)(body, self.depth + 1).document() if expands else (Text(body, True),)

    def _line(self) -> str:
        end = self.text.find("\n", self.position)
        line = self.text[self.position : end if end >= 0 else None]
        self.position = min(self.position + len(line) + 1, len(self.text))
        return line

    def _redirect(self) -> Redirect | None:
        if not (found := self.take(_REDIRECT)):
            return None
        redirect = Redirect(found[1] or "", found[2] or found[4], "")
        self._blanks()
        if redirect.operator in ("<<", "<<-"):
            if not (delimiter := self.take(_DELIMITER)):
                raise self.unexpected("a plain delimiter")
            self._documents.append((redirect, delimiter[0]))
        elif target := self.word():
            redirect.target = target
        else:
            raise self.unexpected("a file's name")
        return redirect
