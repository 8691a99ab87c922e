"""Fixtures that run the real binary."""

import os
import time
from pathlib import Path

import pytest

from bench.host import PATIENCE_S, ROOT, Host

from workbench import Workbench


class ObservedHost(Host):
    def facts(self, glob="Fact.*"):
        return self.rows("facts", "--type", glob)

    def await_facts(self, glob, count):
        """A run can go on after its reply, so its last facts have to be waited for."""
        deadline = time.monotonic() + PATIENCE_S
        while len(found := self.facts(glob)) < count:
            assert time.monotonic() < deadline, f"wanted {count} of {glob} in {self.facts()}"
            time.sleep(0.02)
        return found


@pytest.fixture(scope="session")
def binary():
    return Path(os.environ.get("FACTLINE_BIN", ROOT / "target/debug/factline")).resolve()


@pytest.fixture(scope="session")
def new_host(binary, tmp_path_factory):
    """Makes a host on a new home, given its settings and its playbook files."""
    assert binary.is_file(), f"no binary at {binary}: run `cargo build`, or set FACTLINE_BIN"

    def make(settings, playbooks):
        return ObservedHost(binary, tmp_path_factory.mktemp("host") / "home", settings, playbooks)

    return make


@pytest.fixture
def bench(new_host, tmp_path):
    return Workbench(new_host("", []), tmp_path)


@pytest.fixture
def anyio_backend():
    return "asyncio"
