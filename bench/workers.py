"""Steps that wait 100 ms, on one worker and on four, through one NATS node."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from bench.host import PATIENCE_S, Host, HostError
from bench.scenario import PLAYBOOKS, Options, Row

WAIT_S = 0.1
SLOTS = 4


def measure(options: Options) -> Iterator[Row]:
    baseline = 0.0
    for workers in (1, 4):
        rate = _rate(options, workers)
        baseline = baseline or rate
        yield {
            "workers": str(workers),
            "slots each": str(SLOTS),
            "steps/s": f"{rate:,.0f}",
            "of one worker's": f"{rate / baseline:.2f}",
            "of what the slots allow": f"{rate * WAIT_S / (workers * SLOTS):.2f}",
        }


def _rate(options: Options, workers: int) -> float:
    with ExitStack() as stack:
        host = stack.enter_context(options.fresh_host(playbooks=[PLAYBOOKS / "queued.yaml"]))
        folder, peer = host.home.parent, stack.enter_context(_slow_peer())
        url = _start_broker(stack, folder)
        with (host.home / "application.toml").open("a") as settings:
            settings.write(f'[nats]\nurl = "{url}"\n')
        for number in range(workers):
            home = ["--home", str(folder / f"worker-{number}")]
            flags = ["--nats", url, "--queue", "bench", "--slots", str(SLOTS)]
            stack.enter_context(_running([str(options.binary), *home, "worker", *flags]))
        stack.enter_context(host.serving())

        def all_have_worked() -> bool:
            _run(host, peer, 2 * workers * SLOTS)
            started = host.rows("facts", "--type", "Fact.Step.Started")
            return len({fact["data"]["worker"].split("/")[0] for fact in started}) == workers

        _await("every worker to take a step", all_have_worked)
        steps = round(options.seconds * workers * SLOTS / WAIT_S)
        return steps / _run(host, peer, steps)


def _run(host: Host, peer: str, steps: int) -> float:
    """The seconds that one run of so many steps takes, by its facts."""
    batch = json.dumps({"url": peer, "items": [0] * steps})
    began = json.loads(host.cli("emit", "Fact.App.Batch", batch))
    query = ("facts", "--type", "Fact.Run.*", "--correlation", began["correlation_id"])
    _await("the run to end", lambda: len(host.rows(*query)) > 1)
    first, last = host.rows(*query)
    if last["type"] != "Fact.Run.Completed":
        raise HostError(f"the run failed: {last['data']}")
    times = [datetime.fromisoformat(fact["time"]) for fact in (first, last)]
    return (times[1] - times[0]).total_seconds()


def _await(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not holds():
        if time.monotonic() > deadline:
            raise HostError(f"gave up waiting for {what}")
        time.sleep(0.5)


def _start_broker(stack: ExitStack, folder: Path) -> str:
    program = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        raise HostError("nats-server is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["-a", "127.0.0.1", "-p", str(port), "-js", "-sd", str(folder / "broker")]
    stack.enter_context(_running([program, *flags]))
    return f"nats://127.0.0.1:{port}"


@contextmanager
def _running(command: list[str]) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


class _SlowHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        time.sleep(WAIT_S)
        self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")


class _Peer(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def _slow_peer() -> Iterator[str]:
    with _Peer(("127.0.0.1", 0), _SlowHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
