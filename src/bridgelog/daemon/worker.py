"""The entry point of the ledger's worker process: `python -m bridgelog.daemon.worker HOME`.

Its standard input is a socket to the daemon, and it ends when that socket closes.
"""

import gc
import os
import socket
import sys
import threading
from pathlib import Path

from bridgelog.core.errors import BridgelogError
from bridgelog.host.home import Home

_NICENESS = 8
# A batch makes many objects and no cycles, so the default of 700 would only scan them again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
# A query needs the interpreter for each row, and by default would wait 5 ms for it while ingest runs.
_SWITCH_SECONDS = 0.0005
# How long exports in flight may wait for a reply at exit. A batch that gets none is sent again.
_EXIT_SECONDS = 3


def main() -> None:
    os.nice(_NICENESS)
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Imported only now, so that loading them runs at low priority too.
    from bridgelog.agents.registry import manifests
    from bridgelog.telemetry.ingest.worker import Worker

    gc.freeze()
    try:
        Worker(Home(Path(sys.argv[1])), socket.socket(fileno=0), manifests()).run()
    except BridgelogError as error:
        sys.exit(str(error))
    # Python now waits for every thread, and a hung OTLP receiver would keep one alive.
    deadline = threading.Timer(_EXIT_SECONDS, os._exit, (0,))
    deadline.daemon = True
    deadline.start()


if __name__ == "__main__":
    main()
