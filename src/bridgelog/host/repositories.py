"""Finds the repository that a folder is in, without running git. Light enough for a shim."""

import os


def find_project(folder: str) -> tuple[str, str]:
    """The main worktree, and the one that holds the folder. Outside a repository both are the folder."""
    real = worktree = os.path.realpath(os.path.expanduser(folder))
    while not os.path.exists(os.path.join(worktree, ".git")):
        if worktree == "/":
            return real, real
        worktree = os.path.dirname(worktree)
    return _main_worktree(worktree), worktree


def _main_worktree(worktree: str) -> str:
    try:
        git_dir = os.path.join(worktree, _read_path(worktree, ".git").removeprefix("gitdir: "))
        common = os.path.realpath(os.path.join(git_dir, _read_path(git_dir, "commondir")))
    except OSError:
        # Only a linked worktree has both files. An ordinary checkout or a submodule is its own project.
        return worktree
    return os.path.dirname(common) if os.path.basename(common) == ".git" else common


def _read_path(folder: str, name: str) -> str:
    with open(os.path.join(folder, name), "rb") as file:
        return os.fsdecode(file.read()).strip()
