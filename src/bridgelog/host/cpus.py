"""How many cores this process may run on, which in a container can be fewer than the machine has."""

import os
import sys


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
