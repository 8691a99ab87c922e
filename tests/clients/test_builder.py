"""A deep agent programs the host through the TLS edge, and examples/alerts reports on it."""

import json
import queue
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from deepagents import create_deep_agent
from deepagents.backends.filesystem import FilesystemBackend

from bench.host import PATIENCE_S, ROOT

from mcp_client import connect
from scripted_model import ScriptedModel, play

pytestmark = pytest.mark.anyio

SKILL = "/skills/factline-playbooks"
ANNOUNCE = """\
name: announce
trigger: {event: Fact.System.Boot}
steps:
  - id: compose
    run: data.set
    with: {text: ready}
  - id: note
    run: log.write
    with: {message: announcing}
  - id: publish
    run: fact.emit
    with:
      type: Fact.App.Announced
      data:
        text: ${steps.compose.text}
"""
BROKEN = ANNOUNCE.replace("log.write", "log.wirte").replace("steps.compose", "steps.compos")
SLUGIFY = """\
name: slugify
tool:
  description: Turns a title into a slug.
  input_schema:
    type: object
    properties:
      title: {type: string}
steps:
  - id: convert
    run: data.set
    with:
      slug: ${trigger.body.title | lower | replace(" ", "-")}
"""


class AlertServer(ThreadingHTTPServer):
    """Stands in for a chat webhook."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), AlertHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/alerts"
        self.received = queue.Queue()

    def take(self, count):
        return [self.received.get(timeout=PATIENCE_S) for _ in range(count)]


class AlertHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.received.put(json.loads(body))
        self.send_response(204)
        self.end_headers()


@pytest.fixture
def alerts():
    with AlertServer() as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def host(new_host, alerts):
    host = new_host("[mcp.deploy]\nenabled = true\n", ROOT.glob("examples/alerts/*.yaml"))
    with host.serving():
        host.cli("secret", "put", "ALERT_URL", stdin=alerts.url)
        yield host


@pytest.fixture
def agent_folder(host, tmp_path):
    """All that the agent's file tools can see."""
    host.cli("skill", str(tmp_path / "skills"))
    return tmp_path


@pytest.fixture
def build(host, agent_folder):
    """Plays a script as a new agent on a new connection, so with a fresh list of tools."""

    async def run(model):
        # Given a file, the context trusts that certificate and no other.
        pinned = ssl.create_default_context(cafile=host.home / "edge.pem")
        async with connect(f"{host.edge}/mcp", host.basic_auth("mcp-deploy"), pinned) as connection:
            backend = FilesystemBackend(root_dir=agent_folder)
            return await play(
                create_deep_agent(model, connection.tools, backend=backend, skills=["/skills/"])
            )

    return run


def deploy(name, yaml):
    return ("deploy-playbook", {"name": name, "yaml": yaml})


def test_the_skill_is_a_valid_agent_skill(agent_folder):
    validator = Path(sys.executable).with_name("agentskills")
    command = [validator, "validate", f"{agent_folder}{SKILL}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 0, done.stdout + done.stderr


async def test_an_agent_learns_mends_its_playbook_and_publishes_a_tool(host, build, alerts):
    model = ScriptedModel(
        calls=[
            ("read_file", {"file_path": f"{SKILL}/SKILL.md", "limit": 2000}),
            ("read_file", {"file_path": f"{SKILL}/references/verbs.md", "limit": 2000}),
            deploy("announce", BROKEN),
            deploy("announce", ANNOUNCE),
            ("get-playbook", {"name": "announce"}),
            deploy("slugify", SLUGIFY),
            # This agent listed its tools before it made that one.
            ("run-playbook", {"name": "slugify", "input": {"title": "First Try"}}),
        ]
    )
    skill, verbs, *answers, ran = await build(model)
    refused, mended, read_back, published = (json.loads(answer.text) for answer in answers)

    assert f"{SKILL}/SKILL.md" in model.first_prompt
    assert "references/verbs.md" in skill.text
    assert "fact.emit" in verbs.text

    assert refused["deployed"] is False
    bad_verb, bad_reference = sorted(refused["errors"])
    assert bad_verb.startswith("steps[1]")
    assert "log.write" in bad_verb
    assert bad_reference.startswith("steps[2]")
    assert "compose" in bad_reference
    assert [fact["data"]["name"] for fact in host.facts("Fact.Playbook.Rejected")] == ["announce"]

    assert (mended["deployed"], mended["ran_now"]) == (True, True)
    assert [fact["data"] for fact in host.await_facts("Fact.App.*", 1)] == [{"text": "ready"}]
    assert read_back["yaml"] == ANNOUNCE

    assert published["deployed"] is True
    assert ran.status == "success"
    assert "first-try" in ran.text
    [called] = await build(ScriptedModel(calls=[("slugify", {"title": "Second Try"})]))
    assert json.loads(called.text) == {"slug": "second-try"}

    user = host.secret("mcp-deploy.credential").split(":")[0]
    reported = sorted(alerts.take(2), key=lambda alert: alert["name"])
    assert [(alert["actor"], alert["name"], alert["version"]) for alert in reported] == [
        (user, "announce", mended["version"]),
        (user, "slugify", published["version"]),
    ]
    assert "fact.emit" in reported[0]["diff"]


async def test_a_failed_run_raises_an_alert(host, build, alerts):
    await build(ScriptedModel(calls=[deploy("slugify", SLUGIFY)]))
    alerts.take(1)  # That of the deploy.

    [untitled] = await build(ScriptedModel(calls=[("slugify", {})]))

    assert untitled.status == "error"
    [failure] = host.await_facts("Fact.Run.Failed", 1)
    [alert] = alerts.take(1)
    assert alert == {key: failure["data"][key] for key in alert}
    assert set(alert) == {"run", "playbook", "step", "kind", "error"}
    assert alert["step"] == "convert"
    assert "title" in alert["error"]
