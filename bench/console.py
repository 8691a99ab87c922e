"""What each page of the console asks of the host, on a short log and on a hundred times as much."""

import http.client
import json
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any
from urllib.parse import urlsplit

from bench.history import LONG, SHORT
from bench.host import PATIENCE_S, Host, HostError
from bench.long_log import AGENT, AGENT_TOOL, copy_of_long_log, head, select
from bench.scenario import Options, Row

REPEATS = 31
FACTS = "facts?limit=50&abridge=200"


class Reader:
    """One connection to a host's API, kept open as a browser's is."""

    def __init__(self, host: Host) -> None:
        address, self._headers = urlsplit(host.gateway).netloc, host.basic_auth("admin")
        self._connection = http.client.HTTPConnection(address, timeout=PATIENCE_S)

    def get(self, path: str) -> bytes:
        address = path if path.startswith("/") else f"/api/{path}"
        self._connection.request("GET", address, headers=self._headers)
        response = self._connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise HostError(f"{address}: {response.status} {body[:500]!r}")
        return body

    def milliseconds(self, paths: list[str]) -> float:
        start = time.perf_counter()
        for path in paths:
            self.get(path)
        return (time.perf_counter() - start) * 1000

    def close(self) -> None:
        self._connection.close()


def pages(host: Host, reader: Reader) -> dict[str, list[str]]:
    """The requests that each page waits for before it is shown. They ask about the log's middle."""
    middle = head(host) // 2
    first = "SELECT min(seq) FROM facts WHERE type = 'Fact.Run.Started' AND seq > ?"
    seq = select(host, first, middle)
    fact: dict[str, Any] = json.loads(reader.get(f"facts/{seq}"))
    run, playbook = fact["data"]["run"], f"playbooks/mcp-deployed/{AGENT_TOOL}"
    return {
        "overview": ["overview?window=30d", "inbox"],
        "inbox": ["inbox"],
        "facts": [FACTS, "chain"],
        "facts, far back": [f"{FACTS}&before={middle}", "chain"],
        "facts by type and time": [f"{FACTS}&type=Fact.Run.*&until={fact['time']}", "chain"],
        "facts by actor": [f"{FACTS}&actor={AGENT}&limit=20", "chain"],
        "facts by cause": [f"{FACTS}&caused_by={seq}&after={seq}&order=oldest", "chain"],
        "facts by a value, first stretch": [f"{FACTS}&where=body.none=1", "chain"],
        "a fact": [f"facts/{seq}", f"facts/{seq}/why", f"{FACTS}&cause={seq}&order=oldest"],
        "runs": ["runs?limit=50"],
        "runs, far back": [f"runs?limit=50&before={run}"],
        "runs that failed": ["runs?limit=50&status=failed"],
        "runs of an idle playbook, first stretch": ["runs?limit=50&playbook=hello"],
        "a run": [f"runs/{run}", f"facts?cause={seq}&order=oldest&limit=300&abridge=4000"],
        "playbooks": ["playbooks"],
        "a playbook's versions": [playbook, f"{playbook}/versions"],
        "secrets": ["secrets"],
        "credentials": ["credentials"],
        "/metrics": ["/metrics"],
    }


def measure(options: Options) -> Iterator[Row]:
    with ExitStack() as stack:
        copies = [copy_of_long_log(options, options.sized(facts)) for facts in (SHORT, LONG)]
        homes = [stack.enter_context(copy) for copy in copies]
        hosts = [stack.enter_context(home.serving()) for home in homes]
        readers = [stack.enter_context(closing(Reader(host))) for host in hosts]
        headings = [f"{head(host):,} facts, ms" for host in hosts]
        sides = [(reader, pages(host, reader)) for host, reader in zip(hosts, readers, strict=True)]
        for page in sides[0][1]:
            # In turns, so that a change in the machine's load falls on both alike.
            turns = [[one.milliseconds(own[page]) for one, own in sides] for _ in range(REPEATS)]
            short, long = (statistics.median(times) for times in zip(*turns, strict=True))
            cells = dict(zip(headings, (f"{short:.2f}", f"{long:.2f}"), strict=True))
            yield {"page": page, **cells, "long / short": f"{long / short:.2f}"}
