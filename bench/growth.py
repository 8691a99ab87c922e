"""What more playbooks, a longer log and a larger body cost."""

import statistics
import time
from collections.abc import Iterator
from contextlib import closing

from bench.calls import Client, route_call
from bench.host import Host
from bench.load import apply_load
from bench.long_log import copy_of_long_log
from bench.scenario import PLAYBOOKS, Options, Row
from bench.steps import ANSWER, QUESTION

STEPS = PLAYBOOKS / "steps.yaml"
ROUNDS = 5
STARTS = 21
BODY_BYTES = 300_000


def measure(options: Options) -> Iterator[Row]:
    playbooks, facts = options.sized(10_000), options.sized(10_000_000)
    with (
        options.fresh_host(playbooks=[STEPS]) as few,
        options.fresh_host(playbooks=[STEPS]) as many,
    ):
        add_routes(few, 9)
        add_routes(many, playbooks - 1)
        yield row(f"replies/s: 10 and {playbooks:,} playbooks", *rates(options, few, many))
    with copy_of_long_log(options, facts) as long:
        same_playbooks = list((long.home / "playbooks").iterdir())
        with options.fresh_host(playbooks=same_playbooks) as empty:
            starts = [(start_ms(empty), start_ms(long)) for _ in range(STARTS)]
            yield row(f"start-up ms: 0 and {facts:,} facts", *medians(starts))
            yield row(f"replies/s: 0 and {facts:,} facts", *rates(options, empty, long))
    with options.fresh_host(playbooks=[STEPS]) as host, host.serving():
        times = [(call_ms(host, BODY_BYTES), call_ms(host, 10 * BODY_BYTES)) for _ in range(STARTS)]
        yield row(f"ms: {BODY_BYTES:,} and {10 * BODY_BYTES:,} bytes of JSON", *medians(times))


def add_routes(host: Host, count: int) -> None:
    for number in range(count):
        text = STEPS.read_text().replace(": steps", f": other-{number}")
        (host.home / "playbooks" / f"other-{number}.yaml").write_text(text)


def rates(options: Options, small: Host, large: Host) -> tuple[float, float]:
    """In turns, so that a slow minute of the machine falls on both."""

    def rate(host: Host) -> float:
        seconds = max(1, options.seconds // ROUNDS)
        return apply_load(host, route_call(host, "steps", QUESTION), ANSWER, 64, seconds).rate

    with small.serving(), large.serving():
        return medians([(rate(small), rate(large)) for _ in range(ROUNDS)])


def start_ms(host: Host) -> float:
    began = time.perf_counter()
    with host.serving():
        return (time.perf_counter() - began) * 1000


def call_ms(host: Host, size: int) -> float:
    item = {"sku": "SKU-1000", "quantity": 3, "price": 9.5}  # 50 bytes in a list.
    call = route_call(host, "steps", {**QUESTION, "items": [item] * (size // 50)})
    with closing(Client(host)) as client:
        began = time.perf_counter()
        client.expect(call, ANSWER)
        return (time.perf_counter() - began) * 1000


def medians(pairs: list[tuple[float, float]]) -> tuple[float, float]:
    return statistics.median(a for a, _ in pairs), statistics.median(b for _, b in pairs)


def row(figure: str, small: float, large: float) -> Row:
    return {
        "figure": figure,
        "small": f"{small:,.1f}",
        "large": f"{large:,.1f}",
        "ratio": f"{large / small:.2f}",
    }
