"""What saving a connection takes from an ssh config: the hosts that it names, and the variables that it needs."""

import os
import re
from contextlib import suppress
from pathlib import Path

from bridgelog.connectors.ssh.config_files import PATH_KEYWORDS, Sources, read_lines, top_files
from bridgelog.core.errors import BridgelogError
from bridgelog.host import environment

_PATTERN = re.compile(r"[*?]|^!")
_VARIABLE = re.compile(r"\$\{?(\w+)")
_RUNS_A_COMMAND = re.compile(r"proxycommand (?!none)|match .*\bexec\b", re.IGNORECASE)
_TAKES_PATHS = {"include", *map(str.lower, PATH_KEYWORDS)}
# A command may be handed a password under any name, so only names that say what else they hold are saved.
_PLAIN_NAME = re.compile(
    r"(.*_)?(ACCOUNT|ADDR|BASTION|CLUSTER|CONTEXT|DIR|DOMAIN|ENV|FILE|HOME|HOST|HOSTNAME|LOGNAME|NAMESPACE|PATH"
    r"|PORT|PROFILE|PROJECT|PROXY|REGION|SOCK|STAGE|USER|USERNAME|ZONE)",
    re.IGNORECASE,
)


def list_aliases(file: Path, sources: Sources | None = None) -> list[str]:
    """The names on `Host` lines that are not patterns, in order. `sources` notes what they depend on."""
    try:
        lines = read_lines([file], os.environ, sources or Sources())
        names = [word for line in lines if line.keyword == "host" for word in line.words()]
    except OSError as error:
        raise BridgelogError(f"Cannot read {error.filename or file}: {error.strerror}.") from error
    except ValueError as error:
        raise BridgelogError(f"{error}.") from error
    return [name for name in dict.fromkeys(names) if not _PATTERN.search(name)]


def needed_variables(file: str | None) -> dict[str, str]:
    """This shell's variables that the config's paths and commands may use, other than secrets."""
    names: set[str] = set()
    sources = Sources()
    # The login reports a config that cannot be read.
    with suppress(OSError, ValueError):
        for line in read_lines(top_files(file, sources), os.environ, sources):
            if line.keyword in _TAKES_PATHS:
                names.update(_VARIABLE.findall(line.value))
            elif _RUNS_A_COMMAND.match(f"{line.keyword} {line.value}"):
                names.update(environment.SELECTORS, ["KUBECONFIG"])
                names.update(filter(_PLAIN_NAME.fullmatch, _VARIABLE.findall(line.value)))
    return environment.for_connection(sorted(names))
