"""Where Codex keeps its settings and rollouts."""

import os
from pathlib import Path


def codex_folder() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").absolute()
