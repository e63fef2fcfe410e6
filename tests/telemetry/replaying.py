"""A made-up session as each source reports it, and its replay into a ledger."""

import json
import random
import time
from contextlib import closing
from datetime import UTC, datetime
from itertools import combinations

from bridgelog.agents.registry import manifests
from bridgelog.host.home import Home
from bridgelog.telemetry.ingest.hashing import Hasher
from bridgelog.telemetry.ingest.otlp.records import LogRecord, MetricPoint, Span
from bridgelog.telemetry.ingest.reader import hook_readers, otlp_readers
from bridgelog.telemetry.ingest.transcripts.run import import_paths
from bridgelog.telemetry.ledger.store import Ledger
from bridgelog.telemetry.queries.scope import Scope
from bridgelog.telemetry.queries.stats import stats

MARKER = "okapi-marker-3307"
START = int(time.time()) - 3600


def stamp(second):
    return datetime.fromtimestamp(START + second, UTC).isoformat()


def ns(second):
    return int((START + second) * 1e9)


def log(second, attributes):
    return LogRecord({}, attributes, ns(second))


def span(name, start, end, attributes, failed=False):
    return Span({}, attributes, name, ns(start), ns(end), "7a" * 16, f"{ns(end) % 2**64:016x}", failed=failed)


def point(name, second, value, attributes, cumulative=False):
    return MetricPoint({}, attributes, name, ns(0), ns(second), value, cumulative)


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def subsets(names):
    return [subset for size in range(1, len(names) + 1) for subset in combinations(names, size)]


def twice_shuffled(sources, subset):
    deliveries = [each for name in subset for each in sources[name]] * 2
    random.Random("+".join(subset)).shuffle(deliveries)
    return deliveries


def replay(folder, cli, deliveries, *groupings):
    """The rows of `stats` for each grouping. A delivery is a hook's payload, a record or a transcript's path."""
    home = Home(folder)
    hasher = Hasher.of(home)
    reader = otlp_readers(manifests(), hasher)[cli]
    reads = {
        dict: lambda payload: hook_readers(manifests())[cli](hasher, payload, time.time()),
        LogRecord: reader.log,
        Span: reader.span,
        MetricPoint: reader.point,
    }
    with closing(Ledger(home)) as ledger:
        with ledger.writing():
            for each in deliveries:
                if read := reads.get(type(each)):
                    ledger.add(read(each), 1)
                else:
                    assert import_paths(ledger, manifests(), hasher, [each], 1).bad_lines == 0
        pages = [stats(ledger.database, Scope(), by, 100, None)["rows"] for by in groupings or [[]]]
    assert not any(MARKER.encode() in path.read_bytes() for path in folder.iterdir() if path.is_file())
    return pages


def pick(row, *figures):
    return tuple(row[figure] for figure in figures)


def calls_by(rows, field):
    return {row[field]: pick(row, "tool_calls", "failed", "denied") for row in rows if row["tool_calls"]}
