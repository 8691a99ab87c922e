"""A database write, an HTTP call to a second host on loopback, and a reply."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing

from bench.calls import route_call
from bench.load import apply_load, peak_rss_mib
from bench.scenario import PLAYBOOKS, Options, Row
from bench.steps import CONNECTIONS


def measure(options: Options) -> Iterator[Row]:
    with (
        options.fresh_host() as peer,
        peer.serving(),
        options.fresh_host(playbooks=[PLAYBOOKS / "effects.yaml"]) as host,
    ):
        with closing(sqlite3.connect(host.home / "data.db")) as data:
            data.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, n INTEGER)")
        host.cli("secret", "put", "PEER_URL", stdin=f"{peer.gateway}/healthz")
        with host.serving():
            call = route_call(host, "effects", {"n": 20})
            for connections in CONNECTIONS:
                load = apply_load(host, call, {"peer": "ok"}, connections, options.seconds)
                yield {
                    "connections": str(connections),
                    "correct replies/s": f"{load.rate:,.0f}",
                    "p50 ms": f"{load.p50_ms:.2f}",
                    "p99 ms": f"{load.p99_ms:.2f}",
                    "failed": str(load.failed),
                    "peak RSS MiB": f"{peak_rss_mib(host):.0f}",
                }
