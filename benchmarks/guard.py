"""The guard's verdict on everyday commands, beside the warm `ssh_exec` that it delays."""

import itertools

from benchmarks.ssh_exec import OURS, checked, through_the_relay
from benchmarks.timing import Table, interleave
from bridgelog.config.model import Config, Connection, Rules
from bridgelog.guards import guard
from bridgelog.guards.shell.classifier import ShellClassifier
from tests.support.sshd import Sshd

VERDICT = "Parsing, classifying and judging a command"
COMMANDS = (
    "df -h",
    "systemctl status nginx --no-pager",
    "journalctl -u app --since '1 hour ago' | grep -i error | tail -n 50",
    "sudo du -xh /var/log 2>/dev/null | sort -rh | head -20",
    "curl -fsS http://localhost:8080/health && docker ps --format '{{.Names}} {{.Status}}'",
    'for unit in app nginx redis; do echo "$unit: $(systemctl is-active $unit)"; done',
    "ps aux | awk '$3 > 50 {print $2, $11}'",
    "find /var/tmp/cache -mtime +7 -exec rm {} +",
    "sed -i 's/^PORT=.*/PORT=8080/' /etc/app.conf && sudo systemctl restart app",
)
RULES = Rules(
    deny=["reboot", "rm -rf /srv/data*"],
    ask=["docker restart"],
    allow=["systemctl restart app", "rm /var/tmp/cache/*"],
    read=["/opt/bin/health.sh *"],
)


def measure() -> list[Table]:
    classifier, commands = ShellClassifier(), itertools.cycle(COMMANDS)
    connection, config = Connection(target="ssh://deploy@web"), Config(rules=RULES)

    def verdict() -> guard.Verdict:
        return guard.judge(classifier.classify(next(commands)), connection, config)

    with Sshd() as server, through_the_relay(server) as ssh_exec:
        timings = interleave({VERDICT: verdict, OURS: checked(ssh_exec)}, rounds=270, warm_up=18)
    ratios = {name: timing.median / timings[OURS].median for name, timing in timings.items()}
    rows = [
        [name, f"{timing.median:.2f}", f"{timing.p95:.2f}", f"{ratios[name]:.3f}"]
        for name, timing in timings.items()
    ]
    return [Table([f"{len(COMMANDS)} everyday commands in turn", "Median ms", "p95 ms", "Ratio"], rows)]
