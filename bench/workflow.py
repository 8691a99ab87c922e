"""The whole process of running a three-node workflow, beside `binex` if that is on PATH."""

import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench.scenario import PLAYBOOKS, Options, Row

REPEATS = 11
ARGUMENTS = ("run", str(PLAYBOOKS / "echo_nodes.yaml"), "--var", "text=hello")


def seconds_of(command: list[str], folder: Path) -> float:
    began = time.perf_counter()
    subprocess.run([*command, *ARGUMENTS], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def measure(options: Options) -> Iterator[Row]:
    with options.fresh_host() as host:
        commands = {"factline": [str(options.binary), "--home", str(host.home)]}
        if peer := shutil.which("binex"):
            commands["binex"] = [peer]
        own = 0.0
        for name, command in commands.items():
            took = median(seconds_of(command, host.home.parent) for _ in range(REPEATS))
            own = own or took
            yield {
                "program": name,
                "median ms": f"{took * 1000:,.0f}",
                "ratio": f"{took / own:.0f}",
            }
