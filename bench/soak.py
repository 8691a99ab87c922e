"""Fifteen minutes of mixed traffic, deploys, pruning, backups and kills.

The first half has the kills. The second is one life of the host, in which its memory is watched.
"""

import http.client
import itertools
import os
import random
import signal
import sqlite3
import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from bench.calls import Client, route_call, tool_call
from bench.deploy import SETTINGS, tool_playbook
from bench.host import PATIENCE_S, Host, HostError
from bench.load import apply_load, rss_mib
from bench.scenario import PLAYBOOKS, Options, Row
from bench.steps import ANSWER, QUESTION, WAYS_IN

SECONDS = 900
KILLS = 10
CONNECTIONS = 8
KEPT = "20s"
MIB = 1 << 20


class Soak:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.numbers = itertools.count()
        self.acknowledged: set[int] = set()
        self.done: Counter[str] = Counter()
        self.memory: list[float] = []
        self.largest = {"facts.db": 0, "facts.db-wal": 0}

    def live(self, seconds: float, *, is_killed: bool) -> None:
        """One life of the host. Until its end, no job may fail."""
        ending = threading.Event()

        def repeat(job: Callable[[], None], pause: float) -> None:
            while not ending.wait(pause):
                try:
                    job()
                except (HostError, OSError, http.client.HTTPException):
                    if not (is_killed and ending.is_set()):
                        raise

        self.memory.clear()
        pauses: dict[Callable[[], None], float] = {
            self.load: 0,
            self.write_down: 0.005,
            self.watch: 0.25,
            self.deploy: 0.5,
            self.prune: 10,
            self.back_up: 25,
        }
        with self.host.serving(-signal.SIGKILL if is_killed else 0):
            with ThreadPoolExecutor(len(pauses)) as pool:
                running = [pool.submit(repeat, job, pause) for job, pause in pauses.items()]
                time.sleep(seconds)
                ending.set()
                if is_killed:
                    os.kill(self.host.pid, signal.SIGKILL)
                    self.done["kills"] += 1
            for outcome in running:
                outcome.result()

    def load(self) -> None:
        _, name, make_call = random.choice(WAYS_IN)
        load = apply_load(self.host, make_call(self.host, name, QUESTION), ANSWER, CONNECTIONS, 2)
        self.done["replies under load"] += round(load.rate * 2)

    def write_down(self) -> None:
        number = next(self.numbers)
        with closing(Client(self.host)) as client:
            client.expect(route_call(self.host, "ledger", {"n": number}), {"taken": True})
        self.acknowledged.add(number)

    def deploy(self) -> None:
        yaml = f"{tool_playbook('changing')}# {next(self.numbers)}\n"
        call = tool_call(
            self.host, "deploy-playbook", {"name": "changing", "yaml": yaml}, "mcp-deploy"
        )
        with closing(Client(self.host)) as client:
            client.expect(call, {"deployed": True})
            client.expect(tool_call(self.host, "changing", QUESTION), ANSWER)
        self.done["deploys"] += 1

    def prune(self) -> None:
        self.host.cli("prune", "--before", KEPT)
        self.done["prunes"] += 1

    def back_up(self) -> None:
        backup = self.host.home.with_name(f"backup-{next(self.numbers)}")
        self.host.cli("backup", str(backup))
        backup.unlink()
        self.done["backups"] += 1

    def watch(self) -> None:
        self.memory.append(rss_mib(self.host))
        for name, size in self.largest.items():
            self.largest[name] = max(size, (self.host.home / name).stat().st_size)

    def written(self, data: Path) -> Counter[int]:
        """The numbers in the ledger, once the runs that were still waiting have ended."""
        deadline = time.monotonic() + PATIENCE_S
        with self.host.serving(), closing(sqlite3.connect(data)) as db:
            while True:
                written = Counter(n for (n,) in db.execute("SELECT n FROM ledger"))
                if self.acknowledged <= written.keys() or time.monotonic() > deadline:
                    return written
                time.sleep(0.1)


def measure(options: Options) -> Iterator[Row]:
    playbooks = [PLAYBOOKS / f"{name}.yaml" for name in ("steps", "three_step", "ledger")]
    half = options.sized(SECONDS) / 2
    with options.fresh_host(SETTINGS, playbooks) as host:
        data = host.home / "data.db"
        with closing(sqlite3.connect(data)) as db:
            db.execute("CREATE TABLE ledger (n INTEGER)")
        soak, kills = Soak(host), options.sized(KILLS)
        for _ in range(kills):
            soak.live(half / kills * random.uniform(0.5, 1.5), is_killed=True)
        soak.live(half, is_killed=False)
        written = soak.written(data)
        host.cli("verify")

    missing = len(soak.acknowledged - written.keys())
    twice = sum(count > 1 for count in written.values())
    if missing or twice:
        raise HostError(
            f"{missing} acknowledged numbers are missing, and {twice} were written twice"
        )
    quarter = len(soak.memory) // 4
    quarters = [soak.memory[start : start + quarter] for start in range(0, 4 * quarter, quarter)]
    figures = {
        **{name: f"{count:,}" for name, count in soak.done.items()},
        "acknowledged writes, each found once": f"{len(soak.acknowledged):,}",
        "median RSS MiB, by quarter of the last life": ", ".join(
            f"{statistics.median(samples):.0f}" for samples in quarters
        ),
        **{f"largest {name} MiB": f"{size / MIB:,.0f}" for name, size in soak.largest.items()},
    }
    for figure, value in figures.items():
        yield {"figure": figure, "value": value}
