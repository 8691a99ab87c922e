"""What 100,000 waiting runs cost a host in memory, and its other callers in speed."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from statistics import median

from bench.calls import route_call
from bench.host import Host
from bench.load import apply_load, peak_rss_mib
from bench.scenario import PLAYBOOKS, Options, Row
from bench.steps import ANSWER, QUESTION

WAITING = 100_000
CONNECTIONS = 64
ROUNDS = 3


def count_waiting(host: Host) -> int:
    with closing(sqlite3.connect(host.home / "facts.db")) as log:
        return int(log.execute("SELECT count(*) FROM runs WHERE status = 'waiting'").fetchone()[0])


def measure(options: Options) -> Iterator[Row]:
    playbooks = [PLAYBOOKS / "steps.yaml", PLAYBOOKS / "hold.yaml"]
    with (
        options.fresh_host(playbooks=playbooks) as idle,
        options.fresh_host(playbooks=playbooks) as busy,
        idle.serving(),
        busy.serving(),
    ):
        while count_waiting(busy) < options.sized(WAITING):
            apply_load(busy, route_call(busy, "hold", {}), {"held": True}, CONNECTIONS, seconds=1)
        # In turns, so that a change in the machine's load falls on both alike.
        rates: dict[Host, list[float]] = {idle: [], busy: []}
        for _ in range(ROUNDS):
            for host, found in rates.items():
                call, seconds = route_call(host, "steps", QUESTION), -(-options.seconds // ROUNDS)
                found.append(apply_load(host, call, ANSWER, CONNECTIONS, seconds).rate)
        for host, found in rates.items():
            yield {
                "waiting runs": f"{count_waiting(host):,}",
                "other replies/s": f"{median(found):,.0f}",
                "of the rate with none": f"{median(found) / median(rates[idle]):.2f}",
                "peak RSS MiB": f"{peak_rss_mib(host):.0f}",
            }
