"""A warm `ssh_exec` through the relay beside its peers and its floor, on loopback and over a slow link."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from benchmarks import peers, ssh_clients
from benchmarks.delay import delayed
from benchmarks.timing import Table, compare, interleave, judge
from tests.support.sshd import Sshd

COMMAND = "echo hi"
OURS = "`ssh_exec` through the relay"
CONTROL_MASTER = "`ssh` with ControlMaster"
FLOOR = "asyncssh on an open connection"
NPM = {peers.label("ssh-mcp"): peers.ssh_mcp, peers.label("mcp-ssh-manager"): peers.mcp_ssh_manager}
CLIENTS = {
    OURS: ssh_clients.bridgelog,
    CONTROL_MASTER: ssh_clients.control_master,
    **NPM,
    FLOOR: ssh_clients.bare_asyncssh,
}
MOST_TIMES = 0.8
PAUSE_SECONDS = 0.2
ADDED_MILLISECONDS = 50

Runner = Callable[[], object]


def measure() -> list[Table]:
    with Sshd() as server, _contenders(server, server.port) as contenders:
        timings = interleave(contenders, rounds=60, warm_up=5)
    ours = timings[OURS].median
    is_met = ours <= MOST_TIMES * timings[CONTROL_MASTER].median and all(
        ours < timings[n].median for n in NPM
    )
    verdict = judge(f"at most {MOST_TIMES} times ControlMaster, and ahead of both npm servers", is_met)
    back_to_back = compare(f"`{COMMAND}`, warm", timings, baseline=CONTROL_MASTER, verdict=verdict)
    return [back_to_back, measure_spaced_reads()]


def measure_spaced_reads() -> Table:
    """Reads that come as an agent's do, with a pause in which the next shell can start."""
    cases = [
        ("Loopback", "", 0, 0.55),
        ("With a start-up file that takes 90 ms", "sleep 0.09", 0, 0.1),
        (f"{ADDED_MILLISECONDS} ms away", "", ADDED_MILLISECONDS, 0.55),
    ]
    rows, is_met = [], True
    for name, start_up, added, target in cases:
        with Sshd() as server, ExitStack() as stack:
            with open(server.home / ".bashrc", "a") as file:
                file.write(f"{start_up}\n")
            port = server.port
            if added:
                link = stack.enter_context(delayed(port))
                port, link.round_trip_seconds = link.port, added / 1000
            contenders = {
                each: checked(partial(stack.enter_context(CLIENTS[each](server, port)), COMMAND))
                for each in (OURS, CONTROL_MASTER)
            }
            timings = interleave(contenders, rounds=15, warm_up=2, tidy=partial(time.sleep, PAUSE_SECONDS))
        ours, theirs = timings[OURS].median, timings[CONTROL_MASTER].median
        is_met &= ours <= target * theirs
        rows.append([name, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}", str(target)])
    title = f"`{COMMAND}`, calls {PAUSE_SECONDS * 1000:.0f} ms apart"
    header = [title, "`ssh_exec`, median ms", "ControlMaster, median ms", "Ratio", "Target"]
    return Table(header, rows, judge("each ratio is at most its target", is_met))


def measure_round_trips() -> list[Table]:
    def at(milliseconds: int, run: Runner) -> None:
        link.round_trip_seconds = milliseconds / 1000
        run()

    with Sshd() as server, delayed(server.port) as link, _contenders(server, link.port) as clients:
        contenders = {
            f"{name} {added}": partial(at, added, run)
            for name, run in clients.items()
            for added in (0, ADDED_MILLISECONDS)
        }
        timings = interleave(contenders, rounds=9, warm_up=2)
    medians = {
        name: [timings[f"{name} {added}"].median for added in (0, ADDED_MILLISECONDS)] for name in clients
    }
    trips = {name: (far - near) / ADDED_MILLISECONDS for name, (near, far) in medians.items()}
    rows = [
        [name, f"{near:.0f}", f"{far:.0f}", f"{trips[name]:.1f}"] for name, (near, far) in medians.items()
    ]
    header = [
        f"`{COMMAND}` through a proxy",
        "Median ms",
        f"With {ADDED_MILLISECONDS} ms added",
        "Round trips",
    ]
    is_met = round(trips[OURS]) <= round(trips[CONTROL_MASTER])
    return [Table(header, rows, judge("no more round trips than ControlMaster", is_met))]


def checked(run: Runner) -> Runner:
    def run_and_check() -> None:
        assert (output := run()) == "hi\n", output

    return run_and_check


@contextmanager
def through_the_relay(server: Sshd) -> Iterator[Runner]:
    with ssh_clients.bridgelog(server, server.port) as client:
        yield partial(client, COMMAND)


@contextmanager
def _contenders(server: Sshd, port: int) -> Iterator[dict[str, Runner]]:
    def run(client: ssh_clients.Client) -> None:
        # The npm servers wrap the output in text of their own.
        assert "hi" in (output := client(COMMAND)).replace(COMMAND, ""), output

    with ExitStack() as stack:
        yield {
            name: partial(run, stack.enter_context(start(server, port))) for name, start in CLIENTS.items()
        }
