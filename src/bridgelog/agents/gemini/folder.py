"""Where Gemini CLI keeps its settings and chats."""

import os
from pathlib import Path


def gemini_folder() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()).absolute() / ".gemini"
