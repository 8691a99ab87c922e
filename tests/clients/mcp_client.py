"""LangChain's two MCP clients behind one `connect`.

They need different major versions of `mcp`, so a venv holds one of them and that one is used.
"""

from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.metadata import version

from bench.host import PATIENCE_S


@dataclass
class Connection:
    revision: str
    tools: list


@asynccontextmanager
async def _adapters(url, headers, verify=True):
    import httpx
    from langchain_mcp_adapters.client import MultiServerMCPClient
    from langchain_mcp_adapters.tools import load_mcp_tools

    server = {
        "transport": "streamable_http",
        "url": url,
        "headers": headers,
        "httpx_client_factory": lambda **options: httpx.AsyncClient(verify=verify, **options),
    }
    client = MultiServerMCPClient({"factline": server})
    async with client.session("factline", auto_initialize=False) as session:
        greeting = await session.initialize()
        yield Connection(greeting.protocolVersion, await load_mcp_tools(session))


@asynccontextmanager
async def _langchain(url, headers, verify=True):
    from fastmcp import Client
    from fastmcp.client.transports import StreamableHttpTransport
    from langchain.mcp import MCPAdapter

    transport = StreamableHttpTransport(url, headers=headers, verify=verify)
    async with MCPAdapter(Client(transport, timeout=PATIENCE_S)) as adapter:
        yield Connection(adapter.client.protocol_version, await adapter.list_tools())


if version("mcp").startswith("1."):
    connect, NEWEST_REVISION = _adapters, "2025-11-25"
else:
    connect, NEWEST_REVISION = _langchain, "2026-07-28"
