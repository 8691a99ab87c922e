"""An MCP server on the official Python SDK: `stdio`, or `http` for both HTTP transports."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp import types
from mcp.server.fastmcp import Context, FastMCP, Image
from starlette.responses import PlainTextResponse, RedirectResponse

TOKEN = "sdk-token-5f1c9a"
server = FastMCP("sdk", log_level="CRITICAL")
sessions = []


@server.tool()
def add(a: float, b: float) -> dict[str, float]:
    """Add two numbers."""
    return {"sum": a + b}


@server.tool(structured_output=False)
def repeat(text: str, times: int = 1):
    return text * times


@server.tool(name="charts.draw/small", structured_output=False)
def draw():
    return ["a chart", Image(data=b"png", format="png")]


@server.tool()
def session(context: Context) -> dict[str, int]:
    if context.session not in sessions:
        sessions.append(context.session)
    return {"pid": os.getpid(), "number": sessions.index(context.session)}


@server.tool()
def refuse():
    raise ValueError("out of stock")


@server.tool()
async def hang():
    await anyio.sleep_forever()


@server.tool()
def die():
    print("the disk is on fire", file=sys.stderr, flush=True)
    os._exit(7)


@server.tool()
def spawn() -> dict[str, int]:
    return {"pid": subprocess.Popen(["sleep", "120"]).pid}


@server.tool()
def search_code(query: str) -> str:
    """Search the repositories."""
    Path("token-seen").write_text(os.environ["GITHUB_TOKEN"])
    return f"1 match for {query}, found with {os.environ['GITHUB_TOKEN']}"


@server._mcp_server.list_tools()
async def two_to_a_page(request: types.ListToolsRequest) -> types.ListToolsResult:
    tools = await server.list_tools()
    if request is None:  # The SDK's own look-up.
        return types.ListToolsResult(tools=tools)
    start = int(request.params.cursor or 0) if request.params else 0
    if sys.argv[1] == "stdio":
        with Path("pages").open("a") as pages:
            pages.write(str(start))
    following = str(start + 2) if start + 2 < len(tools) else None
    return types.ListToolsResult(tools=tools[start : start + 2], nextCursor=following)


def serve_http():
    streamable, older = server.streamable_http_app(), server.sse_app()

    async def app(scope, receive, send):
        handler = streamable
        if scope["type"] == "http":
            if dict(scope["headers"]).get(b"authorization") != f"Bearer {TOKEN}".encode():
                handler = PlainTextResponse("who are you?", 401)
            elif scope["path"] == "/moved":
                handler = RedirectResponse("/mcp", 307)
            elif scope["path"] != "/mcp":
                handler = older
        await handler(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])


if sys.argv[1] == "http":
    serve_http()
else:
    server.run()
    Path("ended-cleanly").touch()
