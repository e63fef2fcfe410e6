"""The files that may be transcripts."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

_SUFFIXES = (".jsonl", ".json")
# Claude Code's note beside a subagent's transcript.
_SIDE_FILE = ".meta.json"


def candidates(paths: Iterable[Path], on_error: Callable[[OSError], None]) -> Iterator[Path]:
    """Each file once, by its real path. A file that is named itself may have any suffix."""
    seen: set[Path] = set()
    for path in paths:
        for file in _below(path, on_error) if path.is_dir() else [path.resolve()]:
            if file not in seen:
                seen.add(file)
                yield file


def _below(top: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    visited: set[Path] = set()
    for name, folders, files in os.walk(top, onerror=on_error, followlinks=True):
        folder = Path(name).resolve()
        if folder in visited:
            folders.clear()
            continue
        visited.add(folder)
        folders.sort()
        for file in sorted(files):
            # Opening a pipe would wait for ever.
            if (
                file.endswith(_SUFFIXES)
                and not file.endswith(_SIDE_FILE)
                and os.path.isfile(path := folder / file)
            ):
                yield path.resolve() if path.is_symlink() else path
