"""From the start of a deploy to the new tool's first answer, with 1,000 playbooks loaded."""

import statistics
import time
from collections.abc import Iterator
from contextlib import closing

from bench.calls import Client, tool_call
from bench.host import Host, HostError
from bench.scenario import PLAYBOOKS, Options, Row
from bench.steps import ANSWER, QUESTION

LOADED = 1000
SETTINGS = "[mcp.deploy]\nenabled = true\n"


def tool_playbook(name: str) -> str:
    return (PLAYBOOKS / "three_step.yaml").read_text().replace("name: three_step", f"name: {name}")


def time_round(host: Host, client: Client, number: int, loaded: int) -> tuple[float, float]:
    """Seconds for a plain call, and for a deploy with the first call of what it published."""
    name = f"new-{number}"
    plain = tool_call(host, f"loaded-{number % loaded}", QUESTION)
    arguments = {"name": name, "yaml": tool_playbook(name)}
    deploy = tool_call(host, "deploy-playbook", arguments, "mcp-deploy")
    first = tool_call(host, name, QUESTION)

    start = time.perf_counter()
    client.expect(plain, ANSWER)
    between = time.perf_counter()
    client.expect(deploy, {"deployed": True})
    client.expect(first, ANSWER)
    end = time.perf_counter()

    # Removed again, so that every round sees the same number of playbooks.
    remove = tool_call(host, "remove-playbook", {"name": name}, "mcp-deploy")
    client.expect(remove, {"removed": True})
    return between - start, end - between


def measure(options: Options) -> Iterator[Row]:
    rounds: list[tuple[float, float]] = []
    loaded = options.sized(LOADED)
    with options.fresh_host(SETTINGS) as host:
        names = {f"loaded-{number}" for number in range(loaded)}
        for name in names:
            (host.home / "playbooks" / f"{name}.yaml").write_text(tool_playbook(name))
        with host.serving(), closing(Client(host)) as client:
            if missing := names - {playbook["name"] for playbook in host.rows("playbooks")}:
                raise HostError(f"{len(missing)} of {loaded} playbooks did not load")
            deadline = time.monotonic() + options.seconds
            while time.monotonic() < deadline:
                rounds.append(time_round(host, client, len(rounds), loaded))
    plain, deployed = (statistics.median(times) for times in zip(*rounds, strict=True))
    for action, median in (("plain call", plain), ("deploy and first call", deployed)):
        yield {
            "action": action,
            "rounds": str(len(rounds)),
            "median ms": f"{median * 1000:.2f}",
            "in plain calls": f"{median / plain:.1f}",
        }
