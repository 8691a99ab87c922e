"""The host against bare SQLite, which is given the very rows that the host wrote."""

import sqlite3
import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from bench.calls import route_call
from bench.load import apply_load
from bench.scenario import PLAYBOOKS, Options, Row
from bench.steps import ANSWER, QUESTION

# All the facts of 64 requests: the most that the host could ever commit at once under this load.
BATCH = 64 * 8
SINGLE_COMMITS = 2000


def commit_times(log: Path, copy: Path, batch: int, rows: int) -> list[float]:
    """Copy rows into a table with the same indexes. No row passes through Python."""
    with closing(sqlite3.connect(copy, isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        db.execute("ATTACH ? AS log", [str(log)])
        schema = "SELECT sql FROM log.sqlite_schema WHERE tbl_name = 'facts' AND sql NOT NULL"
        for (sql,) in db.execute(schema).fetchall():
            db.execute(sql)
        insert = "INSERT INTO main.facts SELECT * FROM log.facts WHERE seq > ?1 AND seq <= ?1 + ?2"
        times = []
        for after in range(0, rows - batch + 1, batch):
            began = time.perf_counter()
            db.execute(insert, [after, batch])
            times.append(time.perf_counter() - began)
        return times


def measure(options: Options) -> Iterator[Row]:
    with options.fresh_host(playbooks=[PLAYBOOKS / "steps.yaml"]) as host:
        with host.serving():
            call = route_call(host, "steps", QUESTION)
            alone = apply_load(host, call, ANSWER, 1, options.seconds)
            loaded = apply_load(host, call, ANSWER, 64, options.seconds)
        last = host.rows("facts", "--last", "1")[0]["seq"]
        request = host.rows("facts", "--type", "Fact.Http.Received", "--limit", "1")[0]
        facts_each = len(host.rows("facts", "--correlation", request["correlation_id"]))
        log = host.home / "facts.db"
        batches = commit_times(log, host.home / "batches.db", BATCH, last)
        singles = commit_times(log, host.home / "singles.db", 1, min(last, SINGLE_COMMITS))

    for figure, ours, bare, digits in [
        ("facts/s under load", loaded.rate * facts_each, BATCH / statistics.mean(batches), 0),
        ("p50 ms: a request, a commit", alone.p50_ms, statistics.median(singles) * 1000, 2),
    ]:
        yield {
            "figure": figure,
            "Factline": f"{ours:,.{digits}f}",
            "bare SQLite": f"{bare:,.{digits}f}",
            "ratio": f"{ours / bare:.2f}",
        }
