"""The home's SQLite files."""

from collections.abc import Iterator

from bridgelog.cli.checks.result import CheckResult
from bridgelog.core.errors import BridgelogError
from bridgelog.daemon.versions import databases_of
from bridgelog.host.home import Home
from bridgelog.records.audit.spill import Spill
from bridgelog.store.database import REMEDY, DamagedError, check_file


def check_databases(home: Home) -> Iterator[CheckResult]:
    for path, migrations in databases_of(home).items():
        if not path.exists():
            continue
        try:
            check_file(path, migrations)
        except DamagedError as error:
            yield CheckResult(path.name, "fail", error.finding, REMEDY)
        except BridgelogError as error:
            yield CheckResult(path.name, "fail", str(error))
        else:
            yield CheckResult(path.name, "ok", "It is intact.")
    if not Spill(home.audit).is_empty:
        fix = f"Make room in {home.path} if its disk is full. Then `bridgelog audit verify` writes them."
        yield CheckResult("audit rows", "fail", "Some could not be written to audit.db.", fix)
