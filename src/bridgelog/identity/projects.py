"""Finds the project that a folder belongs to, without running git."""

from pathlib import Path
from typing import TYPE_CHECKING

from bridgelog.calls import Project
from bridgelog.home.repositories import find_project

if TYPE_CHECKING:
    from bridgelog.config.model import Connection


def project_of(folder: str | Path) -> Project:
    return Project(*map(Path, find_project(str(folder))))


def serves(connection: "Connection", project: Project) -> bool:
    """Whether the project's agents may use the connection."""
    return not connection.projects or any(
        project_of(folder).root == project.root for folder in connection.projects
    )
