"""Judges `psql`, `mysql`, `mariadb`, `sqlite3` and `dropdb` on a command line, for the shell classifier."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType

from bridgelog.connectors.sql.classifier.scripts import judge_script
from bridgelog.connectors.sql.classifier.tokens import Dialect
from bridgelog.core.actions import Action, Effect, Word
from bridgelog.guards.shell.context import Delegate

# A connection string can set options on the server, and a file's URI can choose how SQLite opens it.
_SETS_OPTIONS = re.compile(r"options\s*=|vfs=|[?&][^=]*%", re.IGNORECASE)
_UNKNOWN = "\0"


@dataclass(frozen=True)
class _Client:
    """Each field after the dialect lists options that are harmless, with spaces between them."""

    dialect: Dialect
    flags: str
    with_value: str
    # Their value is a script.
    scripts: str
    # They print something without a script.
    reports: str
    # Their value is optional, so it is never the next word.
    attached: str = ""

    def __call__(self, argv: Sequence[Word], stdin: str | None) -> list[Action]:
        options = list(self._options(iter(_UNKNOWN if word is None else word for word in argv[1:])))
        scripts = [value for name, value in options if name in self.scripts.split()]
        reports = any(name in self.reports.split() for name, _ in options)
        if self.dialect == "sqlite":
            operands = [value for name, value in options if not name][1:]
            scripts += operands or [_UNKNOWN if stdin is None else stdin]
        elif not scripts and not reports:
            scripts = [_UNKNOWN if stdin is None else stdin]
        elif self.dialect == "mysql":
            # The client joins them with a space.
            scripts = [" ".join(scripts)]
        doubts = [why for name, value in options if (why := self._doubt(name, value))]
        if None in argv or _UNKNOWN in scripts:
            doubts.append("Some of its words or its input are known only when it runs.")
        actions = [each for text in scripts if text != _UNKNOWN for each in judge_script(text, self.dialect)]
        if not actions and not reports:
            doubts.append("It is given no SQL to judge.")
        actions += [Action(Effect.WRITE, "sql.client-option", why) for why in doubts[:1]]
        return [
            replace(each, words=tuple(argv), aliases=tuple(filter(None, (each.words, *each.aliases))))
            for each in actions or [Action(Effect.READ, "sql.read", f"`{argv[0]}` only reads here.")]
        ]

    def _options(self, words: Iterator[str]) -> Iterator[tuple[str, str]]:
        """Each option with its value. An operand has no name."""
        takes_value = f"{self.with_value} {self.scripts}".split()
        for word in words:
            if not word.startswith("-") or word == "-":
                yield "", word
            elif self.dialect == "sqlite":
                name = word.replace("--", "-", 1)
                yield name, next(words, "") if name in takes_value else ""
            elif word.startswith("--"):
                name, equals, value = word.partition("=")
                yield name, next(words, "") if name in takes_value and not equals else value
            else:
                for end, letter in enumerate(word[1:], 2):
                    name = f"-{letter}"
                    if name in takes_value or name in self.attached.split():
                        yield name, word[end:] or (next(words, "") if name in takes_value else "")
                        break
                    yield name, ""

    def _doubt(self, name: str, value: str) -> str | None:
        if name in self.scripts.split():
            return None
        if name in ("-v", "--set", "--variable") and self.dialect == "postgresql":
            is_harmless = re.fullmatch(r"(ON_ERROR_STOP|VERBOSITY)=\w+", value)
        elif name == "--default-character-set":
            is_harmless = re.fullmatch("utf8(mb[34])?|latin1", value)
        elif name in ("", "-d", "--dbname") and _SETS_OPTIONS.search(value):
            return "Its connection string sets options, which may change what a statement does."
        elif not name or name in f"{self.flags} {self.with_value} {self.reports} {self.attached}".split():
            return None
        else:
            is_harmless = None
        return None if is_harmless else f"The option `{name[:40]}` is not known to only read."


def _dropdb(argv: Sequence[Word], stdin: str | None) -> list[Action]:
    if list(argv[1:]) in (["--help"], ["--version"], ["-V"]):
        return [Action(Effect.READ, "sql.read", "`dropdb` only prints text here.", tuple(argv))]
    return [Action(Effect.FORBIDDEN, "sql.drop-database", "It drops a database.", tuple(argv))]


_MYSQL = _Client(
    "mysql",
    flags="""-A -B -C -E -H -N -X -f -n -q -r -s -t -v --batch --compress --connect-expired-password --force --html
    --no-auto-rehash --no-defaults --quick --raw --safe-updates --show-warnings --silent --skip-column-names --skip-ssl
    --column-names --ssl --table --unbuffered --verbose --vertical --xml --get-server-public-key""",
    with_value="""-D -P -S -h -u --connect-timeout --database --default-character-set --host --login-path --port
    --protocol --socket --ssl-ca --ssl-cert --ssl-key --ssl-mode --user""",
    scripts="-e --execute",
    reports="-V --version --help",
    attached="-p --password",
)
PROGRAMS: Mapping[str, Delegate] = MappingProxyType(
    {
        "psql": _Client(
            "postgresql",
            flags="""-0 -1 -A -E -H -W -X -a -b -e -n -q -t -w -x -z --csv --echo-all --echo-errors --echo-hidden
            --echo-queries --expanded --html --no-align --no-password --no-psqlrc --no-readline --password --quiet
            --single-transaction --tuples-only""",
            with_value="""-F -P -R -U -d -h -p -v --dbname --field-separator --host --port --pset --record-separator
            --set --username --variable""",
            scripts="-c --command",
            reports="-V -l --help --list --version",
        ),
        "mysql": _MYSQL,
        "mariadb": _MYSQL,
        "sqlite3": _Client(
            "sqlite",
            flags="""-ascii -bail -batch -box -column -csv -echo -header -html -json -line -list -markdown -nofollow
            -noheader -quote -readonly -safe -stats -table -tabs""",
            with_value="-newline -nullvalue -separator",
            scripts="-cmd",
            reports="-help -version",
        ),
        "dropdb": _dropdb,
    }
)
