"""Three `data.set` steps and a reply, through a route and through an MCP tool."""

from collections.abc import Callable, Iterator
from contextlib import closing

from bench.calls import Call, Client, route_call, tool_call
from bench.host import Host
from bench.load import apply_load, peak_rss_mib
from bench.scenario import PLAYBOOKS, Options, Row

QUESTION = {"n": 20}
ANSWER = {"result": 41}
CONNECTIONS = (1, 64)
WAYS_IN: list[tuple[str, str, Callable[[Host, str, object], Call]]] = [
    ("route", "steps", route_call),
    ("MCP tool", "three_step", tool_call),
]


def measure(options: Options) -> Iterator[Row]:
    route_rate: dict[int, float] = {}
    for way, name, make_call in WAYS_IN:
        # A host each, so that neither inherits the other's log or peak memory.
        with options.fresh_host(playbooks=[PLAYBOOKS / f"{name}.yaml"]) as host, host.serving():
            call = make_call(host, name, QUESTION)
            with closing(Client(host)) as client:
                client.expect(call, ANSWER)
            apply_load(host, call, ANSWER, connections=1, seconds=1)  # Warms the caches.
            for connections in CONNECTIONS:
                load = apply_load(host, call, ANSWER, connections, options.seconds)
                baseline = route_rate.setdefault(connections, load.rate)
                yield {
                    "way in": way,
                    "connections": str(connections),
                    "correct replies/s": f"{load.rate:,.0f}",
                    "of the route's": f"{load.rate / baseline:.2f}",
                    "p50 ms": f"{load.p50_ms:.2f}",
                    "p99 ms": f"{load.p99_ms:.2f}",
                    "failed": str(load.failed),
                    "peak RSS MiB": f"{peak_rss_mib(host):.0f}",
                }
