"""Audit queries and `verify`, on a short log and on one a hundred times as long."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from getpass import getuser

from bench.host import Host, HostError
from bench.long_log import AGENT, head, long_log, select
from bench.scenario import Options, Row

SHORT, LONG = 100_000, 10_000_000
REPEATS = 15
WINDOW = 800
"""The facts between `--since` and `--until`, so that an answer is as long in either log."""


def queries(host: Host) -> dict[str, list[str]]:
    """Commands that ask about the middle of the log."""
    middle = head(host) // 2
    since, until = (
        select(host, "SELECT time FROM facts WHERE seq = ?", seq)
        for seq in (middle, min(middle + WINDOW, head(host)))
    )
    window = ["--since", since, "--until", until]
    first = "SELECT min(seq) FROM facts WHERE type = ? AND seq > ?"
    request = select(host, first, "Fact.Http.Received", middle)
    correlation = select(host, "SELECT correlation_id FROM facts WHERE seq = ?", request)
    return {
        "by type and time": ["facts", "--type", "Fact.Run.*", *window],
        "by correlation": ["facts", "--correlation", correlation],
        "by actor": ["facts", "--actor", AGENT, "--last", "20"],
        "by a request as cause": ["facts", "--caused-by", str(request)],
        "by an actor as cause, and time": ["facts", "--caused-by", f"os:{getuser()}", *window],
        "why": ["why", str(select(host, first, "Fact.Http.Replied", middle))],
        "playbooks --at": ["playbooks", "--at", since],
    }


def run(command: list[str]) -> tuple[float, float]:
    """Its seconds and its peak memory in MiB. Linux only."""
    start = time.perf_counter()
    child = os.posix_spawnp(
        command[0],
        command,
        os.environ,
        file_actions=[(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)],
    )
    _, status, usage = os.wait4(child, 0)
    if status != 0:
        raise HostError(f"{subprocess.list2cmdline(command)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def measure(options: Options) -> Iterator[Row]:
    hosts = [long_log(options, options.sized(facts)) for facts in (SHORT, LONG)]
    headings = [f"{head(host):,} facts" for host in hosts]

    def row(what: str, figures: list[float]) -> Row:
        cells = dict(zip(headings, (f"{figure:,.2f}" for figure in figures), strict=True))
        return {"figure": what, **cells, "long / short": f"{figures[1] / figures[0]:.2f}"}

    asked = [queries(host) for host in hosts]
    for what in asked[0]:
        commands = [[*host.command, *own[what]] for host, own in zip(hosts, asked, strict=True)]
        # In turns, so that a change in the machine's load falls on both alike.
        turns = [[run(command)[0] * 1000 for command in commands] for _ in range(REPEATS)]
        yield row(f"{what}, ms", [statistics.median(times) for times in zip(*turns, strict=True)])

    hashed, verified, memory = [], [], []
    for host in hosts:
        # The faster of two, as the first may have had to read the disk.
        hashed.append(min(run(["sha256sum", str(host.home / "facts.db")])[0] for _ in range(2)))
        seconds, peak = run([*host.command, "verify"])
        verified.append(seconds)
        memory.append(peak)
    yield row("sha256sum, s", hashed)
    yield row("verify, s", verified)
    yield row(
        "verify / sha256sum", [own / plain for own, plain in zip(verified, hashed, strict=True)]
    )
    yield row("verify, peak RSS MiB", memory)
