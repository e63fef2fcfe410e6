"""The tool that copies files, shared by the connectors that can."""

from typing import Literal

from pydantic import Field

from bridgelog.connectors.contract import TargetArguments, Tool


class TransferArguments(TargetArguments):
    direction: Literal["upload", "download"]
    local_path: str = Field(min_length=1, description="Inside your project")
    remote_path: str = Field(min_length=1)

    @property
    def summary(self) -> str:
        if self.direction == "upload":
            return f"upload {self.local_path} -> {self.remote_path}"
        return f"download {self.remote_path} -> {self.local_path}"


TRANSFER = Tool(
    "ssh_transfer",
    "Copy a file or folder to or from a saved server. Use it instead of scp or rsync. "
    "A destination that is an existing folder receives the source inside it.",
    TransferArguments,
    subject="File transfer",
)
