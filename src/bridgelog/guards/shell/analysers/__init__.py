"""Analysers for programs whose arguments the catalog cannot describe, such as an awk or sed script.

An analyser calls `Usage.mark_write` if the command is not a read, and leaves only files among its operands. It
returns what the program prints, or None to leave that to the catalog.
"""

from collections.abc import Callable

from bridgelog.guards.shell.analysers.arguments import (
    analyse_diff,
    analyse_grep,
    analyse_jq,
    analyse_ps,
    analyse_silent,
    analyse_status_query,
    analyse_tar,
)
from bridgelog.guards.shell.analysers.awk import analyse_awk
from bridgelog.guards.shell.analysers.mongo import analyse_mongo
from bridgelog.guards.shell.analysers.perl import analyse_perl
from bridgelog.guards.shell.analysers.sed import analyse_sed
from bridgelog.guards.shell.context import Context
from bridgelog.guards.shell.usage import Usage

ANALYSERS: dict[str, Callable[[Usage, Context], str | None]] = {
    "awk": analyse_awk,
    "diff": analyse_diff,
    "grep": analyse_grep,
    "jq": analyse_jq,
    "mongo": analyse_mongo,
    "perl": analyse_perl,
    "ps": analyse_ps,
    "sed": analyse_sed,
    "silent": analyse_silent,
    "status-query": analyse_status_query,
    "tar": analyse_tar,
}
