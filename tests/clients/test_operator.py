"""An agent calls the tools of examples/leads. Runs once with each LangChain client."""

import json
import sqlite3
from contextlib import closing

import pytest
from langchain.agents import create_agent

from bench.host import ROOT

from mcp_client import NEWEST_REVISION, connect
from scripted_model import ScriptedModel, play

pytestmark = pytest.mark.anyio

EXAMPLE = ROOT / "examples/leads"
LEAD = {"company": "Café d'Exemple", "email": "hello@cafe.example"}
COUNT = ("table-size", {"table": "leads"})
COUNT_ADD_COUNT = [COUNT, ("add-lead", LEAD), COUNT]
ANSWERS = [{"table": "leads", "rows": 2}, {"added": LEAD["company"]}, {"table": "leads", "rows": 3}]


def database(host):
    return closing(sqlite3.connect(host.home / "data.db"))


@pytest.fixture
def host(new_host):
    host = new_host((EXAMPLE / "application.toml").read_text(), EXAMPLE.glob("*.yaml"))
    with database(host) as data:
        data.executescript((EXAMPLE / "schema.sql").read_text())
    with host.serving():
        yield host


def connect_as_operator(host):
    return connect(f"{host.gateway}/mcp", host.basic_auth("edge"))


async def operate(host, calls):
    async with connect_as_operator(host) as connection:
        return await play(create_agent(ScriptedModel(calls=calls), connection.tools))


async def test_the_client_gets_its_newest_revision_and_typed_tools(host):
    async with connect_as_operator(host) as connection:
        tools = {tool.name: tool for tool in connection.tools}

    assert connection.revision == NEWEST_REVISION
    assert tools["add-lead"].args_schema["required"] == ["company", "email"]
    assert tools["table-size"].args["table"]["type"] == "string"
    assert "deploy-playbook" not in tools


async def test_an_agent_counts_adds_a_lead_and_counts_one_more(host):
    results = await operate(host, COUNT_ADD_COUNT)

    assert [result.status for result in results] == ["success"] * 3, results
    assert [json.loads(result.text) for result in results] == ANSWERS
    assert [result.artifact["structured_content"] for result in results] == ANSWERS
    with database(host) as data:
        newest = data.execute("SELECT company, email FROM leads ORDER BY id DESC").fetchone()
    assert newest == (LEAD["company"], LEAD["email"])


async def test_the_log_shows_each_call_step_and_reply(host):
    await operate(host, COUNT_ADD_COUNT)
    host.await_facts("Fact.Run.Completed", 3)
    facts = host.facts()
    user, password = host.secret("edge.credential").split(":", 1)

    def following(call, kind):
        related = (fact for fact in facts if fact["correlation_id"] == call["correlation_id"])
        return [fact["data"] for fact in related if fact["type"] == kind]

    calls = [fact for fact in facts if fact["type"] == "Fact.Http.Received"]
    assert [(call["data"]["route"], call["data"]["body"]) for call in calls] == COUNT_ADD_COUNT
    assert {(call["source"], call["actor"]) for call in calls} == {("mcp", user)}
    steps = [[step["step"] for step in following(call, "Fact.Step.Completed")] for call in calls]
    assert steps == [["measure", "answer"], ["save", "answer"], ["measure", "answer"]]
    replies = [[reply["body"] for reply in following(call, "Fact.Http.Replied")] for call in calls]
    assert replies == [[answer] for answer in ANSWERS]

    log = json.dumps(facts)
    assert password not in log
    assert host.basic_auth("edge")["authorization"] not in log
    assert host.secret("ingest.token") not in log


@pytest.mark.parametrize(
    ("tool", "arguments", "named"),
    [
        pytest.param("add-lead", {"company": "Example Mill"}, "email", id="missing"),
        pytest.param("add-lead", {**LEAD, "company": ["a", "list"]}, "company", id="wrong-type"),
        pytest.param("table-size", {"table": "sqlite_master"}, "sqlite_master", id="unregistered"),
        pytest.param("add-lead", {**LEAD, "email": "sales@freight.example"}, "email", id="taken"),
    ],
)
async def test_a_bad_call_is_a_tool_error_and_the_agent_goes_on(host, tool, arguments, named):
    refused, counted = await operate(host, [(tool, arguments), COUNT])

    assert refused.status == "error"
    assert named in refused.text
    assert json.loads(counted.text) == ANSWERS[0]
