"""Homes whose log is already long, for the scenarios that measure growth.

A real host writes each one under mixed traffic, so its projections and its chain are real too. It
is then kept under `target/` for as long as the binary's tables stay the same.
"""

import hashlib
import shutil
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from bench.calls import Client, route_call, tool_call
from bench.deploy import SETTINGS, tool_playbook
from bench.host import ROOT, Host
from bench.load import apply_load
from bench.scenario import PLAYBOOKS, Options
from bench.steps import ANSWER, QUESTION

CACHE = ROOT / "target/long-logs"
AGENT = "mcp-deploy"
"""The actor that deploys a new version of the tool `AGENT_TOOL` in each round of traffic."""
AGENT_TOOL = "agents-own"
ORDER = {
    **QUESTION,
    "customer": {"name": "Ada Lovelace", "email": "ada@example.com"},
    "items": [{"sku": f"SKU-{number}", "quantity": number} for number in range(3)],
}
FACTS_PER_CALL = 8
LOAD_FROM = 500_000
"""With fewer facts than this to go, a second of full load would overshoot."""


def select(host: Host, sql: str, *parameters: object) -> Any:  # noqa: ANN401
    """The first column of the first row of a query on the log."""
    with closing(sqlite3.connect(host.home / "facts.db")) as log:
        return log.execute(sql, parameters).fetchone()[0]


def head(host: Host) -> int:
    return int(select(host, "SELECT coalesce(max(seq), 0) FROM facts"))


def long_log(options: Options, facts: int) -> Host:
    """The shared home with at least so many facts. Only read it: to serve it, take a copy."""
    with options.fresh_host() as empty:
        tables = select(empty, "SELECT group_concat(sql) FROM sqlite_schema")
    home = CACHE / f"{facts}-{hashlib.sha256(tables.encode()).hexdigest()[:8]}"
    if not home.exists():
        for stale in CACHE.glob(f"{facts}-*"):
            shutil.rmtree(stale)
        print(f"writing {facts:,} facts to {home}", file=sys.stderr)
        draft = home.with_suffix(".draft")
        playbooks = [PLAYBOOKS / "steps.yaml", PLAYBOOKS / "three_step.yaml"]
        with Host(options.binary, draft, SETTINGS, playbooks).serving() as host:
            _fill(host, facts)
        draft.rename(home)
    return Host(options.binary, home, SETTINGS)


@contextmanager
def copy_of_long_log(
    options: Options, facts: int, settings: str = "", playbooks: tuple[Path, ...] = ()
) -> Iterator[Host]:
    """`Options.fresh_host` on a long log, with the route `steps` and the tool `three_step`."""
    original = long_log(options, facts).home
    with options.fresh_host(settings, playbooks) as host:
        own = shutil.ignore_patterns("application.toml")
        shutil.copytree(original, host.home, ignore=own, dirs_exist_ok=True)
        yield host


def _fill(host: Host, facts: int) -> None:
    deploy = {"name": AGENT_TOOL, "yaml": tool_playbook(AGENT_TOOL)}
    calls = [route_call(host, "steps", ORDER), tool_call(host, AGENT_TOOL, ORDER)]
    while (left := facts - head(host)) > 0:
        host.cli("emit", "Fact.App.Stock.Counted", f'{{"left": {left}}}')
        with closing(Client(host)) as client:
            client.expect(tool_call(host, "deploy-playbook", deploy, AGENT), {"deployed": True})
            if left < LOAD_FROM:
                for number in range(min(left, facts // 20) // FACTS_PER_CALL + 1):
                    client.expect(calls[number % 2], ANSWER)
                continue
        for call in calls:
            apply_load(host, call, ANSWER, connections=64, seconds=1)
