"""A backtest of the runs that the host has just served, against the rate of serving them."""

import time
from collections.abc import Iterator

from bench.calls import route_call
from bench.host import HostError
from bench.load import apply_load
from bench.scenario import PLAYBOOKS, Options, Row
from bench.steps import ANSWER, CONNECTIONS, QUESTION


def measure(options: Options) -> Iterator[Row]:
    installed = PLAYBOOKS / "steps.yaml"
    with options.fresh_host(playbooks=[installed]) as host:
        with host.serving():
            call = route_call(host, "steps", QUESTION)
            served = apply_load(host, call, ANSWER, max(CONNECTIONS), options.seconds)
        altered = host.home / "altered.yaml"
        altered.write_text(installed.read_text().replace("n * 2", "n * 3"))

        for candidate, verdict in [(installed, "same"), (altered, "changed")]:
            began = time.perf_counter()
            (report,) = host.rows("backtest", str(candidate))
            rate = report["replayed"] / (time.perf_counter() - began)
            if not 0 < report[verdict] == report["replayed"]:
                raise HostError(
                    f"only {report[verdict]} of {report['replayed']} runs are {verdict}"
                )
            yield {
                "every run is": verdict,
                "runs": f"{report['replayed']:,}",
                "served/s": f"{served.rate:,.0f}",
                "replayed/s": f"{rate:,.0f}",
                "ratio": f"{rate / served.rate:.2f}",
            }
