"""Reads `config.toml` whenever it has changed, and edits it without losing a comment."""

import codecs
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from bridgelog.config.mistakes import ConfigError, Mistake, explain, line_of, syntax_mistake
from bridgelog.config.model import Config
from bridgelog.config.version import FORMAT_VERSION, is_newer
from bridgelog.errors import UsageError
from bridgelog.home.files import locked, version_of, write_atomically

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

_MISTAKES_SHOWN = 5

_NEW_FILE = f"""\
# Bridgelog's settings. Edit them freely: a change applies to the next call, and comments are kept.
# Passwords do not go here. `bridgelog edit NAME --password-stdin` saves one in the vault.
version = {FORMAT_VERSION}

# Folders outside an agent's project that file transfers may use:
# allowed_folders = ["~/Downloads"]
"""


@dataclass(frozen=True, slots=True)
class _Reading:
    version: object
    last_good: Config | None
    problem: ConfigError | None


class ConfigStore:
    def __init__(self, path: Path, validate: Callable[[Config], Iterable[Mistake]]) -> None:
        """`validate` gives the mistakes that the model alone cannot see."""
        self.path = path
        self._validate = validate
        self._reading = _Reading(object(), None, None)

    @property
    def problem(self) -> ConfigError | None:
        """What is wrong with the file as it stands."""
        return self._refresh().problem

    def current(self) -> Config:
        """The last good configuration. It is the same object until the file changes."""
        reading = self._refresh()
        if reading.last_good is None:
            raise ConfigError(str(reading.problem))
        return reading.last_good

    def accept(self, data: Mapping[str, Any]) -> Config:
        """Checks settings that are not written yet, so a mistake is the caller's and has no line."""
        config, mistakes = self._judge(data)
        if config is None:
            raise UsageError(" ".join(map(str, mistakes[:_MISTAKES_SHOWN])))
        return config

    @contextmanager
    def edit(self) -> Iterator["TOMLDocument"]:
        """Locks the file, and writes the changed document if it is valid. A broken file is left alone."""
        import tomlkit

        try:
            with locked(self.path):
                before = self._read()
                text = self._decode(before)
                self._parse(text)
                document = tomlkit.parse(text if text.strip() else _NEW_FILE)
                yield document
                text = document.as_string()
                self.accept(tomllib.loads(text))
                after = text.replace("\n", "\r\n" if b"\r\n" in before else "\n").encode(
                    "utf-8-sig" if before.startswith(codecs.BOM_UTF8) else "utf-8"
                )
                if after != before:
                    write_atomically(self.path, after)
        except OSError as error:
            raise ConfigError(f"Cannot write {self.path}: {error.strerror}.") from error

    def _refresh(self) -> _Reading:
        reading = self._reading
        try:
            version: object = version_of(self.path)
        except OSError as error:
            # Reading it fails too, and says why.
            version = error.errno
        if version != reading.version:
            try:
                reading = _Reading(version, self._parse(self._decode(self._read())), None)
            except ConfigError as error:
                reading = _Reading(version, reading.last_good, error)
            self._reading = reading
        return reading

    def _read(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise ConfigError(f"Cannot read {self.path}: {error.strerror}.") from error

    def _decode(self, content: bytes) -> str:
        try:
            return content.decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise self._error([(line, "this is not UTF-8. Save the file as UTF-8.")]) from None

    def _parse(self, text: str) -> Config:
        try:
            data = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise self._error([syntax_mistake(error, text)]) from None
        except (RecursionError, ValueError):
            raise ConfigError(f"{self.path} has a value that is nested too deeply or is too long.") from None
        config, mistakes = self._judge(data)
        if config is None:
            raise self._error((line_of(each.path, text), str(each)) for each in mistakes[:_MISTAKES_SHOWN])
        return config

    def _judge(self, data: Mapping[str, Any]) -> tuple[Config | None, list[Mistake]]:
        # Checked first, because a newer format's keys would all look like mistakes.
        if is_newer(data):
            newer = f"format {data['version']} is newer than this Bridgelog reads ({FORMAT_VERSION})"
            return None, [Mistake(("version",), f"{newer}. Upgrade Bridgelog")]
        try:
            config = Config.model_validate(data)
        except ValidationError as error:
            return None, list(explain(error, Config))
        mistakes = list(self._validate(config))
        return None if mistakes else config, mistakes

    def _error(self, problems: Iterable[tuple[int, str]]) -> ConfigError:
        return ConfigError("\n".join(f"{self.path}, line {line}: {text}" for line, text in sorted(problems)))
