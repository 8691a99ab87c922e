"""How the time of a `for_each` grows with its list."""

import time
from collections.abc import Iterator
from contextlib import closing
from statistics import median

from bench.calls import Client, route_call
from bench.scenario import PLAYBOOKS, Options, Row

SIZES = (1_000, 10_000, 100_000)
REPEATS = 5
PATIENT = "[mcp]\nreply_timeout_ms = 100000\n"


def measure(options: Options) -> Iterator[Row]:
    with (
        options.fresh_host(PATIENT, [PLAYBOOKS / "each.yaml"]) as host,
        host.serving(),
        closing(Client(host)) as client,
    ):
        before = 0.0
        for size in map(options.sized, SIZES):
            call, times = route_call(host, "each", {"items": list(range(size))}), []
            for _ in range(REPEATS):
                began = time.perf_counter()
                client.expect(call, {"count": size})
                times.append(time.perf_counter() - began)
            yield {
                "items": f"{size:,}",
                "median ms": f"{median(times) * 1000:,.0f}",
                "times the row above": f"{median(times) / before:.1f}" if before else "",
            }
            before = median(times)
