"""How fast text is masked: logs in bulk, and the short texts of an ordinary call."""

import random
import secrets
import uuid
from collections.abc import Callable
from functools import partial

from benchmarks.timing import Table, interleave, judge
from bridgelog.masking.masker import Masker
from bridgelog.masking.personal.scanner import PersonalData
from bridgelog.masking.pseudonyms import Pseudonyms

CLEAN = "A clean log"
ADDRESSES = "With a new email address on each line"
LEAST_MEGABYTES_A_SECOND = {CLEAN: 50, ADDRESSES: 10}
SIZE = 4_000_000
CHUNK = 32 * 1024
REPEATS = 1000

_LINES = (
    '10.0.{n}.7 - - [03/Mar/2026:09:12:{n} +0000] "GET /v1/orders?page={n} HTTP/1.1" 200 512 "-" "curl/8.5.0"',
    "2026-03-03T09:12:{n}Z level=info request_id={id} upstream=http://10.0.0.{n}:8080/cart took={n}ms",
    '{{"time":"2026-03-03T09:12:{n}Z","level":"info","msg":"order saved","trace":"{id}","max_tokens":4096}}',
    "Mar  3 09:12:{n} web sshd[22{n}]: Failed password for root from 10.0.0.{n} port 510{n} ssh2",
    "Mar  3 09:12:{n} web CRON[41{n}]: pam_unix(cron:session): session opened for user root(uid=0)",
    "2026-03-03 09:12:{n} UTC [7{n}] LOG:  duration: {n}.2 ms  statement: SELECT * FROM café WHERE id = {n}",
)


def measure() -> list[Table]:
    masker = Masker(secrets.token_urlsafe(16) for _ in range(50))
    masker = masker.with_personal_data(PersonalData(Pseudonyms(secrets.token_bytes), connection="web"))
    return [_bulk(masker), _short(masker)]


def generate_log(ending: str = "") -> str:
    chooser = random.Random(0)
    lines = (
        chooser.choice(_LINES).format(n=chooser.randrange(10, 60), id=uuid.UUID(int=chooser.getrandbits(128)))
        for _ in range(SIZE // 80)
    )
    return f"{ending}\n".join(lines)[:SIZE]


def _bulk(masker: Masker) -> Table:
    def stream(text: str) -> None:
        masking = masker.stream()
        for start in range(0, len(text), CHUNK):
            masking.feed(text[start : start + CHUNK])
        masking.finish()

    clean = generate_log()
    assert masker.mask(clean) == clean
    texts = {
        CLEAN: clean,
        "The same as one line": clean.replace("\n", " "),
        ADDRESSES: "".join(
            f"{line} user=ann.lee{count}@example.com\n" for count, line in enumerate(clean.split("\n"))
        )[:SIZE],
        "With a colour on each line": generate_log(" \x1b[32mok\x1b[0m"),
        "With a harmless `session_id=` on each line": generate_log(" session_id=41"),
        "With a secret on each line": generate_log(" password=Maple-41"),
    }
    timings = interleave({name: partial(stream, text) for name, text in texts.items()}, rounds=5, warm_up=1)
    speeds = {name: SIZE / 1000 / timing.median for name, timing in timings.items()}
    rows = [[name, f"{speed:.0f}", f"{speed / speeds[CLEAN]:.2f}"] for name, speed in speeds.items()]
    least = LEAST_MEGABYTES_A_SECOND
    target = f"a clean log at {least[CLEAN]} MB/s or more, and one with addresses at {least[ADDRESSES]}"
    verdict = judge(target, all(speeds[name] >= least[name] for name in least))
    return Table(["Streamed, with 50 vault values", "MB/s", "Ratio"], rows, verdict)


def _short(masker: Masker) -> Table:
    def repeat(mask: Callable[[str], str], text: str) -> None:
        for _ in range(REPEATS):
            mask(text)

    contenders = {
        "A clean command": partial(repeat, masker.mask_command, "systemctl status nginx"),
        "A command with a secret": partial(repeat, masker.mask_command, "PGPASSWORD=Maple-41 psql shop"),
        "A line of output, streamed": partial(repeat, lambda text: masker.stream().finish(text), "active\n"),
    }
    timings = interleave(contenders, rounds=20, warm_up=2)
    rows = [[name, f"{timing.median * 1000 / REPEATS:.1f}"] for name, timing in timings.items()]
    return Table(["A short text", "Median µs"], rows)
